//! Where the role may patch pods, as far as that has been found out.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Name;

/// How long a refusal is taken to hold.
const REFUSED_FOR: Duration = Duration::from_mins(1);

/// What the API server has said of a patch.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Patching {
    Allowed,
    /// The role lacks the right.
    Forbidden,
    /// Something else, such as a webhook, refused one pod's.
    Refused,
}

/// The last answer in each namespace, and when it came.
#[derive(Default)]
pub(super) struct PatchRights(Mutex<HashMap<Name, (Patching, Instant)>>);

impl PatchRights {
    pub fn note(&self, namespace: &Name, answer: Patching) {
        self.0.lock().insert(namespace.clone(), (answer, Instant::now()));
    }

    /// Whether the last answer was a refusal of either kind, however long ago.
    pub fn was_refused(&self, namespace: &Name) -> bool {
        self.0.lock().get(namespace).is_some_and(|(answer, _)| *answer != Patching::Allowed)
    }

    /// The last answer, unless it is time to find out again.
    pub fn known(&self, namespace: &Name) -> Option<Patching> {
        let (answer, at) = *self.0.lock().get(namespace)?;
        (answer == Patching::Allowed || at.elapsed() <= REFUSED_FOR).then_some(answer)
    }
}
