//! A plugin that is ready to be called: its code, its checked settings and its grants.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use hodei_k8s_core::{draft::Writer, tenant::Forest, value::Digest};
use hodei_k8s_sandbox::{Call, Code, Context, Failure, Hook, read_source};
use parking_lot::Mutex;
use prometheus_client::metrics::{counter::Counter, family::Family, histogram::Histogram};
use serde_json::json;
use tracing::Instrument;

use super::{Plugins, breaker::Breaker};
use crate::{Name, Plugin, PluginSource, metrics::Labels};

pub(crate) struct Revision {
    /// The digest of code, settings and grants, shortened.
    pub name: String,
    pub code: Arc<Code>,
    pub writer: Arc<Writer>,
    settings: Arc<str>,
    breaker: Mutex<Breaker>,
    /// For each hook that it exports.
    meters: [Option<(Counter, Histogram)>; 3],
    failures: Family<Labels<3>, Counter>,
}

impl Revision {
    /// Reads, compiles and links the plugin, has it check its settings, and works out its grants.
    pub(super) async fn load(
        plugins: &Plugins,
        forest: &Forest,
        document: &Plugin,
    ) -> Result<Arc<Self>, String> {
        let tenant = document.tenant.as_ref().and_then(|name| forest.get(name).ok());
        let owner = tenant.map(|tenant| tenant.top().clone()).unwrap_or_default();
        let (source, provider) = (document.source.clone(), plugins.provider.clone());
        let read = tokio::task::spawn_blocking(move || read_source(&source, &provider));
        let wasm = read.await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())?;
        let is_upload = matches!(document.source, PluginSource::Upload(_));
        let code = plugins.sandbox.load(&owner, wasm, is_upload).await;
        let code = code.map_err(|error| format!("{}: {error}", document.source))?;

        let settings = if document.settings.is_null() { json!({}) } else { document.settings.clone() };
        let text: Arc<str> = settings.to_string().into();
        let (guest, given) = (code.clone(), text.clone());
        let asked = plugins.sandbox.run(&owner, async move { guest.configure(&given).await }).await;
        let asked = asked.map_err(|error| error.to_string())?.map_err(|failure| failure.to_string())?;
        let grants = forest.grant(document, asked)?;

        let identity = json!({"code": code.digest().to_string(), "settings": settings, "grants": grants});
        let metrics = &plugins.metrics;
        let meters = Hook::ALL.map(|hook| {
            let labels = [("plugin", document.id().to_string()), ("hook", hook.name().to_owned())];
            code.has(hook).then(|| {
                (
                    metrics.plugin_calls.get_or_create_owned(&labels),
                    metrics.plugin_duration.get_or_create_owned(&labels),
                )
            })
        });
        let limits = &plugins.provider.sandbox;
        let (id, enforcing, trusted) = (document.id(), document.is_enforcing(), document.trusted);
        Ok(Arc::new(Self {
            name: Digest::of_json(&identity).short(),
            writer: Arc::new(Writer { id, grants, enforcing, trusted, limits: limits.into() }),
            code,
            settings: text,
            breaker: Mutex::new(Breaker::new(limits)),
            meters,
            failures: metrics.plugin_failures.clone(),
        }))
    }

    pub fn call(&self, context: &Arc<Context>, rank: usize) -> Call {
        Call { context: context.clone(), writer: self.writer.clone(), settings: self.settings.clone(), rank }
    }

    /// Makes `call` of `hook` for a worker of `tenant`, unless it is cut off, and counts it.
    pub async fn metered<T>(
        &self,
        hook: Hook,
        tenant: &Name,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let (key, began) = ((tenant.clone(), hook), Instant::now());
        let admitted = self.breaker.lock().admit(&key, began);
        let result = async {
            admitted?;
            let span = tracing::info_span!("plugin", plugin = %self.writer.id, hook = hook.name());
            let result = call.instrument(span).await;
            let now = Instant::now();
            if let Some((calls, duration)) = &self.meters[hook as usize] {
                calls.inc();
                duration.observe((now - began).as_secs_f64());
            }
            self.breaker.lock().record(key, result.as_ref().err(), now);
            result
        };
        result.await.inspect_err(|failure| {
            let (plugin, hook, kind) =
                (self.writer.id.to_string(), hook.name().into(), failure.kind().into());
            self.failures.get_or_create(&[("plugin", plugin), ("hook", hook), ("kind", kind)]).inc();
        })
    }

    /// The tenants for which it is cut off, each with its last failure.
    pub fn cut_off(&self) -> BTreeMap<Name, String> {
        self.breaker.lock().cut_off(Instant::now()).collect()
    }
}
