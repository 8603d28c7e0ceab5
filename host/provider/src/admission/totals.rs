//! The findings of an audit, summed up by tenant, effect and cause, in the form in which they are stored.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{AuditEffect, AuditFinding, Name};

/// A finding that hasn't recurred for this long is dropped. Jobs that run weekly stay in.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(8 * 24);
/// A ConfigMap holds 1 MiB. Past the first size the older findings lose their examples, and past the second they go.
const MAX_WITH_EXAMPLES: usize = 300 << 10;
const MAX_SIZE: usize = 900 << 10;
/// Each replica adds at most one batch a second.
const BATCHES_KEPT: usize = 500;

type Key = (Option<Name>, AuditEffect, String);

/// Findings, of which each has another tenant, effect or cause.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<AuditFinding>", into = "Vec<AuditFinding>")]
pub(super) struct Findings(BTreeMap<Key, AuditFinding>);

impl Findings {
    pub fn add(&mut self, mut new: AuditFinding) {
        let key = (new.tenant.clone(), new.effect, new.cause.clone());
        if let Some(old) = self.0.remove(&key) {
            // A tenant with another namespace may be somebody else's, who has taken the name.
            let is_same = (new.tenant.is_none() || old.namespace == new.namespace)
                && old.last_seen.duration_until(new.last_seen) < KEPT_FOR;
            let sum = old.count.saturating_add(new.count);
            new = std::cmp::max_by_key(old, new, |it| it.last_seen);
            if is_same {
                new.count = sum;
            }
        }
        self.0.insert(key, new);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<Vec<AuditFinding>> for Findings {
    fn from(list: Vec<AuditFinding>) -> Self {
        let mut all = Self::default();
        list.into_iter().for_each(|finding| all.add(finding));
        all
    }
}

impl From<Findings> for Vec<AuditFinding> {
    fn from(all: Findings) -> Self {
        all.0.into_values().collect()
    }
}

/// What one replica stores in one write.
#[derive(Clone)]
pub(super) struct Batch {
    pub id: Uuid,
    pub findings: Findings,
}

/// The findings of all replicas.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Totals {
    pub findings: Findings,
    /// The latest batches, newest first. A write that got no answer is repeated, and must count once.
    batches: Vec<Uuid>,
}

impl Totals {
    /// Adds the batch, unless that has been done.
    pub fn add(&mut self, Batch { id, findings }: Batch) {
        if !self.batches.contains(&id) {
            self.batches.insert(0, id);
            self.batches.truncate(BATCHES_KEPT);
            findings.0.into_values().for_each(|finding| self.findings.add(finding));
        }
    }

    pub fn expire(&mut self, now: Timestamp) {
        self.findings.0.retain(|_, finding| now.duration_since(finding.last_seen) < KEPT_FOR);
    }

    /// Makes it fit a ConfigMap. Refusals are the last to go, since they are what enforcing would break.
    pub fn trim(&mut self) {
        let mut all = Vec::from(std::mem::take(&mut self.findings));
        all.sort_by_key(|it| (it.effect != AuditEffect::Refused, Reverse(it.last_seen)));
        let mut size = 0;
        all.retain_mut(|finding| {
            if size > MAX_WITH_EXAMPLES {
                finding.example.clear();
            }
            size += serde_json::to_string(finding).map_or(0, |json| json.len() + 1);
            size <= MAX_SIZE
        });
        self.findings = all.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(effect: AuditEffect, cause: &str, day: i64) -> AuditFinding {
        let (last_seen, example) = (Timestamp::from_second(day * 86_400).unwrap(), format!("{day:01000}"));
        AuditFinding {
            tenant: None,
            effect,
            cause: cause.into(),
            count: 1,
            example,
            namespace: Name::default(),
            last_seen,
        }
    }

    fn batch(findings: Vec<AuditFinding>) -> Batch {
        Batch { id: Uuid::new_v4(), findings: findings.into() }
    }

    #[test]
    fn a_batch_counts_once_the_latest_example_wins_and_old_findings_go() {
        let [late, early, other] =
            [("a", 5), ("a", 2), ("b", 1)].map(|(cause, day)| finding(AuditEffect::Changed, cause, day));
        let (mut totals, first) = (Totals::default(), batch(vec![late.clone()]));
        for batch in [first.clone(), batch(vec![early, other]), first] {
            totals.add(batch);
        }
        totals.expire(Timestamp::from_second(10 * 86_400).unwrap());
        assert_eq!(Vec::from(totals.findings), [AuditFinding { count: 2, ..late }]);
    }

    #[test]
    fn any_number_of_findings_fits_a_config_map_and_crowds_out_no_refusal() {
        let refusal = finding(AuditEffect::Refused, "limit images", 1);
        let changes =
            (0..20_000).map(|number| finding(AuditEffect::Changed, &format!("plugin p{number}"), 2));
        let mut totals = Totals::default();
        totals.add(batch(changes.chain([refusal.clone()]).collect()));
        totals.trim();
        assert!(serde_json::to_string(&totals).unwrap().len() < 1 << 20);
        let kept = Vec::from(totals.findings);
        assert!(kept.len() > 4000 && kept.contains(&refusal), "{}", kept.len());
    }
}
