//! The writes that make a pod a pool's, hand it out, and take it back.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    config::{WorkerPool, longest_job},
    marks::{ClaimMark, Drift, PodOrigin},
    object::{items, names},
    status::{Activity, PodFacts},
    tenant::EffectiveTenant,
};

/// How many seconds an expired worker may still be claimed, while it waits for its turn in the budget.
pub(super) const OVERTIME: u64 = 3600;

/// What a pool adds to a pod that has passed the guard.
#[derive(Debug)]
pub struct PoolPatch<'a> {
    /// The pool.
    pub pool: &'a WorkerPool,
    /// Its record. The times are filled in here.
    pub origin: PodOrigin,
    /// What it was rendered from.
    pub inputs: String,
    /// Who has it from the start, because none was warm.
    pub claim: Option<ClaimMark>,
    /// The only node that it may run on.
    pub node: Option<&'a str>,
}

impl PoolPatch<'_> {
    /// Writes this into `pod`, whose deadline has so far been that of one job.
    pub fn apply(mut self, pod: &mut Value, tenant: &EffectiveTenant) {
        let job = pod["spec"]["activeDeadlineSeconds"].as_u64();
        if let Some(job) = job {
            let cap = tenant.policy.max_lifetime.map_or(i32::MAX as u64, |cap| self.pool.pod_time(cap));
            let kept = if job <= longest_job(cap) { job } else { cap / 2 };
            (self.origin.job_seconds, self.origin.kept_seconds) = (Some(job), Some(kept));
            if self.claim.is_none() || self.pool.reuse {
                let waiting = self.pool.disruption.expire_after.as_secs() + OVERTIME;
                pod["spec"]["activeDeadlineSeconds"] = cap.min(waiting + kept).into();
            }
        }
        // A plugin may have put anything there, which the API server will refuse.
        let is_map = |path| pod.pointer(path).is_none_or(|value| value.is_object() || value.is_null());
        let steps = [
            "/spec/affinity",
            "/spec/affinity/nodeAffinity",
            "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution",
        ];
        if let Some(node) = self.node.filter(|_| steps.into_iter().all(is_map)) {
            let required = &mut pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
            let mut terms: Vec<_> = items(&required["nodeSelectorTerms"]).cloned().collect();
            terms.extend(terms.is_empty().then(|| json!({})));
            for term in terms.iter_mut().filter(|term| term.is_object()) {
                let only = json!({"key": "metadata.name", "operator": "In", "values": [node]});
                term["matchFields"] = items(&term["matchFields"]).cloned().chain([only]).collect();
            }
            required["nodeSelectorTerms"] = terms.into();
        }
        pod["metadata"]["labels"][names::POOL] = self.pool.name.as_str().into();
        self.claim
            .iter()
            .for_each(|claim| pod["metadata"]["labels"][names::CLAIM] = claim.id.as_str().into());
        let notes = &mut pod["metadata"]["annotations"];
        notes[names::MAKING] = json!(self.origin).to_string().into();
        notes[names::DRIFT] = json!(Drift { inputs: self.inputs, fields: Vec::new() }).to_string().into();
        self.claim.iter().for_each(|claim| notes[names::CLAIM] = json!(claim).to_string().into());
        // It would end the very workers that are meant to wait.
        notes.as_object_mut().map(|notes| notes.remove(names::IDLE_TIMEOUT));
    }
}

/// The merge patch that hands a warm worker out.
pub fn claim_patch(pod: &PodFacts, pool: &WorkerPool, claim: &ClaimMark) -> Value {
    let mut notes =
        json!({(names::CLAIM): json!(claim).to_string(), (names::ACTIVITY): Activity::Busy.to_string()});
    pod.marks.set_eviction_protection(&mut notes, true);
    let mut patch = json!({"metadata": {"annotations": notes, "labels": {(names::CLAIM): claim.id}}});
    let job_end = pod.marks.job_time().and_then(|time| claim.at.checked_add(time).ok());
    if let (Some(started), Some(deadline), Some(end), false) =
        (pod.started, pod.deadline, job_end, pool.reuse)
    {
        // A deadline counts from the pod's start, in whole seconds.
        let seconds = |end: Timestamp| end.duration_since(started).as_secs();
        patch["spec"]["activeDeadlineSeconds"] = (seconds(end) + 1).min(seconds(deadline)).max(1).into();
    }
    patch
}

/// The merge patch that returns a worker to its pool.
pub fn release_patch(pod: &PodFacts, now: Timestamp) -> Value {
    let mut notes = json!({(names::CLAIM): null, (names::ACTIVITY): Activity::Idle(now).to_string()});
    pod.marks.set_eviction_protection(&mut notes, false);
    json!({"metadata": {"annotations": notes, "labels": {(names::CLAIM): null}}})
}
