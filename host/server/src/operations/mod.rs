//! What callers can do.

mod exec;
mod overview;
mod pools;
mod reads;
mod writes;

use std::time::Duration;

use axum::http::Method;
use hodei_k8s::{Name, ProviderError};
use hodei_k8s_core::value::duration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    api::{Call, Json, Operation, Reply},
    problem::Problem,
};

/// A list.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}List")]
pub(crate) struct List<T> {
    items: Vec<T>,
}

/// What a caller still knows, after a crash.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Kept{T}s")]
pub(crate) struct Kept<T> {
    /// The ids that stay.
    keep: Vec<T>,
    /// What was made at or after this time stays too, as in RFC 3339.
    #[schemars(with = "Option<String>")]
    since: Option<jiff::Timestamp>,
}

impl<T: Ord> Kept<T> {
    /// Whether the thing with this id, made at this time, stays.
    fn into_test(self) -> impl Fn(&T, jiff::Timestamp) -> bool {
        let ids = std::collections::BTreeSet::from_iter(self.keep);
        // A pod's time is in whole seconds.
        move |id, made| {
            ids.contains(id) || self.since.is_some_and(|since| made.as_second() >= since.as_second())
        }
    }
}

/// An empty list must not hide a misspelt tenant. One that has gone may still have workers.
fn listing<T>(call: &Call, items: Vec<T>) -> Reply<Json<List<T>>> {
    if items.is_empty() && call.tenant.usage().is_none() {
        return Err(ProviderError::UnknownTenant(String::new()).into());
    }
    Ok(Json(List { items }))
}

fn parse_duration(field: &str, text: Option<&str>) -> Reply<Duration> {
    let parsed = text.map(duration::parse).transpose();
    Ok(parsed.map_err(|why| Problem::malformed(format!("{field}: {why}")))?.unwrap_or_default())
}

fn other_tenant(named: &Name) -> ProviderError {
    ProviderError::InvalidRequest(format!("tenant: the body says {named}, and the path another: remove it"))
}

#[rustfmt::skip]
pub(crate) fn all() -> Vec<Operation> {
    let (get, post, put, delete) = (|p| (Method::GET, p), |p| (Method::POST, p), |p| (Method::PUT, p), |p| (Method::DELETE, p));
    vec![
        Operation::new("createWorker", post("/workers"), ("create", "workers"), "Creates a worker. Give it an id, so that the request can be repeated.", writes::create),
        Operation::new("renderWorker", post("/render"), ("create", "workers"), "The pod that a create would write.", writes::render),
        Operation::new("assessWorker", post("/assess"), ("create", "workers"), "Whether a request can be met, and how long its start would take.", writes::assess),
        Operation::new("destroyWorker", delete("/workers/{id}"), ("delete", "workers"), "Begins to remove a worker. If it has no pod, no create of that id goes ahead.", writes::destroy),
        Operation::new("removeDisownedWorkers", post("/remove-disowned"), ("delete", "workers"), "Destroys every worker but those named and those of pools.", writes::remove_disowned),
        Operation::new("markBusy", post("/workers/{id}/busy"), ("update", "workers"), "Records that a worker has a job.", writes::mark_busy),
        Operation::new("markIdle", post("/workers/{id}/idle"), ("update", "workers"), "Records that a worker has no job. A pool's worker is then warm.", writes::mark_idle),
        Operation::new("interruptWorker", post("/workers/{id}/interruption"), ("update", "workers"), "Reports that a worker's node will soon be gone.", writes::interrupt),
        Operation::new("protectWorker", put("/workers/{id}/protection"), ("update", "workers"), "Sets whether a worker is spared voluntary disruption.", writes::protect),
        Operation::new("replaceToken", put("/workers/{id}/token"), ("update", "workers"), "Replaces the token of a worker that hasn't started.", writes::replace_token),
        Operation::new("listWorkers", get("/workers"), ("list", "workers"), "The known workers, oldest first.", reads::list),
        Operation::new("getWorker", get("/workers/{id}"), ("get", "workers"), "A worker, now or once it has reached a state.", reads::get),
        Operation::new("getHistory", get("/workers/{id}/history"), ("get", "workers"), "A worker with its explanation, its timeline and its earlier attempts.", reads::history),
        Operation::new("preview", post("/preview"), ("create", "workers"), "What plugins would make of a request, a Pod or a Job, given as text.", writes::preview),
        Operation::overview("getOverview", "/v1/overview", "Tenants with their use of quota, the queue, pools, and what is failing.", overview::summary),
        Operation::overview("searchWorkers", "/v1/workers", "A page of the workers that match, newest first.", overview::workers),
        Operation::overview("listPlugins", "/v1/plugins", "Plugins with their revisions and calls, and what enforcing would have done.", overview::plugins),
        Operation::new("listQueue", get("/queue"), ("list", "workers"), "The jobs that wait to start, in order, and why each waits.", reads::queue),
        Operation::new("listAuditFindings", get("/audit"), ("list", "workers"),
            "What enforcing would have done to the pods that have been reviewed under `audit`.", reads::audit),
        Operation::new("watchWorkers", get("/changes"), ("watch", "workers"), "Every known worker, then each change of status.", reads::changes),
        Operation::new("getLogs", get("/workers/{id}/logs"), ("get", "logs"), "A worker's log.", reads::logs),
        Operation::new("exec", post("/workers/{id}/exec"), ("create", "exec"), "Runs a command in a worker, and streams its output and exit code.", exec::exec),
        Operation::new("listPools", get("/pools"), ("list", "pools"), "How each pool is doing.", pools::list),
        Operation::new("getPlan", get("/plan"), ("list", "pools"), "The workers that are due to be disrupted, and what holds them back.", pools::plan),
        Operation::new("claimWorker", post("/pools/{pool}/claims"), ("create", "claims"), "Hands out a warm worker, or creates one.", pools::claim),
        Operation::new("listClaims", get("/pools/{pool}/claims"), ("list", "claims"), "The claims whose workers haven't ended, oldest first.", pools::claims),
        Operation::new("removeDisownedClaims", post("/pools/{pool}/remove-disowned"), ("delete", "claims"), "Releases every claim but those named.", pools::remove_disowned),
        Operation::new("releaseClaim", delete("/pools/{pool}/claims/{claim}"), ("delete", "claims"), "Ends a claim. One that is over is no error.", pools::release),
    ]
}

/// The OpenAPI document of the service.
pub fn openapi() -> serde_json::Value {
    crate::api::openapi(all())
}
