//! The Lease that says which replica leads. Its times are for people: each replica goes by its own monotonic clock.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

/// How long `lease` must stay as it is before `me` may write it.
pub fn wait_before_taking(lease: &Value, me: &str) -> Duration {
    let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
    let seconds = lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or_default();
    Duration::from_secs(if holder.is_empty() || holder == me { 0 } else { seconds })
}

/// Whether nobody holds `lease`, by the wall clock. That is good enough for work that two may safely do.
pub fn is_free(lease: &Value, now: Timestamp) -> bool {
    let (renewed, time) =
        (crate::object::timestamp(&lease["spec"]["renewTime"]), wait_before_taking(lease, ""));
    time.is_zero() || renewed.and_then(|renewed| renewed.checked_add(time).ok()).is_none_or(|end| end < now)
}

/// `lease`, taken or renewed by `me`.
pub fn held(mut lease: Value, me: &str, duration: Duration, now: Timestamp) -> Value {
    let (spec, now) = (&mut lease["spec"], format!("{now:.6}"));
    if spec["holderIdentity"] != me {
        let transitions = spec["leaseTransitions"].as_u64().map_or(0, |count| count + 1);
        *spec = json!({"holderIdentity": me, "acquireTime": now, "leaseTransitions": transitions});
    }
    (spec["renewTime"], spec["leaseDurationSeconds"]) = (now.into(), duration.as_secs().into());
    lease
}

/// `lease`, given up, if `me` holds it.
pub fn released(mut lease: Value, me: &str) -> Option<Value> {
    (lease["spec"]["holderIdentity"].take() == me).then_some(lease)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_anothers_lease_is_waited_for() {
        let (duration, now) = (Duration::from_secs(15), Timestamp::UNIX_EPOCH);
        let lease = held(json!({}), "a", duration, now);
        assert_eq!(
            (wait_before_taking(&lease, "a"), wait_before_taking(&lease, "b")),
            (Duration::ZERO, duration)
        );
        assert_eq!(released(lease.clone(), "b"), None);
        assert_eq!(
            [14, 16].map(|second| is_free(&lease, Timestamp::from_second(second).unwrap())),
            [false, true]
        );
        let free = released(lease, "a").unwrap();
        assert!(is_free(&free, now));
        assert_eq!(wait_before_taking(&free, "b"), Duration::ZERO);
        assert_eq!(held(free, "b", duration, now)["spec"]["leaseTransitions"], 1);
    }
}
