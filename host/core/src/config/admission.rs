use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{text::quoted, value::label};

/// The most sets in `attemptLabels`. Each adds to an annotation.
const MAX_SETS: usize = 16;

/// How the pods of other tools are looked after, once the webhook has let them in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Admission {
    /// Pods that agree on one of these sets of labels are attempts at one job. A label that ends in `?` may be absent.
    pub attempt_labels: Vec<Vec<String>>,
}

impl Default for Admission {
    fn default() -> Self {
        let airflow = ["dag_id", "task_id", "run_id", "map_index?", "kubernetes_pod_operator?"];
        Self { attempt_labels: vec![airflow.map(Into::into).into()] }
    }
}

impl Admission {
    pub(crate) fn problem(&self) -> Option<String> {
        let sets = &self.attempt_labels;
        let invalid = sets.iter().flatten().find(|key| !label::is_key(key.strip_suffix('?').unwrap_or(key)));
        let problem = match invalid {
            Some(key) => format!("{} isn't a valid key: {}", quoted(key), label::KEY_RULE),
            None if sets.iter().any(|set| set.iter().all(|key| key.ends_with('?'))) => {
                "each set needs a label that doesn't end in `?`".into()
            }
            None => crate::spec::counts::excess(sets.len(), MAX_SETS)?,
        };
        Some(format!("admission.attemptLabels: {problem}"))
    }
}
