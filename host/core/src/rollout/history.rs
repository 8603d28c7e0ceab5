//! What is remembered of a plugin. It is a stored format.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{config::GrantLimits, tenant::Provenance, value::Digest};

/// All that is needed to load a revision again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PinnedRevision {
    /// The revision's name.
    pub revision: String,
    /// The digest of its `.wasm` file.
    pub code: Digest,
    /// For a resource or an artifact, a source that gave exactly that file.
    pub source: Option<String>,
    /// Where that came from.
    pub provenance: Provenance,
    /// Its settings.
    pub settings: Value,
    /// How its document narrowed its grants.
    pub grants: GrantLimits,
}

/// The revision that a document asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Candidate {
    /// The revision.
    pub pin: PinnedRevision,
    /// The document's digest.
    pub document: Digest,
}

/// A revision that was rolled back. It stays so until it, or its document, changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    /// The revision's name.
    pub revision: String,
    /// Its document's digest.
    pub document: Digest,
    /// Why.
    pub reason: String,
}

impl Rejection {
    fn is_of(&self, revision: &str, document: Digest) -> bool {
        self.revision == revision && self.document == document
    }
}

/// A plugin's past.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    /// The last good revision.
    pub current: Option<PinnedRevision>,
    /// The one before it.
    pub previous: Option<PinnedRevision>,
    /// The last that was rolled back.
    pub rejected: Option<Rejection>,
    /// The value of its resource's verdict annotation, once that has been acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotation: Option<String>,
}

/// What becomes of a candidate that loads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RevisionState {
    /// It serves.
    Serves,
    /// It is tried beside the current revision.
    OnTrial,
    /// It was rolled back.
    Rejected,
}

impl History {
    /// Takes in the candidate of a document, with or without a rollout.
    pub fn admit(&mut self, candidate: &Candidate, has_rollout: bool) -> RevisionState {
        let (revision, document) = (&candidate.pin.revision, candidate.document);
        self.rejected.take_if(|rejection| !rejection.is_of(revision, document));
        if self.rejected.is_some() {
            RevisionState::Rejected
        } else if has_rollout && self.awaits_verdict(revision, document) {
            RevisionState::OnTrial
        } else {
            self.promote(candidate);
            RevisionState::Serves
        }
    }

    /// Whether another revision serves, and this one of this document hasn't been rolled back.
    pub fn awaits_verdict(&self, revision: &str, document: Digest) -> bool {
        self.current.as_ref().is_some_and(|current| current.revision != revision)
            && !self.rejected.as_ref().is_some_and(|rejection| rejection.is_of(revision, document))
    }

    /// The history in a resource's status. Its code counts only once it has been fetched and checked again.
    pub fn from_status(json: &str) -> Option<Self> {
        let mut history: Self = serde_json::from_str(json).ok()?;
        history
            .current
            .iter_mut()
            .chain(&mut history.previous)
            .for_each(|pin| pin.provenance = Provenance::Unverified);
        Some(history)
    }

    /// Whether the candidate is the current revision.
    pub fn serves(&self, candidate: &Candidate) -> bool {
        self.current.as_ref().is_some_and(|current| current.revision == candidate.pin.revision)
    }

    /// Makes the candidate the current revision.
    pub fn promote(&mut self, candidate: &Candidate) {
        if !self.serves(candidate) {
            self.previous = self.current.take();
        }
        (self.current, self.rejected) = (Some(candidate.pin.clone()), None);
    }

    /// Gives the candidate up: its trial if it is on one, else its place to the previous revision.
    pub fn roll_back(&mut self, candidate: &Candidate, reason: String) -> Result<(), &'static str> {
        if self.rejected.is_some() {
            return Err("its document's revision has been rolled back already");
        }
        if self.serves(candidate) {
            self.current = Some(self.previous.take().ok_or("it has no previous revision")?);
        }
        let revision = candidate.pin.revision.clone();
        self.rejected = Some(Rejection { revision, document: candidate.document, reason });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{RevisionState::*, *};

    fn candidate(revision: &str, document: &str) -> Candidate {
        let (code, grants) = (Digest::of(revision), GrantLimits::default());
        let pin = PinnedRevision {
            revision: revision.into(),
            code,
            source: None,
            provenance: Provenance::File,
            settings: Value::Null,
            grants,
        };
        Candidate { pin, document: Digest::of(document) }
    }

    #[test]
    fn a_revision_stays_rejected_until_it_or_its_document_changes() {
        let (mut history, second) = (History::default(), candidate("2", "a"));
        assert_eq!(history.admit(&candidate("1", "a"), true), Serves);
        assert_eq!(history.admit(&second, true), OnTrial);
        history.roll_back(&second, "bad".into()).unwrap();
        assert_eq!(history.admit(&second, true), Rejected);
        assert!(history.roll_back(&second, "again".into()).is_err());
        assert_eq!(history.clone().admit(&candidate("2", "b"), true), OnTrial);
        assert_eq!(history.clone().admit(&candidate("3", "a"), true), OnTrial);
        assert_eq!(history.admit(&candidate("1", "a"), true), Serves);
    }

    #[test]
    fn going_back_is_one_step_and_so_is_undoing_that() {
        let (mut history, first, second) = (History::default(), candidate("1", "a"), candidate("2", "b"));
        history.admit(&first, false);
        assert_eq!(history.roll_back(&first, String::new()), Err("it has no previous revision"));
        for _ in 0..2 {
            assert_eq!(history.admit(&second, false), Serves);
        }
        history.roll_back(&second, String::new()).unwrap();
        assert_eq!((history.admit(&second, false), history.serves(&first)), (Rejected, true));
        history.promote(&second);
        assert_eq!((history.admit(&second, false), history.previous), (Serves, Some(first.pin)));
    }
}
