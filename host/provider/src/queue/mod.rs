//! The leader's loop that releases gated pods. Quota says whose turn it is, and this carries that out.

mod judge;
mod release;

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};

use crate::{Name, ProviderError, WorkerId, workers::Workers};

/// How often the loop looks at the lead and at paused queues. A queue pauses for as long.
const TICK: Duration = Duration::from_millis(250);

pub(crate) struct Releaser {
    workers: Workers,
    /// When each top-level tenant's queue last had to pause.
    paused: Mutex<HashMap<Name, Instant>>,
    /// For each top-level tenant, what closes once its latest batch has been judged.
    judged: Mutex<HashMap<Name, oneshot::Receiver<()>>>,
}

/// Whether a pod should keep its place after this, so that its whole queue waits for it.
fn is_passing(error: &ProviderError) -> bool {
    error.is_retryable() || *error == ProviderError::ShutDown
}

impl Releaser {
    pub fn start(workers: Workers) {
        let tasks = workers.tracker.runtime.tasks.clone();
        tasks.spawn(Arc::new(Self { workers, paused: Mutex::default(), judged: Mutex::default() }).run());
    }

    async fn run(self: Arc<Self>) {
        let (tracker, mut has_led) = (&self.workers.tracker, false);
        loop {
            let _ = timeout(TICK, tracker.quota.pods_ready.notified()).await;
            let leads = self.is_active();
            if leads {
                let paused = {
                    let mut paused = self.paused.lock();
                    paused.retain(|_, since| since.elapsed() < TICK);
                    paused.clone()
                };
                let batches = tracker.quota.take_ready(|top| paused.contains_key(top));
                batches.into_iter().for_each(|(top, ids)| self.start_batch(top, ids));
            } else if has_led {
                // Deferrals are now another process's to end.
                tracker.wake(|facts| facts.queued().is_some());
            }
            has_led = leads;
        }
    }

    /// Stops a queue for a moment, so that its jobs are tried again in their order.
    fn pause(&self, top: &Name, why: &ProviderError) {
        tracing::debug!("the queue of tenant {top} pauses: {why}");
        self.paused.lock().insert(top.clone(), Instant::now());
    }

    fn is_active(&self) -> bool {
        let tracker = &self.workers.tracker;
        tracker.leadership.leads() && !tracker.runtime.tasks.stop.is_cancelled()
    }

    /// Pods are judged one after another, so that a plugin that counts workers sees each before the next. Their writes overlap.
    fn start_batch(self: &Arc<Self>, top: Name, ids: Vec<WorkerId>) {
        let (own, (judging, judged)) = (self.clone(), oneshot::channel());
        let earlier = self.judged.lock().insert(top.clone(), judged);
        // A write that is under way has to end before its reservation does.
        self.workers.tracker.runtime.tasks.spawn_to_end(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            let turns = own.judge_all(&top, ids).await;
            drop(judging);
            join_all(turns.into_iter().map(|turn| own.carry_out(&top, turn))).await;
        });
    }
}
