//! The `cluster` interface. Every call passes [`State::gate`], which denies whatever isn't granted.

use std::{collections::BTreeMap, time::Instant};

use hodei_k8s_core::{
    object::{self, names},
    state::Reason,
    text::{self, quoted},
    value::{Digest, duration, label},
};
use wasmtime::Result;

use super::{Scope, State, hodei::provider::cluster};
use crate::{Effect, Hook, Query};

/// Kinds that no grant reaches through generic reads: they hold secrets, or tell of other tenants' workers.
const CLOSED_KINDS: [&str; 6] = ["secrets", "configmaps", "pods", "events", "endpoints", "endpointslices"];
const MAX_LOG_LINES: u32 = 200;
const MAX_SELECTOR: usize = 1024;

type Reply<T = String> = Result<T, String>;

/// The grant that `query` needs. It is checked here, since its parts go into a URL.
fn grant_for(query: &Query) -> Reply {
    let check_name = |name: &str| match name {
        _ if !label::is_object_name(name) => Err(format!("{} isn't an object's name", quoted(name))),
        _ if name.starts_with(names::PREFIX) => {
            Err(format!("{} belongs to a worker, and can't be read", quoted(name)))
        }
        _ => Ok(()),
    };
    Ok(match query {
        Query::Nodes => "nodes".into(),
        Query::Workers => "workers".into(),
        Query::Namespace => "namespace".into(),
        Query::Quota => "quota".into(),
        Query::Events => "events".into(),
        Query::LogTail(_) => "logs".into(),
        Query::ConfigMap(name) => check_name(name).map(|()| format!("configMaps/{name}"))?,
        Query::Objects { api_version, plural, name, selector } => {
            let (group, version) = api_version.split_once('/').unwrap_or(("core", api_version));
            if !(label::is_object_name(group) && label::is_dns_label(version) && label::is_dns_label(plural))
            {
                return Err(
                    "name a kind by its API version and plural, such as apps/v1 and deployments".into()
                );
            }
            if CLOSED_KINDS.contains(&plural.as_str()) {
                return Err(format!("no grant lets a plugin read {plural} this way"));
            }
            if selector.len() > MAX_SELECTOR {
                return Err(format!("a selector is at most {MAX_SELECTOR} bytes"));
            }
            name.as_deref().map(check_name).transpose()?;
            format!("objects/{api_version}/{plural}")
        }
    })
}

impl State {
    /// The call's scope, if the plugin holds `grant`.
    fn gate(&mut self, grant: &str) -> Reply<&mut Scope> {
        let scope = self.scope().map_err(|why| why.to_string())?;
        if scope.call.writer.grants.may_call(grant) {
            return Ok(scope);
        }
        Err(format!("this call needs the grant `cluster: [{grant}]`"))
    }

    /// Counts a call that reaches the API server against this call's and this tenant's limits.
    fn spend(&mut self) -> Reply<()> {
        let runtime = self.runtime.clone();
        self.cluster_calls += 1;
        if self.cluster_calls > runtime.limits.cluster_calls {
            return Err(format!(
                "this call exceeds the limit `sandbox.clusterCalls` ({})",
                runtime.limits.cluster_calls
            ));
        }
        let context =
            self.scope.as_ref().map(|scope| &scope.call.context).filter(|context| context.cluster.is_live());
        let Some(top) = context.and_then(|context| context.tenant_path.first()) else { return Ok(()) };
        runtime.cluster_rate.check_key(top).map_err(|_| {
            format!(
                "the tenant exceeds the limit `sandbox.clusterRate` ({} a second)",
                runtime.limits.cluster_rate
            )
        })
    }

    async fn answer(&mut self, query: Query) -> Reply {
        let view = self.gate(&grant_for(&query)?)?.call.context.cluster.clone();
        if let Some(answer) = view.cached(&query) {
            return answer.map(|json| json.to_string());
        }
        self.spend()?;
        let time_limit = self.runtime.limits.cluster_timeout;
        let deadline = self.deadline.min(Instant::now() + time_limit);
        let fetching = self
            .runtime
            .tokio
            .spawn(async move { tokio::time::timeout_at(deadline.into(), view.fetch(query)).await });
        match fetching.await {
            Ok(Ok(answer)) => answer.map(|json| json.to_string()),
            _ => Err(format!(
                "the cluster didn't answer within `sandbox.clusterTimeout` ({})",
                duration::print(time_limit)
            )),
        }
    }

    /// Answers `query`. Time spent waiting counts against the call.
    async fn ask(&mut self, query: Query) -> Result<Reply> {
        let answer = self.answer(query).await;
        self.check_time()?;
        Ok(answer)
    }

    fn add_event(&mut self, reason: &str, message: &str) -> Reply<()> {
        let reason = reason.parse::<Reason>().map_err(|why| why.to_string())?.to_string();
        let message = text::message(&format!(
            "plugin {}: {}",
            self.gate("createEvent")?.call.writer.id,
            text::message(message)
        ));
        self.spend()?;
        self.gate("createEvent")?.effects.push(Effect::Event { reason, message });
        Ok(())
    }

    fn add_config_map(&mut self, key: &str, data: BTreeMap<String, String>) -> Reply {
        let limit = self.runtime.limits.config_map_size;
        let scope = self.gate("createConfigMap")?;
        let hash = Digest::of(format!("{}\0{key}", scope.call.writer.id)).short();
        let name = format!("{}-{hash}", names::pod(scope.call.context.worker));
        let is_key = |key: &String| {
            (1..=253).contains(&key.len())
                && key != "."
                && !key.starts_with("..")
                && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if scope.hook != Hook::Customize {
            return Err("only `customize` may ask for a ConfigMap".into());
        } else if object::is_admitted(scope.editor.draft().pod()) {
            return Err(
                "no ConfigMap can be made for another tool's pod, since that pod may yet be refused".into()
            );
        } else if scope
            .effects
            .iter()
            .any(|effect| matches!(effect, Effect::ConfigMap { name: taken, .. } if *taken == name))
        {
            return Err(format!("a ConfigMap with the key {} has been asked for already", quoted(key)));
        } else if !data.keys().all(is_key) {
            return Err("a ConfigMap's keys are letters, digits and `-_.`".into());
        } else if data.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > limit {
            return Err(format!("the data exceeds the limit `sandbox.configMapSize` ({limit})"));
        }
        self.spend()?;
        self.gate("createConfigMap")?.effects.push(Effect::ConfigMap { name: name.clone(), data });
        Ok(name)
    }
}

impl cluster::Host for State {
    async fn nodes(&mut self) -> Result<Reply> {
        self.ask(Query::Nodes).await
    }

    async fn workers(&mut self) -> Result<Reply> {
        self.ask(Query::Workers).await
    }

    async fn namespace(&mut self) -> Result<Reply> {
        self.ask(Query::Namespace).await
    }

    async fn quota(&mut self) -> Result<Reply> {
        self.ask(Query::Quota).await
    }

    async fn config_map(&mut self, name: String) -> Result<Reply> {
        self.ask(Query::ConfigMap(name)).await
    }

    async fn events(&mut self) -> Result<Reply> {
        self.ask(Query::Events).await
    }

    async fn log_tail(&mut self, lines: u32) -> Result<Reply> {
        self.ask(Query::LogTail(lines.min(MAX_LOG_LINES))).await
    }

    async fn get_object(&mut self, api_version: String, plural: String, name: String) -> Result<Reply> {
        self.ask(Query::Objects { api_version, plural, name: Some(name), selector: String::new() }).await
    }

    async fn list_objects(&mut self, api_version: String, plural: String, selector: String) -> Result<Reply> {
        self.ask(Query::Objects { api_version, plural, name: None, selector }).await
    }

    async fn create_event(&mut self, reason: String, message: String) -> Result<Reply<()>> {
        Ok(self.add_event(&reason, &message))
    }

    async fn create_config_map(&mut self, key: String, data: Vec<(String, String)>) -> Result<Reply> {
        Ok(self.add_config_map(&key, data.into_iter().collect()))
    }
}
