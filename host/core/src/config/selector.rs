use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Chooses workers by their requests' labels, as a Kubernetes label selector does. An empty one chooses all.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Selector {
    /// Labels that it must have.
    pub match_labels: BTreeMap<String, String>,
    /// Conditions that it must meet.
    pub match_expressions: Vec<Requirement>,
}

/// A condition on one label.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Requirement {
    /// The label.
    pub key: String,
    /// What is asked of it.
    pub operator: Operator,
    /// For `In` and `NotIn`.
    #[serde(default)]
    pub values: Vec<String>,
}

/// What is asked of a label.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Operator {
    /// It has one of the values.
    In,
    /// It is absent, or has none of the values.
    NotIn,
    /// It is there.
    Exists,
    /// It is absent.
    DoesNotExist,
}

impl Requirement {
    /// The condition `key operator values`.
    pub fn new(key: impl Into<String>, operator: Operator, values: Vec<String>) -> Self {
        Self { key: key.into(), operator, values }
    }
}

impl Selector {
    /// Whether it chooses a worker with these labels.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let holds = |Requirement { key, operator, values }: &Requirement| match (operator, labels.get(key)) {
            (Operator::In, value) => value.is_some_and(|value| values.contains(value)),
            (Operator::NotIn, value) => value.is_none_or(|value| !values.contains(value)),
            (Operator::Exists, value) => value.is_some(),
            (Operator::DoesNotExist, value) => value.is_none(),
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let is_sound = |one: &Requirement| {
            one.values.is_empty() != matches!(one.operator, Operator::In | Operator::NotIn)
        };
        let problem =
            "selector.matchExpressions: give `values` with In and NotIn, and with no other operator";
        self.match_expressions.iter().all(is_sound).then_some(()).ok_or(problem)
    }
}

#[cfg(test)]
mod tests {
    use super::Selector;
    use crate::testing::yaml;

    #[test]
    fn it_chooses_as_kubernetes_does() {
        for (rule, chosen) in [
            ("operator: In, values: [a]", [true, false, false]),
            ("operator: NotIn, values: [a]", [false, true, true]),
            ("operator: Exists", [true, true, false]),
            ("operator: DoesNotExist", [false, false, true]),
        ] {
            let selector: Selector = yaml(&format!("matchExpressions: [{{key: k, {rule}}}]"));
            assert_eq!(
                ["k: a", "k: b", "other: a"].map(|labels| selector.matches(&yaml(labels))),
                chosen,
                "{rule}"
            );
            assert_eq!(selector.check(), Ok(()));
        }
        assert!(yaml::<Selector>("matchExpressions: [{key: k, operator: In}]").check().is_err());
    }
}
