//! What is known of one worker.

use std::sync::Arc;

use hodei_k8s_core::{
    config::ResolvedTimeouts,
    rollout::JobProgress,
    status::{NodeHealth, Observation, PodEvent, PodFacts, classify},
};
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::{Notify, watch};

use crate::{
    LogEntry, Outcome, Reason, Requested, Worker, WorkerId, WorkerState, WorkerStatus, api::Filtered,
};

/// About what a record takes besides its texts.
pub(super) const OVERHEAD: usize = 2048;

/// The most Events that `map-state` plugins and explanations may attach to one pod.
const MAX_EMITTED: usize = 16;

pub(crate) struct Record {
    pub id: WorkerId,
    pub facts: Arc<PodFacts>,
    pub events: Vec<PodEvent>,
    /// A stand-in, never final, until the first status is published.
    pub status: WorkerStatus,
    /// The pod as JSON, without secrets. It is kept only for `map-state` plugins.
    pub whole: Option<Arc<str>>,
    /// `None` until they have been asked for.
    pub last_lines: Option<Vec<LogEntry>>,
    /// Tells the worker's task that there is news.
    pub wake: Arc<Notify>,
    /// It exists only while somebody waits, since it takes half a kilobyte.
    followers: Option<watch::Sender<Option<WorkerStatus>>>,
    /// How often its last lines have been asked for.
    pub log_reads: u8,
    /// What rollouts have been told of it.
    pub job: JobProgress,
    pub ended_at: Option<Timestamp>,
    /// While its pod is in the queue and deferred: when the leader is to ask again.
    pub deferred_until: Option<Timestamp>,
    /// Why this process couldn't lift its gate. Its pod may not be able to say so.
    pub release_failure: Option<Box<str>>,
    /// The reasons and messages of the last Events that `map-state` plugins asked for.
    pub emitted: Vec<(String, String)>,
    pub flags: Flags,
}

/// What this process has done for a worker, or has found out.
#[derive(Default)]
pub(crate) struct Flags {
    /// This process created, destroyed or waits for it.
    pub is_adopted: bool,
    /// Its Secret and ConfigMaps are known to exist.
    pub is_complete: bool,
    /// Its Events have been read since it exited.
    pub has_all_events: bool,
    /// It was there when this process began, so what it had done by then has been counted.
    pub is_inherited: bool,
    /// The record of its ending exists, or never will.
    pub is_recorded: bool,
    /// Its plugins have let it go, and its gate is about to be lifted.
    pub is_leaving_queue: bool,
    /// Its deferral has ended, and its plugins haven't been asked since.
    pub was_deferred: bool,
    /// That record has been looked for since its pod went.
    pub has_sought_record: bool,
    /// How many new pods have been told to follow it as their earlier attempt.
    pub offers: u8,
    is_published: bool,
    is_retired: bool,
}

fn text(whole: Option<Value>) -> Option<Arc<str>> {
    whole.map(|pod| pod.to_string().into())
}

impl Record {
    pub(super) fn new(id: WorkerId, mut facts: PodFacts, whole: Option<Value>) -> Self {
        // The stand-in is what a create's caller is told, and by then that gate is lifted.
        let has_create_gate = std::mem::take(&mut facts.marks.has_create_gate);
        let timeouts = &ResolvedTimeouts::default();
        let seen = Observation {
            pod: &facts,
            events: &[],
            node: NodeHealth::Unknown,
            departure: None,
            timeouts,
            now: None,
        };
        let mut status = classify(seen).status;
        facts.marks.has_create_gate = has_create_gate;
        if status.state.outcome().is_some() {
            status.state = WorkerState::Terminating;
        }
        let (events, last_lines, wake, followers, flags, log_reads, job, ended_at, emitted) =
            Default::default();
        Self {
            id,
            release_failure: None,
            deferred_until: facts.queued().and_then(|mark| mark.until),
            facts: facts.into(),
            status,
            whole: text(whole),
            events,
            last_lines,
            wake,
            followers,
            flags,
            log_reads,
            job,
            ended_at,
            emitted,
        }
    }

    /// Takes in the same pod's `facts`, unless they are old.
    pub(super) fn update(&mut self, mut facts: PodFacts, whole: Option<Value>) {
        let is_news = facts.is_newer_than(&self.facts) || (facts.gone && !self.facts.is_newer_than(&facts));
        if is_news {
            facts.follow(&self.facts);
            facts.gone |= self.facts.gone;
            (self.facts, self.whole) = (facts.into(), text(whole));
        } else if facts.gone {
            Arc::make_mut(&mut self.facts).gone = true;
        } else {
            return;
        }
        self.wake.notify_one();
    }

    /// Takes in the record of its ending. An outcome that it has already stays, unless this only confirms it.
    pub(super) fn take_ending(&mut self, outcome: Option<Outcome>, at: Timestamp) {
        let confirms = |known: &Outcome| {
            outcome.as_ref().is_some_and(|it| {
                it.confirmed_stopped && !known.confirmed_stopped && it.reason == known.reason
            })
        };
        if self.facts.outcome.as_ref().is_none_or(confirms) {
            Arc::make_mut(&mut self.facts).outcome = outcome;
            self.wake.notify_one();
        }
        self.flags.is_recorded = true;
        self.ended_at.get_or_insert(at);
    }

    /// Takes in the pod of a worker that was known only from its record. It needs a new task.
    pub(super) fn revive(&mut self, mut facts: PodFacts, whole: Option<Value>) {
        facts.follow(&self.facts);
        (self.facts, self.whole, self.flags.is_retired) = (facts.into(), text(whole), false);
        std::mem::take(&mut self.wake).notify_one();
    }

    /// How it ended, if that is settled, even if it has yet to be published.
    pub fn outcome(&self) -> Option<Outcome> {
        self.status.state.outcome().or(self.facts.outcome.as_ref()).cloned()
    }

    /// Whether its pod is in the queue, and only quota holds it there.
    ///
    /// Our gate is lifted last, so that no pod has quota while another gate holds it.
    pub fn waits_for_quota(&self) -> bool {
        let facts = &self.facts;
        facts.queued().is_some()
            && facts.outcome.is_none()
            && !facts.marks.has_create_gate
            && facts.marks.other_gates.is_empty()
            && self.deferred_until.is_none()
    }

    /// Whether such an Event is new, and not one too many.
    pub fn has_yet_to_say(&self, reason: &str, message: &str) -> bool {
        self.emitted.len() < MAX_EMITTED
            && !self.emitted.iter().any(|said| said.0 == reason && said.1 == message)
    }

    pub fn is_published(&self) -> bool {
        self.flags.is_published
    }

    /// Its status as it changes, which is `None` until the first is published.
    pub fn follow(&mut self) -> watch::Receiver<Option<WorkerStatus>> {
        let current = self.flags.is_published.then(|| self.status.clone());
        self.followers.get_or_insert_with(|| watch::Sender::new(current)).subscribe()
    }

    pub fn drop_unused_channel(&mut self) {
        self.followers.take_if(|followers| followers.is_closed());
    }

    /// Whether `status` is news.
    pub(super) fn publish(&mut self, status: WorkerStatus) -> bool {
        let is_news = !self.is_published() || self.status != status;
        if is_news {
            self.drop_unused_channel();
            self.followers.iter().for_each(|followers| _ = followers.send_replace(Some(status.clone())));
            (self.status, self.flags.is_published) = (status, true);
        }
        is_news
    }

    /// Drops what only a live worker needs, and returns about how many bytes are left. `None` the second time.
    pub(super) fn retire(&mut self) -> Option<usize> {
        (self.events, self.whole, self.emitted) = Default::default();
        let lines = self.last_lines.iter().flatten().map(|line| line.message.len() + size_of::<LogEntry>());
        let labels = self.facts.labels.iter().map(|(key, value)| key.len() + value.len() + 64);
        let result = self.status.state.outcome().and_then(|it| it.result.as_ref()).map_or(0, String::len);
        let bytes =
            OVERHEAD + 6 * self.status.message.len() + 4 * result + lines.chain(labels).sum::<usize>();
        (!std::mem::replace(&mut self.flags.is_retired, true)).then_some(bytes)
    }

    /// When its process stopped or, if that wasn't seen and can't be any more, when it ended.
    pub fn finished(&self) -> Option<Timestamp> {
        let facts = &self.facts;
        // These are final with no word from the node only if that is lost, and its pod may then stay for days.
        let is_given_up = |outcome: &Outcome| matches!(outcome.reason, Reason::NodeLost | Reason::Destroyed);
        let is_over =
            facts.gone || facts.has_ended_itself() || self.status.state.outcome().is_some_and(is_given_up);
        facts.stopped_at().or(self.ended_at.filter(|_| is_over))
    }

    pub fn filtered(&self) -> Filtered<'_> {
        let PodFacts { tenant, marks, node, plugins, labels, .. } = &*self.facts;
        let pod = marks.foreign.as_ref().map(|mark| mark.pod.as_str());
        Filtered { id: self.id, tenant, pool: &marks.pool, status: &self.status, node, plugins, labels, pod }
    }

    pub fn worker(&self) -> Worker {
        let facts = &*self.facts;
        Worker {
            id: self.id,
            tenant: facts.tenant.clone(),
            pool: facts.marks.pool.clone(),
            claim: facts.marks.claim.as_ref().and_then(|claim| claim.id.parse().ok()),
            status: self.status.clone(),
            drain_deadline: facts.marks.drain.as_ref().and_then(|drain| drain.deadline),
            namespace: facts.namespace.clone(),
            pod: facts.name(),
            admitted: facts.is_foreign(),
            owner: facts.marks.foreign.as_ref().and_then(|mark| Some(mark.owner.as_ref()?.label())),
            has_pod: !facts.gone,
            node: facts.node.clone(),
            created: facts.created,
            started: facts.process_started,
            finished: self.finished(),
            resources: Requested::of(facts.usage),
            attempt: facts.attempt,
            labels: facts.labels.clone(),
            plugins: facts.plugins.clone(),
            last_lines: self.last_lines.clone().unwrap_or_default(),
        }
    }
}
