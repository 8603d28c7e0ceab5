use serde::Serialize;

/// Where a worker should run. It needs write grants as `customize` would, which the constants here name.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Placement {
    require: Vec<Vec<Rule>>,
    prefer: Vec<Preference>,
    tolerations: Vec<Toleration>,
    spread: Vec<Spread>,
    priority_class: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    priority: Option<i32>,
}

#[derive(Debug, Clone, Serialize)]
struct Preference {
    weight: u8,
    rules: Vec<Rule>,
}

#[derive(Debug, Clone, Serialize)]
struct Toleration {
    key: String,
    operator: &'static str,
    effect: &'static str,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Spread {
    topology_key: String,
    max_skew: u32,
    required: bool,
}

impl Placement {
    /// The grant for [`require`](Self::require) and [`prefer`](Self::prefer).
    pub const AFFINITY: &str = "spec.affinity.nodeAffinity";
    /// The grant for [`tolerate`](Self::tolerate).
    pub const TOLERATIONS: &str = "spec.tolerations";
    /// The grant for [`spread`](Self::spread).
    pub const SPREAD: &str = "spec.topologySpreadConstraints";
    /// The grant for [`priority_class`](Self::priority_class).
    pub const PRIORITY_CLASS: &str = "spec.priorityClassName";
    /// The grant for [`priority`](Self::priority).
    pub const PRIORITY: &str = "metadata.annotations[hodei.io/queue-priority]";

    /// Anywhere.
    pub fn new() -> Self {
        Self::default()
    }

    /// The node must meet all of `rules`. Calling this again adds an alternative.
    pub fn require(mut self, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.require.push(rules.into_iter().collect());
        self
    }

    /// A node that meets all of `rules` scores `weight`, from 1 to 100.
    pub fn prefer(mut self, weight: u8, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.prefer.push(Preference { weight, rules: rules.into_iter().collect() });
        self
    }

    /// The worker may run on nodes with a `NoSchedule` taint of this key.
    pub fn tolerate(mut self, key: impl Into<String>) -> Self {
        self.tolerations.push(Toleration { key: key.into(), operator: "Exists", effect: "NoSchedule" });
        self
    }

    /// Spreads the tenant's workers over the values of a node label, as a wish or as a requirement.
    pub fn spread(mut self, topology_key: impl Into<String>, max_skew: u32, required: bool) -> Self {
        self.spread.push(Spread { topology_key: topology_key.into(), max_skew, required });
        self
    }

    /// Sets the job's priority among its tenant's jobs that wait for quota, in place of the request's.
    pub fn priority(self, priority: i32) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// Sets the priority class.
    pub fn priority_class(self, name: impl Into<String>) -> Self {
        Self { priority_class: Some(name.into()), ..self }
    }
}

/// A condition on a node's label.
#[derive(Debug, Clone, Serialize)]
pub struct Rule {
    key: String,
    operator: &'static str,
    values: Vec<String>,
}

impl Rule {
    /// The label has one of `values`.
    pub fn is_in(key: impl Into<String>, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { key: key.into(), operator: "In", values: values.into_iter().map(Into::into).collect() }
    }

    /// The label is absent, or has none of `values`.
    pub fn not_in(key: impl Into<String>, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { operator: "NotIn", ..Self::is_in(key, values) }
    }

    /// The node has the label.
    pub fn exists(key: impl Into<String>) -> Self {
        Self { key: key.into(), operator: "Exists", values: Vec::new() }
    }

    /// The node lacks the label.
    pub fn absent(key: impl Into<String>) -> Self {
        Self { operator: "DoesNotExist", ..Self::exists(key) }
    }
}
