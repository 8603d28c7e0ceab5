//! The Events that only explain. They are a courtesy: failing to write one fails nothing.

use std::time::Duration;

use hodei_k8s_cluster::{ClusterError, Collection};
use hodei_k8s_core::status::{PodFacts, record::event};
use jiff::Timestamp;
use serde_json::Value;

use super::Tracker;
use crate::{Name, Reason, WorkerId};

pub(crate) const RETRY_FOR: Duration = Duration::from_secs(2);
/// Explanations that are written at once. Others are put off, so that they hold neither memory nor their workers' locks.
pub(super) const EXPLANATIONS: usize = 16;
/// For how long one is put off at most. By then it may be out of date, and is never written.
const EXPLANATION_PAUSE: Duration = Duration::from_secs(5);

impl Tracker {
    pub async fn emit_event(&self, facts: &PodFacts, kind: &str, reason: &str, message: &str) {
        self.write_event(&facts.namespace, event(facts.reference(), kind, reason, message, Timestamp::now()))
            .await;
    }

    async fn write_event(&self, namespace: &Name, event: Value) {
        let events = Collection::core("events", namespace);
        if let Err(error) = self.cluster.retrying_for(RETRY_FOR).create(&events, &event, &[]).await {
            tracing::debug!(%error, "an Event wasn't written");
        }
    }

    /// Notes what is about to be said of a worker, unless it has been said, or enough has.
    fn is_news(&self, id: WorkerId, reason: &str, message: &str) -> bool {
        self.table.lock().get_mut(id).is_some_and(|record| {
            let is_new = record.has_yet_to_say(reason, message);
            record.emitted.extend(is_new.then(|| (reason.to_owned(), message.to_owned())));
            is_new
        })
    }

    /// For `map-state`, which is asked again at each change.
    pub(in crate::workers) async fn emit_event_once(
        &self,
        id: WorkerId,
        facts: &PodFacts,
        reason: String,
        message: String,
    ) {
        if self.is_news(id, &reason, &message) {
            self.emit_event(facts, "Normal", &reason, &message).await;
        }
    }

    /// Says why another tool's pod is stuck, where its creator looks. Returns when to ask again, if this was put off.
    pub(in crate::workers) async fn explain(
        &self,
        id: WorkerId,
        facts: &PodFacts,
        reason: &Reason,
        message: String,
    ) -> Option<Timestamp> {
        let Ok(_writing) = self.explanations.try_acquire() else {
            let is_due = self.table().get(id)?.has_yet_to_say(reason.as_str(), &message);
            return Timestamp::now()
                .checked_add(EXPLANATION_PAUSE.mul_f64(fastrand::f64()))
                .ok()
                .filter(|_| is_due);
        };
        if !self.is_news(id, reason.as_str(), &message) {
            return None;
        }
        let standing = || Some(self.explainer(false).worker(self.table().get(id)?).status.message);
        let (kind, message) = match reason {
            Reason::Queued => ("Normal", standing().unwrap_or(message)),
            _ => ("Warning", message),
        };
        self.emit_event(facts, kind, reason.as_str(), &message).await;
        self.tell_owner(facts, kind, reason, &message).await;
        None
    }

    /// Repeats news of another tool's pod on its Job, or whatever else controls it.
    pub(super) async fn tell_owner(&self, facts: &PodFacts, kind: &str, reason: &Reason, message: &str) {
        if let Some(owner) = facts.marks.foreign.as_ref().and_then(|mark| mark.owner.as_ref()) {
            let (about, message) =
                (owner.reference(&facts.namespace), format!("Pod {}: {message}", facts.name()));
            self.write_event(
                &facts.namespace,
                event(about, kind, reason.as_str(), &message, Timestamp::now()),
            )
            .await;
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
