//! What processes and people tell each other of a plugin. These formats are stored in clusters.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Candidate, History, PinnedRevision, Verdict};
use crate::{
    text::quoted,
    value::{Digest, Name},
};

/// Annotation on a Plugin resource: `promote:REVISION` or `rollback:REVISION`.
pub const VERDICT: &str = "hodei.io/verdict";

/// A history, for every process whose document asks for this revision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The revision that the document asks for.
    pub revision: String,
    /// The document's digest.
    pub document: Digest,
    /// That revision, so that a command can promote it without having its code.
    #[serde(default)]
    pub candidate: Option<PinnedRevision>,
    /// The history.
    pub history: History,
}

impl Entry {
    /// The entry of `candidate`.
    pub fn new(Candidate { pin, document }: Candidate, history: History) -> Self {
        Self { revision: pin.revision.clone(), document, candidate: Some(pin), history }
    }

    /// Whether it is for this revision of this document.
    pub fn is_for(&self, revision: &str, document: Digest) -> bool {
        self.revision == revision && self.document == document
    }
}

/// That a revision keeps failing for one tenant's workers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failing {
    /// The revision.
    pub revision: String,
    /// How it fails.
    pub why: String,
    /// Whether it is cut off. If not, the guard refuses what it writes.
    pub is_cut_off: bool,
    /// When this no longer holds, unless it fails again.
    pub until: Timestamp,
}

/// By tenant.
pub type Failures = BTreeMap<Name, Failing>;

/// The verdict in the value of [`VERDICT`], if it is about the `candidate`.
pub fn read_verdict(value: &str, candidate: &str) -> Result<Verdict, String> {
    match value.trim().split_once(':') {
        Some(("promote", revision)) if revision == candidate => Ok(Verdict::Promote),
        Some(("rollback", revision)) if revision == candidate => {
            Ok(Verdict::RollBack("it was rolled back by its annotation".into()))
        }
        _ => Err(format!(
            "{VERDICT} is {}, and the document asks for revision {candidate}: write promote:{candidate} or rollback:{candidate}",
            quoted(value)
        )),
    }
}
