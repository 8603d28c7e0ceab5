//! When a worker that has ended is known to have stopped, although its kubelet never said so.

use std::time::Duration;

use jiff::Timestamp;

use super::PodFacts;

/// How long a kubelet may take to notice that a pod was deleted.
const NOTICE: Duration = Duration::from_secs(10);

/// What a pod's node says about the processes that it ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeEvidence {
    /// Nothing.
    None,
    /// It was deleted, or tainted `out-of-service`. Either says that the machine is off.
    Removed,
    /// Its kubelet has been ready since this time, and so kills what has no pod.
    ReadySince(Timestamp),
}

/// The time from which the process of a worker that `ended` then can't be running, if there is one.
pub fn stopped_by(pod: &PodFacts, node: NodeEvidence, ended: Timestamp) -> Option<Timestamp> {
    match node {
        _ if pod.has_stopped_whole() || pod.was_orphaned() => Some(Timestamp::MIN),
        NodeEvidence::Removed => Some(Timestamp::MIN),
        NodeEvidence::ReadySince(since) if pod.gone => {
            since.max(ended).checked_add(pod.grace.saturating_add(NOTICE)).ok()
        }
        _ => None,
    }
}

#[test]
fn a_removed_node_confirms_at_once_and_a_ready_one_after_the_grace_period() {
    let at = |second| Timestamp::from_second(second).unwrap();
    let status = serde_json::json!({"containerStatuses": [{"name": "worker", "state": {"running": {}}}]});
    let mut pod = PodFacts::read(&serde_json::json!({"spec": {"nodeName": "a"}, "status": status}));
    assert_eq!(stopped_by(&pod, NodeEvidence::ReadySince(at(0)), at(100)), None);
    assert_eq!(stopped_by(&pod, NodeEvidence::Removed, at(100)), Some(Timestamp::MIN));
    pod.gone = true;
    assert_eq!(stopped_by(&pod, NodeEvidence::None, at(100)), None);
    assert_eq!(stopped_by(&pod, NodeEvidence::ReadySince(at(0)), at(100)), Some(at(140)));
    assert_eq!(stopped_by(&pod, NodeEvidence::ReadySince(at(500)), at(100)), Some(at(540)));
}
