//! Watches the pods bound to one node, and tends each in a task of its own.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::lifecycle::{Lifecycle, Step};
use super::pods;

/// Short and constant, so that nodes are back at work as soon as a restarted API server is.
const RETRY_AFTER: Duration = Duration::from_millis(250);

const SECRET_POLL: Duration = Duration::from_millis(50);

/// Runs until dropped. `writes` bounds the requests in flight.
pub(super) async fn run(client: Client, node: String, writes: Arc<Semaphore>) {
    let config = watcher::Config::default().fields(&pods::bound_to(&node));
    let mut events = pin!(watcher(Api::<Pod>::all(client.clone()), config));
    // By UID. Dropping a sender ends that pod's task.
    let mut tended = HashMap::<_, watch::Sender<Pod>>::new();
    let mut relisted = HashSet::new();
    let mut tasks = JoinSet::new();

    while let Some(event) = events.next().await {
        if let Ok(Event::InitApply(pod)) = &event {
            relisted.insert(pod.uid());
        }
        match event {
            Ok(Event::Apply(pod) | Event::InitApply(pod)) => match tended.get(&pod.uid()) {
                Some(updates) => drop(updates.send_replace(pod)),
                None => {
                    let uid = pod.uid();
                    let (updates, latest) = watch::channel(pod);
                    tended.insert(uid, updates);
                    tasks.spawn(tend(client.clone(), latest, writes.clone()));
                }
            },
            Ok(Event::Delete(pod)) => drop(tended.remove(&pod.uid())),
            Ok(Event::Init) => relisted.clear(),
            Ok(Event::InitDone) => tended.retain(|uid, _| relisted.contains(uid)),
            Err(_) => sleep(RETRY_AFTER).await,
        }
        while tasks.try_join_next().is_some() {}
    }
}

async fn tend(client: Client, mut latest: watch::Receiver<Pod>, writes: Arc<Semaphore>) {
    let mut lifecycle = Lifecycle::default();
    loop {
        let permit = writes.acquire().await;
        let pod = latest.borrow_and_update().clone();
        let patience = match lifecycle.next_step(&pod, Timestamp::now()) {
            Step::Write(_) if pods::lacks_secret(&client, &pod).await => Some(SECRET_POLL),
            Step::Write(status) => retry_delay(&pod, pods::write_status(&client, &pod, &status).await),
            Step::Remove => retry_delay(&pod, pods::remove(&client, &pod).await),
            Step::Wait(patience) => patience,
        };
        drop(permit);
        if let Ok(Err(_gone)) = timeout(patience.unwrap_or(Duration::MAX), latest.changed()).await {
            return;
        }
    }
}

/// After a write that worked or was outdated, the watch brings news, so there is nothing to retry.
fn retry_delay(pod: &Pod, written: kube::Result<()>) -> Option<Duration> {
    let error = written.err().filter(|error| !pods::is_outdated(error))?;
    if matches!(error, kube::Error::Api(_)) {
        eprintln!("simulated node: writing pod {}: {error}", pod.name_any());
    }
    Some(RETRY_AFTER)
}
