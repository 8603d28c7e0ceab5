use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use hodei_k8s::{
    AuditFinding, LogEntry, LogOptions, Name, QueuedWorker, Reason, Worker, WorkerFilter, WorkerHistory,
    WorkerState, config::Selector,
};
use hodei_k8s_core::text::{quoted, suggest};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{List, listing, parse_duration};
use crate::{
    api::{Call, Json, Lines, NoQuery, Reply},
    problem::Problem,
};

const LONGEST_WAIT: Duration = Duration::from_hours(1);

pub(super) fn parse_selector(text: Option<&str>) -> Reply<Selector> {
    text.unwrap_or_default().parse().map_err(|why| Problem::malformed(format!("labelSelector: {why}")))
}

pub(super) fn check_state(name: Option<&str>) -> Reply<()> {
    let known = WorkerState::NAMES.iter().copied();
    match name.filter(|name| !known.clone().any(|known| known.eq_ignore_ascii_case(name))) {
        Some(name) => {
            Err(Problem::malformed(format!("{} isn't a state; {}", quoted(name), suggest(name, known))))
        }
        None => Ok(()),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Filter {
    /// As in Kubernetes, such as `team=ml,tier!=test`.
    label_selector: Option<String>,
    pool: Option<Name>,
    state: Option<String>,
    reason: Option<Reason>,
    node: Option<String>,
    /// A plugin, a revision, or `plugin@revision`.
    plugin: Option<String>,
}

pub(super) async fn list(call: Call, query: Filter, (): ()) -> Reply<Json<List<Worker>>> {
    check_state(query.state.as_deref())?;
    let mut filter = WorkerFilter::default();
    (filter.pool, filter.state) = (query.pool, query.state);
    (filter.reason, filter.node, filter.plugin) = (query.reason, query.node, query.plugin);
    filter.labels = parse_selector(query.label_selector.as_deref())?;
    let mut workers = call.tenant.list(&filter).await;
    call.redact(&mut workers).await?;
    listing(&call, workers)
}

pub(super) async fn history(call: Call, _: NoQuery, (): ()) -> Reply<Json<WorkerHistory>> {
    let mut history = call.tenant.history(call.id()?).await?;
    call.redact(std::slice::from_mut(&mut history.worker)).await?;
    call.redact(&mut history.earlier_attempts).await?;
    Ok(Json(history))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Awaited {
    /// Answer once the worker is in this state, or a later one.
    until: Option<String>,
    /// Answer once the worker has ended, and is confirmed to have stopped.
    #[serde(default)]
    stopped: bool,
    /// Answer after this long all the same. The default is `30s`, and the most `1h`.
    wait: Option<String>,
}

pub(super) async fn get(call: Call, query: Awaited, (): ()) -> Reply<Json<Worker>> {
    let wait = parse_duration("wait", Some(query.wait.as_deref().unwrap_or("30s")))?;
    check_state(query.until.as_deref())?;
    let id = call.id()?;
    let worker = call.worker(id).await?;
    if query.until.is_none() && !query.stopped {
        return Ok(Json(worker));
    }
    let wanted = query.until.filter(|_| !query.stopped);
    let reached =
        call.tenant.wait_until(id, |now| wanted.as_ref().is_some_and(|name| now.state.has_reached(name)));
    call.closing.run_until_cancelled(tokio::time::timeout(wait.min(LONGEST_WAIT), reached)).await;
    Ok(Json(call.worker(id).await?))
}

pub(super) async fn queue(call: Call, _: NoQuery, (): ()) -> Reply<Json<List<QueuedWorker>>> {
    listing(&call, call.tenant.queue().await)
}

pub(super) async fn audit(call: Call, _: NoQuery, (): ()) -> Reply<Json<List<AuditFinding>>> {
    listing(&call, call.tenant.audit_findings().await?)
}

pub(super) async fn changes(call: Call, _: NoQuery, (): ()) -> Reply<Lines<Worker>> {
    let may_read_logs = call.may_read_logs().await?;
    let redact = move |mut worker: Worker| {
        worker.last_lines.retain(|_| may_read_logs);
        worker
    };
    Ok(Lines(call.tenant.changes().map_ok(redact).boxed()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Part {
    /// The container, if not the main one.
    container: Option<Name>,
    /// Only this many of the lines written so far.
    tail: Option<u32>,
    /// Only lines from this time on, as in RFC 3339.
    #[schemars(with = "Option<String>")]
    since: Option<Timestamp>,
    /// Wait for the container to start, and go on until it ends.
    #[serde(default)]
    follow: bool,
}

pub(super) async fn logs(call: Call, part: Part, (): ()) -> Reply<Lines<LogEntry>> {
    let mut options = LogOptions::default();
    options.container = part.container.map(|name| name.to_string());
    (options.tail, options.since, options.follow) = (part.tail, part.since, part.follow);
    Ok(Lines(call.tenant.logs(call.id()?, options).await?))
}
