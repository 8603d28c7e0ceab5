//! A worker's logs: from its node while the pod exists, then the last lines that were kept.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use hodei_k8s_cluster::{Cluster, LogQuery};
use hodei_k8s_core::{
    object::items,
    status::PodFacts,
    text::{quoted, suggest},
};
use jiff::Timestamp;

use super::{Tracker, events::RETRY_FOR, pods};
use crate::{
    LogEntry, LogOptions, ProviderError, WorkerId, WorkerState, WorkerStatus,
    workers::{TenantScope, table::Record},
};

/// The most text that is gathered into one list of entries.
const MAX_GATHERED: usize = 16 << 20;
/// How many of a failed worker's last lines are kept, and the longest of them.
const LAST_LINES: u32 = 20;
const LAST_LINE: usize = 1024;
/// How long reading them may hold up its status, and how often that is tried.
const LAST_LINES_TIME: Duration = Duration::from_secs(3);
const LAST_LINES_TRIES: u8 = 4;

type Entries = BoxStream<'static, Result<LogEntry, ProviderError>>;

impl Tracker {
    pub async fn logs(
        self: &Arc<Self>,
        id: WorkerId,
        scope: Option<&TenantScope>,
        options: LogOptions,
    ) -> Result<Entries, ProviderError> {
        self.while_podless(id, scope, &mut |_| true).await?;
        if let Some((facts, container)) = self.facts_in(id, scope).zip(options.container.as_deref())
            && container != facts.main_container()
        {
            self.check_container(&facts, container).await?;
        }
        let (tracker, scope) = (self.clone(), scope.cloned());
        let entries = stream::once(async move {
            let scope = scope.as_ref();
            let podless = tracker.while_podless(id, scope, &mut |_| !options.follow).await?;
            if podless.is_none() && options.follow && options.container.is_none() {
                // Cheaper than the reader's own polling. The pod tells sooner than a status that plugins refine.
                let has_started = |status: &WorkerStatus| status.state != WorkerState::Creating;
                if tracker.facts(id).is_some_and(|facts| !facts.has_started()) {
                    let _ = tracker.next_status(id, has_started).await;
                }
            }
            Ok::<_, ProviderError>(match tracker.facts_in(id, scope) {
                Some(facts) => tracker.entries(id, &facts, options).await,
                None => stream::empty().boxed(),
            })
        });
        Ok(entries.try_flatten().take_until(self.runtime.tasks.stop.clone().cancelled_owned()).boxed())
    }

    /// From the node or, once that can't be asked, the lines that were kept.
    async fn entries(&self, id: WorkerId, facts: &PodFacts, options: LogOptions) -> Entries {
        let kept = self.table().get(id).and_then(|record| record.last_lines.clone()).unwrap_or_default();
        if facts.gone {
            let has_run = facts.failed_container().is_some() || facts.is_from_record();
            return kept_entries(facts, kept, &options, has_run.then_some("the log went with its pod"));
        } else if kept.is_empty() {
            return read_log(&self.cluster, facts, options).boxed();
        }
        let whole = LogOptions { follow: false, ..options.clone() };
        let mut entries = read_log(&self.cluster.retrying_for(RETRY_FOR), facts, whole).boxed();
        match entries.next().await {
            Some(Ok(first)) if !first.gap => stream::iter([Ok(first)]).chain(entries).boxed(),
            None => stream::empty().boxed(),
            Some(_) => kept_entries(facts, kept, &options, Some("its node no longer gives the log")),
        }
    }

    pub async fn gathered_logs(
        self: &Arc<Self>,
        id: WorkerId,
        tail: Option<u32>,
    ) -> Result<Vec<LogEntry>, ProviderError> {
        let mut stream = self.logs(id, None, LogOptions { tail, ..LogOptions::default() }).await?;
        let size = |entry: &LogEntry| entry.message.len() + entry.source.len() + size_of::<LogEntry>();
        let (mut entries, mut bytes, mut is_cut) = (VecDeque::new(), 0, false);
        while let Some(entry) = stream.try_next().await? {
            bytes += size(&entry);
            entries.push_back(entry);
            while bytes > MAX_GATHERED {
                bytes -= entries.pop_front().as_ref().map_or(bytes, size);
                is_cut = true;
            }
        }
        if let Some(first) = entries.front().filter(|_| is_cut) {
            entries.push_front(LogEntry::gap(
                first.timestamp,
                "earlier lines are left out, since the log is over 16 MiB: read it as a stream",
            ));
        }
        Ok(entries.into())
    }

    /// The start of each of the last `count` lines of the container that tells why the worker failed.
    pub async fn last_lines(&self, facts: &PodFacts, count: u32) -> Result<Vec<LogEntry>, ProviderError> {
        let Some(container) = facts.failed_container().filter(|_| !facts.gone) else {
            return Ok(Vec::new());
        };
        let options =
            LogOptions { container: Some(container.to_owned()), tail: Some(count), ..LogOptions::default() };
        let (mut lines, mut goes_on) = (Vec::new(), false);
        let read = read_log(&self.cluster, facts, options).try_for_each(|mut entry| {
            if !std::mem::replace(&mut goes_on, entry.partial) && !entry.gap {
                entry.message = entry.message[..entry.message.floor_char_boundary(LAST_LINE)].to_owned();
                lines.push(LogEntry { partial: false, ..entry });
            }
            std::future::ready(Ok(()))
        });
        let result = tokio::time::timeout(LAST_LINES_TIME, read).await;
        let slow = || ProviderError::Overloaded("the worker's node is slow to give its log".into());
        result.unwrap_or_else(|_| if lines.is_empty() { Err(slow()) } else { Ok(()) }).map(|()| lines)
    }

    /// Keeps the worker's last lines, while its node has them. Returns when to try again.
    pub(in crate::workers) async fn keep_last_lines(
        &self,
        id: WorkerId,
        facts: &PodFacts,
    ) -> Option<Timestamp> {
        let is_due = |record: &&Record| record.last_lines.is_none() && record.log_reads < LAST_LINES_TRIES;
        let tries = self
            .table()
            .get(id)
            .filter(|_| !facts.gone)
            .filter(is_due)
            .map(|it| (it.log_reads, it.status.state.outcome().is_some()));
        // Only the first try holds its status up.
        let (tries, _) = tries.filter(|(tries, has_ended)| {
            *tries == 0 || (*has_ended && facts.has_ended_itself() && !facts.is_deleted())
        })?;
        let lines = self.last_lines(facts, LAST_LINES).await.ok();
        let mut table = self.table.lock();
        let record = table.get_mut(id)?;
        (record.last_lines, record.log_reads) = (lines, tries + 1);
        Timestamp::now().checked_add(LAST_LINES_TIME).ok().filter(|_| record.last_lines.is_none())
    }

    async fn check_container(&self, facts: &PodFacts, wanted: &str) -> Result<(), ProviderError> {
        let Some(pod) = self.cluster.get(&pods(&facts.namespace), &facts.name()).await? else {
            return Ok(());
        };
        let containers = items(&pod["spec"]["initContainers"]).chain(items(&pod["spec"]["containers"]));
        let mut known = containers.filter_map(|container| container["name"].as_str());
        let hint = suggest(wanted, known.clone());
        let unknown =
            || ProviderError::InvalidRequest(format!("the pod has no container {}; {hint}", quoted(wanted)));
        known.any(|name| name == wanted).then_some(()).ok_or_else(unknown)
    }
}

fn read_log(
    cluster: &Cluster,
    facts: &PodFacts,
    options: LogOptions,
) -> impl Stream<Item = Result<LogEntry, ProviderError>> + use<> {
    let LogOptions { container, tail, since, follow } = options;
    let container = container.unwrap_or_else(|| facts.main_container().to_owned());
    let (namespace, pod, uid) = (facts.namespace.clone(), facts.name(), facts.uid.clone());
    let lines =
        cluster.logs(LogQuery { namespace, pod, uid, container: container.clone(), tail, since, follow });
    lines.map(move |line| Ok(LogEntry::new(line?, &container)))
}

/// The wanted ones of the lines that were `kept`. If there were more, a gap comes first that says `why`.
fn kept_entries(
    facts: &PodFacts,
    mut kept: Vec<LogEntry>,
    options: &LogOptions,
    why: Option<&str>,
) -> Entries {
    let container = options.container.as_deref().unwrap_or(facts.main_container());
    kept.retain(|line| line.source == container);
    let (count, first) = (kept.len(), kept.first().map_or_else(Timestamp::now, |line| line.timestamp));
    kept.retain(|line| options.since.is_none_or(|since| line.timestamp >= since));
    let is_all = (1..LAST_LINES as usize).contains(&count)
        || kept.len() < count
        || options.tail.is_some_and(|tail| tail as usize <= count);
    let gap =
        why.filter(|_| !is_all).map(|why| LogEntry::gap(first, &format!("lines are missing, since {why}")));
    let skipped = options.tail.map_or(0, |tail| kept.len().saturating_sub(tail as usize));
    stream::iter(gap.into_iter().chain(kept.into_iter().skip(skipped)).map(Ok)).boxed()
}
