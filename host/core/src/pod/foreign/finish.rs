//! From a draft that has passed the guard back to its tool's pod.

use serde_json::Value;

use super::ForeignPod;
use crate::{
    containers::containers_mut,
    object::{self, fields, injected, items, names},
    pod::seal::shorten_labels,
};

impl ForeignPod {
    /// The pod that is to be created. `plugins` has `plugin@revision` for each plugin that `shaped` it.
    pub fn finish(&self, mut shaped: Value, plugins: &[String]) -> Value {
        object::swap_with_worker(&mut shaped, &self.main);
        self.follow_choices(&mut shaped["spec"]);
        let kept = fields(&self.original).filter(|(name, _)| *name != "spec");
        let (originals, mut pod): (_, Value) =
            (shorten_labels(&mut shaped), kept.map(|(name, value)| (name, value.clone())).collect());
        let applied =
            pod["metadata"]["annotations"][injected::LAST_APPLIED].as_str().unwrap_or_default().to_owned();
        for (key, text) in [
            (names::MAIN_CONTAINER, self.main.clone()),
            (names::PLUGINS, plugins.join(",")),
            (names::ORIGINAL_LABELS, originals),
            (injected::LAST_APPLIED, applied),
        ] {
            if !text.is_empty() {
                shaped["metadata"]["annotations"][key] = text.into();
            }
        }
        for map in ["labels", "annotations"] {
            pod["metadata"][map] = shaped["metadata"][map].take();
        }
        pod["spec"] = shaped["spec"].take();
        pod
    }

    /// Removes what Kubernetes derived from a field that has changed. It derives that again after the webhook.
    fn follow_choices(&self, spec: &mut Value) {
        let before = &self.normal["spec"];
        for (choice, derived) in [
            ("priorityClassName", "priority"),
            ("priorityClassName", "preemptionPolicy"),
            ("runtimeClassName", "overhead"),
        ] {
            if spec[choice] != before[choice] && spec[derived] == before[derived] {
                object::take(spec, &[derived]);
            }
        }
        let account =
            spec.get("serviceAccountName").or(spec.get("serviceAccount")).cloned().unwrap_or_default();
        let has_other_account = account != before["serviceAccountName"];
        let is_off = |spec: &Value| spec["automountServiceAccountToken"] == false;
        if has_other_account || (is_off(spec) && !is_off(before)) {
            remove_token(spec);
        }
        if let Some(Value::Array(secrets)) = spec.get_mut("imagePullSecrets").filter(|_| has_other_account) {
            secrets.retain(|secret| self.chosen.pull_secrets.iter().all(|name| secret["name"] != *name));
        }
        // The old spelling comes back into force if the new one is removed.
        if self.original["spec"]["serviceAccount"].is_string() && account.is_string() {
            spec["serviceAccount"] = account;
        }
    }
}

fn remove_token(spec: &mut Value) {
    let Some(name) =
        items(&spec["volumes"]).find(|it| injected::is_token_volume(it)).map(|it| it["name"].clone())
    else {
        return;
    };
    let remove = |list: Option<&mut Value>| {
        list.and_then(Value::as_array_mut)
            .into_iter()
            .for_each(|list| list.retain(|item| item["name"] != name));
    };
    remove(spec.get_mut("volumes"));
    containers_mut(spec).for_each(|container| remove(container.get_mut("volumeMounts")));
}
