//! The text that a job leaves as its result.

use serde_json::Value;

use crate::{containers::containers, object::items};

/// The kubelet keeps the last 4 KiB of each container's file, and 12 KiB for all of a pod's in equal shares.
const PER_CONTAINER: usize = 4 << 10;
const PER_POD: usize = 12 << 10;

/// What the `main` container wrote to its termination log, and whether Kubernetes may have cut that.
pub(super) fn read(pod: &Value, main: &str) -> Option<Box<(String, bool)>> {
    let named = |list: &'_ Value| items(list).position(|it| it["name"] == main);
    let statuses = &pod["status"]["containerStatuses"];
    let ended = &statuses[named(statuses)?]["state"]["terminated"];
    let policy = &pod["spec"]["containers"][named(&pod["spec"]["containers"])?]["terminationMessagePolicy"];
    // Otherwise the message is the runtime's own, or may be the end of the log.
    let is_own = ["Completed", "Error", "OOMKilled"].iter().any(|reason| ended["reason"] == *reason)
        && (policy != "FallbackToLogsOnError" || ended["exitCode"] == 0);
    let text = ended["message"].as_str().filter(|text| is_own && !text.is_empty())?;
    let limit = PER_CONTAINER.min(PER_POD / containers(pod).count().max(1));
    // A byte that isn't UTF-8 has become three.
    Some(Box::new((text[..text.floor_char_boundary(3 * PER_CONTAINER)].to_owned(), text.len() >= limit)))
}
