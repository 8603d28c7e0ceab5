//! The Events that only explain. They are a courtesy: failing to write one fails nothing.

use std::time::Duration;

use hodei_k8s_cluster::{ClusterError, Collection};
use hodei_k8s_core::status::{PodFacts, record::event};
use jiff::Timestamp;

use super::Tracker;
use crate::WorkerId;

pub(crate) const RETRY_FOR: Duration = Duration::from_secs(2);
/// The most Events that `map-state` plugins may attach to one pod.
const MAX_EMITTED: usize = 16;

impl Tracker {
    pub async fn emit_event(&self, facts: &PodFacts, kind: &str, reason: &str, message: &str) {
        let (events, event) = (
            Collection::core("events", &facts.namespace),
            event(facts.reference(), kind, reason, message, Timestamp::now()),
        );
        if let Err(error) = self.cluster.retrying_for(RETRY_FOR).create(&events, &event, &[]).await {
            tracing::debug!(%error, "an Event wasn't written");
        }
    }

    /// For `map-state`, which is asked again at each change.
    pub(in crate::workers) async fn emit_event_once(
        &self,
        id: WorkerId,
        facts: &PodFacts,
        reason: String,
        message: String,
    ) {
        let said = (reason, message);
        let is_new = self.table.lock().get_mut(id).is_some_and(|record| {
            let is_new = record.emitted.len() < MAX_EMITTED && !record.emitted.contains(&said);
            record.emitted.extend(is_new.then(|| said.clone()));
            is_new
        });
        if is_new {
            self.emit_event(facts, "Normal", &said.0, &said.1).await;
        }
    }

    /// Reads the pod's Events once, since their watch may lag behind the pod's.
    pub(in crate::workers) async fn catch_up_events(
        &self,
        id: WorkerId,
        facts: &PodFacts,
    ) -> Result<(), ClusterError> {
        let own = Collection::core("events", &facts.namespace)
            .with_fields(format!("involvedObject.uid={}", facts.uid));
        match self.cluster.first_page(&own).await {
            Err(error) if error.kind().is_transient() => return Err(error),
            events => events.iter().flatten().for_each(|event| self.observe_event(event)),
        }
        self.update(id, |record| record.flags.has_all_events = true);
        Ok(())
    }
}
