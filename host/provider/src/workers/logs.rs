//! A worker's logs: from its node while the pod exists, then the last lines that were kept.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures::{Stream, StreamExt, TryStreamExt, stream, stream::BoxStream};
use hodei_k8s_cluster::LogQuery;
use hodei_k8s_core::{
    pod::{items, names},
    status::PodFacts,
    text::{quoted, suggest},
};

use super::{Fleet, pod_name, pods};
use crate::{LogEntry, LogOptions, ProviderError, WorkerId, WorkerState};

/// The most text that is gathered into one list of entries.
const MAX_GATHERED: usize = 16 << 20;
/// The longest line among a failed worker's last, and how long reading them may hold up its status.
const LAST_LINE: usize = 1024;
const LAST_LINES_TIME: Duration = Duration::from_secs(3);

type Entries = BoxStream<'static, Result<LogEntry, ProviderError>>;

impl Fleet {
    pub async fn logs(self: &Arc<Self>, id: WorkerId, options: LogOptions) -> Result<Entries, ProviderError> {
        let facts = self.find(id).await?;
        if let Some(container) = options.container.as_deref().filter(|name| *name != names::WORKER) {
            self.check_container(&facts, container).await?;
        }
        let fleet = self.clone();
        let entries = stream::once(async move {
            if options.follow && options.container.is_none() {
                // Cheaper than the reader's own polling.
                let _ = fleet.next_status(id, |status| status.state != WorkerState::Creating).await;
            }
            fleet.kept_lines(id, &options).unwrap_or_else(|| fleet.read_log(&facts, options).boxed())
        });
        Ok(entries.flatten().take_until(self.stop.clone().cancelled_owned()).boxed())
    }

    pub async fn gathered_logs(
        self: &Arc<Self>,
        id: WorkerId,
        tail: Option<u32>,
    ) -> Result<Vec<LogEntry>, ProviderError> {
        let mut stream = self.logs(id, LogOptions { tail, ..LogOptions::default() }).await?;
        let size = |entry: &LogEntry| entry.message.len() + entry.source.len() + size_of::<LogEntry>();
        let (mut entries, mut bytes) = (VecDeque::new(), 0);
        while let Some(entry) = stream.try_next().await? {
            bytes += size(&entry);
            entries.push_back(entry);
            while bytes > MAX_GATHERED {
                bytes -= entries.pop_front().as_ref().map_or(bytes, size);
            }
        }
        Ok(entries.into())
    }

    /// The start of each of the last `count` lines of the container that tells why the worker failed.
    pub async fn last_lines(&self, facts: &PodFacts, count: u32) -> Result<Vec<LogEntry>, ProviderError> {
        let Some(container) = facts.telling_container().filter(|_| !facts.gone) else {
            return Ok(Vec::new());
        };
        let options =
            LogOptions { container: Some(container.to_owned()), tail: Some(count), ..LogOptions::default() };
        let (mut lines, mut goes_on) = (Vec::new(), false);
        let read = self.read_log(facts, options).try_for_each(|mut entry| {
            if !std::mem::replace(&mut goes_on, entry.partial) {
                entry.message = entry.message[..entry.message.floor_char_boundary(LAST_LINE)].to_owned();
                lines.push(LogEntry { partial: false, ..entry });
            }
            std::future::ready(Ok(()))
        });
        tokio::time::timeout(LAST_LINES_TIME, read).await.unwrap_or(Ok(()))?;
        Ok(lines)
    }

    fn read_log(
        &self,
        facts: &PodFacts,
        options: LogOptions,
    ) -> impl Stream<Item = Result<LogEntry, ProviderError>> + use<> {
        let LogOptions { container, tail, since, follow } = options;
        let container = container.unwrap_or_else(|| names::WORKER.to_owned());
        let (namespace, pod, uid) = (facts.namespace.clone(), pod_name(facts), facts.uid.clone());
        let lines = self.cluster.logs(LogQuery {
            namespace,
            pod,
            uid,
            container: container.clone(),
            tail,
            since,
            follow,
        });
        lines.map(move |line| Ok(LogEntry::new(line?, &container)))
    }

    fn kept_lines(&self, id: WorkerId, options: &LogOptions) -> Option<Entries> {
        let mut lines =
            self.table.lock().get(id).filter(|r| r.facts.gone)?.last_lines.clone().unwrap_or_default();
        let container = options.container.as_deref().unwrap_or(names::WORKER);
        lines.retain(|line| {
            line.source == container && options.since.is_none_or(|since| line.timestamp >= since)
        });
        let skipped = options.tail.map_or(0, |tail| lines.len().saturating_sub(tail as usize));
        Some(stream::iter(lines.into_iter().skip(skipped).map(Ok)).boxed())
    }

    async fn check_container(&self, facts: &PodFacts, wanted: &str) -> Result<(), ProviderError> {
        let Some(pod) = self.cluster.get(&pods(&facts.namespace), &pod_name(facts)).await? else {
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
