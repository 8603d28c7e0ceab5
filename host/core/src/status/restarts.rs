//! Under `restartPolicy` `OnFailure` or `Always`, a container's exit isn't the end of its pod.

use serde_json::Value;

use super::{
    facts::{Exit, PodFacts, Run},
    faults::OOM_KILLED,
};
use crate::{containers::containers, object::items, state::Reason};

/// Whether a restart rule's `exitCodes` cover this one.
fn is_met(codes: &Value, code: i64) -> bool {
    items(&codes["values"]).any(|value| value == code) == (codes["operator"] == "In")
}

impl PodFacts {
    /// Has each container that will be restarted count as waiting.
    pub(super) fn note_restarts(&mut self, pod: &Value) {
        if self.is_finished() {
            return;
        }
        let inits = self.inits.iter_mut().filter(|init| !init.is_sidecar).map(|init| (init, true));
        for (facts, is_init) in inits.chain([(&mut self.worker, false)]) {
            let own = containers(pod).find(|container| container.name() == facts.name);
            let policy =
                own.and_then(|it| it.value.get("restartPolicy")).unwrap_or(&pod["spec"]["restartPolicy"]);
            let rules = own.into_iter().flat_map(|it| items(&it.value["restartPolicyRules"]));
            let restarts = |code: i64| {
                rules.clone().any(|rule| is_met(&rule["exitCodes"], code))
                    || (policy == "Always" && !is_init)
                    || (code != 0 && (policy == "Always" || policy == "OnFailure"))
            };
            match facts.run {
                Run::Exited { code, at } if restarts(code.into()) => {
                    facts.last_exit = Some(
                        Exit { code: code.into(), reason: std::mem::take(&mut facts.reason), at }.into(),
                    );
                    (facts.run, facts.will_restart) = (Run::Waiting, true);
                }
                Run::Waiting => {
                    facts.will_restart = facts.last_exit.as_ref().is_some_and(|exit| restarts(exit.code))
                }
                _ => {}
            }
        }
    }

    /// Whether it waits for a container to be restarted.
    pub(super) fn awaits_restart(&self) -> bool {
        self.inits.iter().chain([&self.worker]).any(|container| container.will_restart)
    }

    /// Why the container that waits for its restart exited, or else why the worker last did.
    pub(crate) fn last_restart(&self) -> Option<(Reason, String)> {
        let container = self.inits.iter().find(|init| init.will_restart).unwrap_or(&self.worker);
        let (reason, what) = match container.last_exit.as_deref()? {
            exit if exit.reason == OOM_KILLED => {
                (Reason::OutOfMemory, "was killed for passing its memory limit".into())
            }
            Exit { code, .. } => (Reason::Failed, format!("exited with code {code}")),
        };
        Some((reason, format!("Container `{}` {what}, and Kubernetes restarts it", container.name)))
    }
}
