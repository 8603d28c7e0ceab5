//! Where the role may patch pods, as far as that has been found out.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Name;

/// How long a refused right is taken to stay refused.
const REFUSED_FOR: Duration = Duration::from_mins(1);

/// By namespace: whether the last answer allowed it, and when that came.
#[derive(Default)]
pub(super) struct PatchRights(Mutex<HashMap<Name, (bool, Instant)>>);

impl PatchRights {
    pub fn note(&self, namespace: &Name, is_allowed: bool) {
        self.0.lock().insert(namespace.clone(), (is_allowed, Instant::now()));
    }

    /// Whether the last answer was a refusal, however long ago.
    pub fn was_refused(&self, namespace: &Name) -> bool {
        matches!(self.0.lock().get(namespace), Some((false, _)))
    }

    /// The last answer, unless it is time to find out again.
    pub fn known(&self, namespace: &Name) -> Option<bool> {
        let (is_allowed, at) = *self.0.lock().get(namespace)?;
        (is_allowed || at.elapsed() <= REFUSED_FOR).then_some(is_allowed)
    }
}
