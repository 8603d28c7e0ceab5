//! A `place` hook's answer, and how it joins what the pod has already.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    config::Toleration,
    draft::{Draft, EditError, Editor, Grants, Path},
    object::{items, names},
};

/// The most alternatives that all requirements together may come to.
const MAX_TERMS: usize = 64;
/// The most preferences, tolerations or spread constraints in one answer.
const MAX_ITEMS: usize = 256;

/// Where a plugin wants a pod to run.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Placement {
    /// The node must meet every rule of at least one of these.
    require: Vec<Vec<Rule>>,
    prefer: Vec<Preference>,
    tolerations: Vec<Toleration>,
    spread: Vec<Spread>,
    priority_class: Option<String>,
    /// In the queue.
    priority: Option<i32>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    key: String,
    operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    values: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Preference {
    weight: u8,
    rules: Vec<Rule>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Spread {
    topology_key: String,
    max_skew: u32,
    #[serde(default)]
    required: bool,
}

fn required() -> Path {
    Path::of([
        "spec",
        "affinity",
        "nodeAffinity",
        "requiredDuringSchedulingIgnoredDuringExecution",
        "nodeSelectorTerms",
    ])
}

fn priority() -> Path {
    Path::of(["metadata", "annotations", names::PRIORITY])
}

impl Placement {
    /// The fields of a pod's spec that a placement sets, and that Kubernetes lets nobody change.
    pub(crate) const IMMUTABLE: [&'static str; 2] = ["topologySpreadConstraints", "priorityClassName"];

    /// Whether a plugin with these `grants` can set anything that this pod can get only when it is created.
    pub fn may_be_immutable(grants: &Grants, draft: &Draft) -> bool {
        let fields = Self::IMMUTABLE.into_iter().map(|field| Path::of(["spec", field]));
        let terms = draft.get(&required()).map(|_| required());
        fields.chain([priority()]).chain(terms).any(|path| grants.may_write(&path))
    }

    /// The part of it that this pod can get only when it is created.
    #[must_use]
    pub fn immutable_part(self, draft: &Draft) -> Self {
        let Self { require, spread, priority_class, priority, .. } = self;
        // Kubernetes lets a gated pod's alternatives gain rules, but keeps their number.
        let multiplies = require.len() > 1 && draft.get(&required()).is_some();
        let require = if multiplies { require } else { Vec::new() };
        Self { require, spread, priority_class, priority, ..Self::default() }
    }

    /// Writes this into the pod, under the same grants as any other edit.
    ///
    /// Requirements only narrow, so they always apply. The rest is dropped where an enforcing
    /// plugin of a higher rank has set the field.
    pub fn apply(self, editor: &mut Editor) -> Result<(), EditError> {
        let required = required();
        let preferred =
            Path::of(["spec", "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution"]);
        let refuse =
            |path: &Path, why: &str| EditError::Malformed { path: path.clone(), why: why.to_owned() };
        if self.prefer.iter().any(|preference| !(1..=100).contains(&preference.weight)) {
            return Err(refuse(&preferred, "a weight is 1 to 100"));
        }
        if !self.require.is_empty() {
            let terms =
                both(editor.draft().get(&required), &self.require).map_err(|why| refuse(&required, why))?;
            editor.set(&required, terms)?;
        }

        let labels = &editor.draft().pod()["metadata"]["labels"];
        let peers: Value =
            [names::PROVIDER_ID, names::TENANT].map(|key| (key, labels[key].clone())).into_iter().collect();
        let preferences = self
            .prefer
            .iter()
            .map(|p| json!({"weight": p.weight, "preference": {"matchExpressions": p.rules}}));
        let spread = self.spread.iter().map(|spread| {
            json!({
                "topologyKey": spread.topology_key,
                "maxSkew": spread.max_skew.max(1),
                "whenUnsatisfiable": if spread.required { "DoNotSchedule" } else { "ScheduleAnyway" },
                "labelSelector": {"matchLabels": peers},
            })
        });
        join(editor, &preferred, preferences, Vec::push)?;
        let tolerations = self.tolerations.iter().map(|toleration| json!(toleration));
        join(editor, &Path::of(["spec", "tolerations"]), tolerations, |all, toleration| {
            if !all.contains(&toleration) {
                all.push(toleration);
            }
        })?;
        join(editor, &Path::of(["spec", "topologySpreadConstraints"]), spread, add_spread)?;
        let priority = priority();
        if let Some(number) = self.priority.filter(|_| !editor.is_overruled(&priority)) {
            editor.set(&priority, number.to_string().into())?;
        }
        let class = Path::of(["spec", "priorityClassName"]);
        match self.priority_class {
            Some(name) if !editor.is_overruled(&class) => editor.set(&class, name.into()),
            _ => Ok(()),
        }
    }
}

/// Adds each of `new` to the list at `path`, in one write.
fn join(
    editor: &mut Editor,
    path: &Path,
    new: impl ExactSizeIterator<Item = Value>,
    add: impl Fn(&mut Vec<Value>, Value),
) -> Result<(), EditError> {
    if new.len() == 0 || editor.is_overruled(path) {
        return Ok(());
    }
    if new.len() > MAX_ITEMS {
        let why = format!("a placement adds at most {MAX_ITEMS} items to it");
        return Err(EditError::Malformed { path: path.clone(), why });
    }
    let mut all = editor.draft().get(path).into_iter().flat_map(items).cloned().collect();
    new.for_each(|item| add(&mut all, item));
    editor.set(path, all.into())
}

/// Kubernetes takes one constraint for each topology and strictness, so the smaller skew stands for both.
fn add_spread(all: &mut Vec<Value>, new: Value) {
    let is_same =
        |old: &&mut Value| ["topologyKey", "whenUnsatisfiable"].iter().all(|key| old[key] == new[key]);
    match all.iter_mut().find(is_same) {
        Some(old) if old["maxSkew"].as_u64() > new["maxSkew"].as_u64() => {
            old["maxSkew"] = new["maxSkew"].clone()
        }
        Some(_) => {}
        None => all.push(new),
    }
}

/// The terms that a node meets only if it meets one of `existing` and one of `added`.
fn both(existing: Option<&Value>, added: &[Vec<Rule>]) -> Result<Value, &'static str> {
    const TOO_MANY: &str = "the requirements come to more than 64 alternatives";
    let anywhere = json!([{}]);
    let terms = existing.unwrap_or(&anywhere);
    if added.len() > MAX_TERMS {
        return Err(TOO_MANY);
    } else if added.iter().any(Vec::is_empty) {
        return Err("each required alternative needs a rule");
    }
    let inherited = items(terms).map(|term| items(&term["matchExpressions"]).count()).max();
    if added.iter().any(|rules| rules.len() + inherited.unwrap_or_default() > MAX_ITEMS) {
        return Err("an alternative has at most 256 rules");
    }
    let mut joined = Vec::new();
    for term in items(terms) {
        let own: Vec<_> = items(&term["matchExpressions"]).cloned().collect();
        let missing = |rules: &Vec<Rule>| {
            Vec::from_iter(rules.iter().map(|rule| json!(rule)).filter(|rule| !own.contains(rule)))
        };
        let alternatives: Vec<_> = added.iter().map(missing).collect();
        // To the scheduler an empty term matches no node, and adding rules must not change that.
        let is_empty = existing.is_some() && own.is_empty() && term["matchFields"][0].is_null();
        // One that meets an alternative already stays as it is, so that an answer can be applied twice.
        if is_empty || alternatives.iter().any(Vec::is_empty) {
            joined.push(term.clone());
        } else {
            joined.extend(alternatives.into_iter().map(|new| {
                let mut term = term.clone();
                term["matchExpressions"] = [&own[..], &new].concat().into();
                term
            }));
        }
        if joined.len() > MAX_TERMS {
            return Err(TOO_MANY);
        }
    }
    Ok(joined.into())
}
