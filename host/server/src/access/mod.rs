//! Who a caller is, what RBAC lets it do, and whether it is within its limits.

mod browsers;
mod review_cache;
mod rights;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, num::NonZeroU32, sync::Arc, time::Duration};

use axum::http::{HeaderMap, StatusCode, header};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use hodei_k8s::{KubernetesConfig, Name, ProviderError};
use hodei_k8s_cluster::{Cluster, Collection};
use hodei_k8s_core::{object::items, value::Digest};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::review_cache::ReviewCache;
use crate::{Options, problem::Problem};

const MAX_TOKEN: usize = 16 << 10;
const MAX_CALLERS: usize = 10_000;

/// Who has sent a request, as a TokenReview describes them. Without authentication that isn't known.
pub(crate) struct Caller(Option<Arc<Value>>);

impl Caller {
    pub fn name(&self) -> Option<&str> {
        self.0.as_ref()?["username"].as_str()
    }
}

fn forbidden(why: impl Into<String>) -> Problem {
    Problem::new(StatusCode::FORBIDDEN, "Forbidden", why)
}

struct Allowance {
    rate: DefaultDirectRateLimiter,
    open: Arc<Semaphore>,
}

pub(crate) struct Authorizer {
    /// `None` without authentication. It has its own rate limit, so that reviews and creates don't delay each other.
    cluster: Option<Cluster>,
    namespace: Name,
    audience: Option<String>,
    users: ReviewCache<Option<Arc<Value>>>,
    rights: ReviewCache<bool>,
    /// The questions to which a viewer last had a yes, out of those about every tenant.
    surveys: ReviewCache<Arc<Vec<Value>>>,
    /// Surveys take turns, so that they leave room for other reviews.
    surveying: Semaphore,
    is_exposed: bool,
    callers: Mutex<HashMap<String, Arc<Allowance>>>,
    max_rate: NonZeroU32,
    max_open: usize,
}

async fn review(
    cluster: &Cluster,
    group: &str,
    plural: &str,
    spec: Value,
    secrets: &[String],
) -> Result<Value, ProviderError> {
    let reviews = Collection::new(&format!("{group}.k8s.io/v1"), plural, None);
    let reply = cluster.create(&reviews, &json!({"spec": spec}), secrets).await;
    Ok(reply?.0["status"].take())
}

impl Authorizer {
    pub async fn new(provider: &KubernetesConfig, options: &Options) -> Result<Self, ProviderError> {
        let mut cluster = None;
        if !options.no_authentication {
            let client = hodei_k8s_cluster::connect(provider).await?;
            cluster = Some(
                Cluster::new(client, &provider.api, Arc::new(|_, _, _| ()))
                    .retrying_for(Duration::from_secs(2)),
            );
        }
        // Without these rights it would be ready, and refuse everybody.
        if let Some(cluster) = &cluster {
            let anyone = json!({"user": "nobody", "nonResourceAttributes": {"path": "/", "verb": "get"}});
            review(cluster, "authentication", "tokenreviews", json!({"token": "none"}), &[]).await?;
            review(cluster, "authorization", "subjectaccessreviews", anyone, &[]).await?;
        }
        Ok(Self {
            cluster,
            namespace: provider.control_namespace.clone(),
            audience: options.audience.clone(),
            users: ReviewCache::new(),
            rights: ReviewCache::new(),
            surveys: ReviewCache::new(),
            surveying: Semaphore::new(1),
            is_exposed: options.expose_unprotected_to_the_network,
            callers: Mutex::default(),
            max_rate: options.max_rate,
            max_open: options.max_open.get() as usize,
        })
    }

    /// Keeps one caller from taking more than half of the connections that fit.
    pub fn share_connections(&mut self, capacity: usize) {
        if self.cluster.is_some() && self.max_open > capacity / 2 {
            self.max_open = capacity / 2;
            tracing::warn!("the limit on open files lowers --max-open to {}", self.max_open);
        }
    }

    /// Finds out who calls. The request counts as open until the permit is dropped.
    ///
    /// Without authentication callers can't be told apart, so it counts for the `tenant` that it is about.
    pub async fn admit(
        &self,
        headers: &HeaderMap,
        tenant: Option<&Name>,
    ) -> Result<(Caller, OwnedSemaphorePermit), Problem> {
        let Some(cluster) = &self.cluster else {
            browsers::check(headers, self.is_exposed).map_err(forbidden)?;
            return Ok((Caller(None), self.count(tenant.map_or("", Name::as_str))?));
        };
        let caller = Caller(Some(self.identify(cluster, headers).await?));
        let permit = self.count(caller.name().unwrap_or_default())?;
        Ok((caller, permit))
    }

    async fn identify(&self, cluster: &Cluster, headers: &HeaderMap) -> Result<Arc<Value>, Problem> {
        let refuse = |why: &str| Problem::new(StatusCode::UNAUTHORIZED, "Unauthenticated", why);
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token =
            given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let token = token.filter(|token| (1..=MAX_TOKEN).contains(&token.len()));
        let token =
            token.ok_or_else(|| refuse("send a Kubernetes token, as `Authorization: Bearer TOKEN`"))?;
        let ask = async {
            let spec = json!({"token": token, "audiences": self.audience.as_slice()});
            let mut status =
                review(cluster, "authentication", "tokenreviews", spec, &[token.to_owned()]).await?;
            let is_for_us = self.audience.iter().all(|own| items(&status["audiences"]).any(|one| one == own));
            Ok((status["authenticated"] == true && is_for_us).then(|| Arc::new(status["user"].take())))
        };
        self.users.get(Digest::of(token), ask, Option::is_some).await?.ok_or_else(|| {
            let audience = self.audience.as_ref().map(|name| format!(" for the audience {name}"));
            refuse(&format!(
                "the cluster doesn't accept the token: get a new one{}",
                audience.unwrap_or_default()
            ))
        })
    }

    fn count(&self, caller: &str) -> Result<OwnedSemaphorePermit, Problem> {
        let mut callers = self.callers.lock();
        if callers.len() >= MAX_CALLERS {
            callers.retain(|_, allowance| allowance.open.available_permits() < self.max_open);
        }
        let quota =
            Quota::per_second(self.max_rate).allow_burst(self.max_rate.saturating_add(self.max_rate.get()));
        let new = || {
            Arc::new(Allowance {
                rate: RateLimiter::direct(quota),
                open: Semaphore::new(self.max_open).into(),
            })
        };
        let allowance = callers.entry(caller.to_owned()).or_insert_with(new);
        let (rate, open) = (self.max_rate, self.max_open);
        allowance.rate.check().map_err(|_| {
            Problem::overloaded(format!("over {rate} requests a second: slow down, or raise --max-rate"))
        })?;
        let permit = allowance.open.clone().try_acquire_owned();
        permit.map_err(|_| {
            Problem::overloaded(format!(
                "{open} requests and streams are open: close some, or raise --max-open"
            ))
        })
    }
}
