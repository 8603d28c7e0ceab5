//! One test case of a plugin: what it is given, what is expected, and what comes of it.

use std::collections::{BTreeMap, BTreeSet};

use hodei_k8s::{
    ClusterFixture, Plugin, PluginSource, ProviderError, Renderer, Tenant, WorkerSpec, WorkerStatus,
};
use hodei_k8s_core::value::duration;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Case {
    pub name: Option<String>,
    #[serde(default)]
    settings: Value,
    #[serde(default)]
    enforce: bool,
    #[serde(default)]
    trusted: bool,
    /// The spec of the worker's tenant, whose `grantable` then bounds the plugin.
    tenant: Option<Tenant>,
    pub worker: Option<WorkerSpec>,
    /// What earlier plugins have put in the pod, as the settings of `patch` would say it.
    pod: Option<Value>,
    #[serde(default)]
    cluster: ClusterFixture,
    /// The status that `map-state` is to refine, and the Pod's own `status`.
    status: Option<WorkerStatus>,
    #[serde(default)]
    pod_status: Value,
    pub expect: Option<Results>,
}

/// All that a plugin did.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Results {
    /// Each field that `customize` or `place` changed; null if it was removed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    fields: BTreeMap<String, Value>,
    /// Each field of the status that `map-state` changed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    status: BTreeMap<String, Value>,
    /// Why there is no pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<String>,
}

const NAME: &str = "under-test";

fn refusal(error: ProviderError) -> String {
    match error {
        ProviderError::Rejected { message, .. } => format!("rejected: {message}"),
        ProviderError::Deferred { message, retry_after, .. } => {
            format!("deferred for {}: {message}", duration::print(retry_after))
        }
        ProviderError::PluginFailed { message, .. } => format!("failed: {message}"),
        ProviderError::Violations(all) => {
            format!(
                "guard: {}",
                all.iter().map(|one| format!("{}: {}", one.path, one.problem)).collect::<Vec<_>>().join("; ")
            )
        }
        other => other.to_string(),
    }
}

impl Case {
    /// Runs the plugin in `source`. `tenants` are those of a configuration, if one was given.
    pub async fn run(&self, renderer: &Renderer, tenants: &[Tenant], source: &PluginSource) -> Results {
        self.attempt(renderer, tenants, source)
            .await
            .unwrap_or_else(|why| Results { refusal: Some(why), ..Results::default() })
    }

    async fn attempt(
        &self,
        renderer: &Renderer,
        tenants: &[Tenant],
        source: &PluginSource,
    ) -> Result<Results, String> {
        let spec = self.worker.clone().unwrap_or_else(|| WorkerSpec::new("busybox:1.35"));
        let plugin = |name: &str, source| {
            name.parse().map(|name| Plugin::new(name, source)).map_err(|error| error.to_string())
        };
        let mut own = plugin(NAME, source.clone())?;
        (own.settings, own.enforce, own.trusted) = (self.settings.clone(), self.enforce, self.trusted);
        own.is_under_test = true;
        let mut tenants = tenants.to_vec();
        let is_known = tenants.iter().any(|tenant| tenant.name == spec.tenant);
        own.tenant = Some(spec.tenant.clone()).filter(|_| is_known || self.tenant.is_some());
        if self.tenant.is_some() || !is_known {
            let mut tenant = self.tenant.clone().unwrap_or_default();
            tenant.name = spec.tenant.clone();
            tenants.retain(|known| known.name != tenant.name);
            tenants.push(tenant);
        }
        let mut plugins = vec![own];
        if let Some(pod) = &self.pod {
            let mut earlier = plugin("pod", PluginSource::Stock("patch".parse().map_err(|_| "")?))?;
            (earlier.settings, earlier.order) = (json!({"pod": pod}), -1);
            plugins.push(earlier);
        }

        renderer
            .plugins()
            .update(|config| (config.tenants, config.plugins) = (tenants, plugins))
            .await
            .map_err(refusal)?;
        if let Some(problem) = renderer.plugins().statuses().into_iter().find_map(|status| status.problem) {
            return Err(format!(
                "doesn't load: {}",
                problem.split_once(&format!("{NAME}: ")).map_or(&*problem, |(_, why)| why)
            ));
        }
        let renderer = renderer.seeing(self.cluster.clone());
        let mut rendered = renderer.render(&spec).await.map_err(refusal)?;
        let mut fields = BTreeMap::new();
        for change in rendered.changes.into_iter().filter(|change| change.plugin.name.as_str() == NAME) {
            fields.entry(change.path.to_string()).or_insert((change.before, None)).1 = change.after;
        }
        let changed = fields.into_iter().filter(|(_, (before, after))| before != after);
        let mut results = Results {
            fields: changed.map(|(path, (_, after))| (path, json!(after))).collect(),
            ..Results::default()
        };

        if let Some(proposed) = &self.status {
            rendered.pod["status"] = self.pod_status.clone();
            let (before, after) = (
                json!(proposed),
                json!(renderer.refine(rendered.pod, proposed.clone()).await.map_err(refusal)?),
            );
            let changed =
                hodei_k8s_core::object::fields(&after).filter(|(name, value)| before[name] != **value);
            results.status = changed.map(|(name, value)| (name.clone(), value.clone())).collect();
        }
        Ok(results)
    }
}

/// Equal, but for a bare scalar in the file that stands for text.
fn is_met(expected: &Value, found: &Value) -> bool {
    match (expected, found) {
        (Value::Bool(_) | Value::Number(_), Value::String(text)) => {
            text.parse::<Value>().is_ok_and(|read| read == *expected)
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| is_met(a, b))
        }
        (Value::Object(ours), Value::Object(theirs)) => {
            ours.len() == theirs.len()
                && ours.iter().all(|(name, a)| theirs.get(name).is_some_and(|b| is_met(a, b)))
        }
        _ => expected == found,
    }
}

impl Results {
    fn entries(&self) -> BTreeMap<String, Value> {
        let status = self.status.iter().map(|(name, value)| (format!("status {name}"), value.clone()));
        let refusal = self.refusal.iter().map(|why| ("refusal".to_owned(), json!(why)));
        self.fields.clone().into_iter().chain(status).chain(refusal).collect()
    }

    /// A `-` line for what is expected and wasn't `found`, and a `+` line for the reverse.
    pub fn diff(&self, found: &Self) -> Vec<String> {
        let (expected, found, mut lines) = (self.entries(), found.entries(), Vec::new());
        for name in expected.keys().chain(found.keys()).collect::<BTreeSet<_>>() {
            let (old, new) = (expected.get(name), found.get(name));
            if !old.zip(new).is_some_and(|(old, new)| is_met(old, new)) {
                lines.extend(
                    [('-', old), ('+', new)]
                        .into_iter()
                        .filter_map(|(sign, value)| Some(format!("{sign} {name}: {}", value?))),
                );
            }
        }
        lines
    }

    /// As a case's `expect`, with each value on one line.
    pub fn to_yaml(&self) -> String {
        let mut text = String::new();
        for (name, entries) in [("fields", &self.fields), ("status", &self.status)]
            .into_iter()
            .filter(|(_, all)| !all.is_empty())
        {
            let is_plain = |key: &str| key.chars().all(|c| c.is_ascii_alphanumeric() || "[]._-/".contains(c));
            let key = |key: &String| if is_plain(key) { key.clone() } else { json!(key).to_string() };
            text += &format!("\n  {name}:");
            text.extend(entries.iter().map(|(name, value)| format!("\n    {}: {value}", key(name))));
        }
        text.extend(self.refusal.iter().map(|why| format!("\n  refusal: {}", json!(why))));
        if text.is_empty() { "expect: {}".to_owned() } else { format!("expect:{text}") }
    }
}
