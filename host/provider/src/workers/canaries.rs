//! Tells rollouts how each worker fares.

use jiff::Timestamp;

use super::{Fleet, settle::Seen};
use crate::WorkerId;

impl Fleet {
    /// Counts the worker's new steps for the plugins that made it, and returns when it will have proved a canary.
    pub(super) fn count_job(&self, id: WorkerId, seen: &Seen) -> Option<Timestamp> {
        let facts = &seen.facts;
        let chain =
            self.plugins.chain(&facts.tenant).filter(|chain| chain.tenant.namespace == facts.namespace)?;
        let to_prove = chain
            .trials()
            .filter(|trial| trial.made(&facts.plugins))
            .map(|trial| trial.plan.time_to_prove())
            .max();
        let (events, due) = {
            let mut table = self.table.lock();
            let record = table.get_mut(id)?;
            let (events, due) = record.job.advance(facts, &seen.verdict.status, to_prove, Timestamp::now());
            (if std::mem::take(&mut record.is_inherited) { Vec::new() } else { events }, due)
        };
        events.iter().for_each(|event| chain.count_job(&facts.plugins, event));
        due
    }
}
