//! Takes, renews and gives up the Lease.

use std::{sync::Arc, time::Duration};

use hodei_k8s_cluster::{Cluster, ClusterError};
use hodei_k8s_core::replicas::lease;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::{leader::SharedState, runtime::Tasks};

struct Candidate {
    tasks: Tasks,
    shared: Arc<SharedState>,
    /// With a rate limit of its own, so that no renewal queues behind creates.
    cluster: Cluster,
    me: String,
    duration: Duration,
    /// The Lease's version as last read, and when it may be taken if it stays so. Deleting it frees it no sooner.
    seen: (Value, Instant),
}

impl SharedState {
    /// Runs for leader until the provider resigns or stops. The first round is over when this returns, and has to come before any list.
    pub async fn run_for_leader(
        self: &Arc<Self>,
        cluster: Cluster,
        tasks: &Tasks,
    ) -> Result<(), ClusterError> {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "process".into());
        let mut candidate = Candidate {
            tasks: tasks.clone(),
            cluster: cluster.retrying_for(Duration::ZERO),
            me: format!("{host}_{}", uuid::Uuid::new_v4().simple()),
            duration: Duration::from_secs(self.lease_duration.as_secs()),
            shared: self.clone(),
            seen: (Value::Null, Instant::now()),
        };
        candidate
            .acquire_or_renew(true)
            .await
            .or_else(|error| error.kind().is_transient().then_some(()).ok_or(error))?;
        tasks.spawn_to_end(candidate.run());
        Ok(())
    }
}

impl Candidate {
    async fn run(mut self) {
        let (stop, resigned) = (self.tasks.stop.clone(), self.shared.resigned.clone());
        let (mut was_holder, mut has_failed) = (false, false);
        loop {
            let is_holder = self.shared.term.lock().is_running();
            if std::mem::replace(&mut was_holder, is_holder) && !is_holder {
                tracing::warn!("this replica no longer leads");
            }
            tokio::select! {
                () = stop.cancelled() => break,
                () = resigned.cancelled() => break,
                () = sleep(self.duration / if is_holder { 8 } else { 30 }) => {}
            }
            let result = timeout(self.duration / 3, self.acquire_or_renew(false)).await;
            if let Ok(Err(error)) = &result
                && !has_failed
            {
                tracing::warn!("{error}");
            }
            has_failed = !matches!(result, Ok(Ok(())));
        }
        resigned.cancel();
        let _ = timeout(self.duration / 3, self.release()).await;
    }

    async fn acquire_or_renew(&mut self, is_first_round: bool) -> Result<(), ClusterError> {
        let lease = self.cluster.get(&self.shared.leases(), &self.shared.name).await?;
        if let Some(lease) =
            lease.as_ref().filter(|lease| lease["metadata"]["resourceVersion"] != self.seen.0)
        {
            let free = Instant::now() + lease::wait_before_taking(lease, &self.me);
            self.seen = (lease["metadata"]["resourceVersion"].clone(), free);
        }
        let began = Instant::now();
        if began < self.seen.1 {
            self.shared.term.lock().until = None;
            return Ok(());
        }
        let lease = lease.unwrap_or_else(|| json!({"metadata": {"name": self.shared.name}}));
        let held = lease::held(lease, &self.me, self.duration, Timestamp::now());
        if self.cluster.swap(&self.shared.leases(), &held).await?.is_some() {
            self.extend_term(began + self.duration * 2 / 3, is_first_round);
        }
        Ok(())
    }

    /// After any break, another replica may have acted, so all is listed before this one does.
    fn extend_term(&self, until: Instant, is_first_round: bool) {
        let mut term = self.shared.term.lock();
        if is_first_round {
            (term.number, term.has_listed) = (1, true);
        } else if !term.is_running() {
            let (number, replica) = (term.number + 1, self.shared.clone());
            (term.number, term.has_listed) = (number, false);
            self.tasks.spawn(async move {
                // Events are many, and only explain.
                replica.cluster.list_again(|plural, _| plural != "events").await;
                let mut term = replica.term.lock();
                term.has_listed |= term.number == number;
                drop(term);
                tracing::info!("this replica now leads");
                replica.took_lead.send_replace(());
            });
        }
        term.until = Some(until);
    }

    async fn release(&self) -> Result<bool, ClusterError> {
        let lease = self.cluster.get(&self.shared.leases(), &self.shared.name).await?;
        match lease.and_then(|lease| lease::released(lease, &self.me)) {
            Some(free) => {
                self.cluster.swap(&self.shared.leases(), &free).await.map(|written| written.is_some())
            }
            None => Ok(false),
        }
    }
}
