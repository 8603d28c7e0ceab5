//! Which earlier pod a new one is the retry of.

use std::{cmp::Reverse, collections::HashSet, sync::Arc};

use crate::{
    state::Outcome,
    status::{PodFacts, foreseen_outcome},
};

/// Those of a job's `attempts` that no later one follows. A Job that runs several pods at once has several.
pub fn unreplaced(mut attempts: Vec<Arc<PodFacts>>) -> Vec<Arc<PodFacts>> {
    let replaced: HashSet<_> =
        attempts.iter().filter_map(|pod| pod.marks.foreign.as_ref()?.follows).collect();
    attempts.retain(|pod| pod.id.is_some_and(|id| !replaced.contains(&id)));
    attempts
}

/// The last of `attempts` to have failed, or to be on its way to that. A pod that follows a success is no retry.
///
/// Pods that arrive together don't exist yet, so a failure that fewer have been told to follow (`offers`) goes first.
pub fn latest_failure(
    attempts: &[Arc<PodFacts>],
    offers: impl Fn(&PodFacts) -> u8,
) -> Option<(&Arc<PodFacts>, Outcome)> {
    let open = attempts.iter().filter(|pod| pod.outcome.as_ref().is_none_or(Outcome::is_failure));
    let failures = open.filter_map(|pod| Some((pod, foreseen_outcome(pod).filter(Outcome::is_failure)?)));
    failures.max_by_key(|(pod, _)| (Reverse(offers(pod)), pod.created, pod.attempt, pod.id))
}
