//! A plugin that is ready to be called: its code, its checked settings and its grants.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{sync::Arc, time::Instant};

use hodei_k8s_core::{
    config::GrantLimits,
    draft::{Draft, Writer},
    rollout::{Baseline, Failures, PinnedRevision},
    tenant::{Forest, Provenance},
    value::Digest,
};
use hodei_k8s_sandbox::{Call, Code, Configured, Context, Effect, Failure, Hook, Refusal};
use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::metrics::{counter::Counter, family::Family, histogram::Histogram};
use serde_json::{Value, json};
use tracing::Instrument;

use super::{
    PluginHost,
    breaker::{Breaker, Sample},
    fetch::Fetched,
};
use crate::Calls;
use crate::{
    Name, Plugin, WorkerStatus,
    api::describe_failure,
    runtime::{Labels, blocking},
};

pub(crate) struct Revision {
    /// Its name, the shortened digest of code, settings and grants, is in here.
    pub pin: PinnedRevision,
    pub code: Arc<Code>,
    pub writer: Arc<Writer>,
    /// `plugin@revision`, as pods record it.
    pub label: String,
    configured: Configured,
    /// How its jobs fare while it serves.
    pub jobs: Mutex<Baseline>,
    breaker: Mutex<Breaker>,
    /// For each hook that it has.
    meters: [Option<(Counter, Histogram)>; Hook::ALL.len()],
    failures: Family<Labels<3>, Counter>,
    /// Its own calls, those that failed, and their nanoseconds. The metrics are for all of a plugin's revisions.
    tally: [AtomicU64; 3],
}

/// What a hook said.
#[derive(Debug)]
pub(crate) enum Answer {
    Done,
    Refused(Refusal),
    Status(WorkerStatus),
}

/// What a revision is made of. The rest comes from its document.
pub(crate) struct Parts<'a> {
    pub fetched: Fetched,
    pub settings: &'a Value,
    pub grants: &'a GrantLimits,
    /// They are those of a revision that has loaded before.
    pub has_loaded: bool,
}

impl<'a> From<&'a PinnedRevision> for Parts<'a> {
    fn from(PinnedRevision { code, source, provenance, settings, grants, .. }: &'a PinnedRevision) -> Self {
        Self {
            fetched: Fetched {
                code: *code,
                source: source.clone(),
                provenance: provenance.clone(),
                wasm: None,
                warning: None,
            },
            settings,
            grants,
            has_loaded: true,
        }
    }
}

impl Revision {
    /// Compiles and links the code, has it check its settings, and works out its grants under today's limits.
    ///
    /// What one of the `known` revisions of this plugin has done already isn't done again.
    pub async fn load(
        host: &PluginHost,
        forest: &Forest,
        document: &Plugin,
        Parts { fetched, settings, grants: narrowing, has_loaded }: Parts<'_>,
        known: &[Arc<Self>],
    ) -> Result<Arc<Self>, String> {
        forest.admit(document, &fetched.provenance)?;
        let settings = if settings.is_null() { json!({}) } else { settings.clone() };
        let (code, configured) = match known
            .iter()
            .find(|known| known.pin.code == fetched.code && known.pin.settings == settings)
        {
            Some(known) => (known.code.clone(), known.configured.clone()),
            None => {
                let tenant = document.tenant.as_ref().and_then(|name| forest.find(name));
                let owner = tenant.map(|tenant| tenant.top().clone()).unwrap_or_default();
                let code = compiled(host, &owner, document, &fetched).await?;
                let (guest, given) = (code.clone(), settings.clone());
                let checked = host.sandbox.run(&owner, async move { guest.configure(&given).await }).await;
                (code, checked.map_err(|error| error.to_string())?.map_err(|failure| failure.to_string())?)
            }
        };
        let grants = forest.grant(
            document,
            (&fetched.provenance, has_loaded),
            narrowing,
            configured.grants.clone(),
        )?;
        let revision =
            Digest::of_json(json!({"code": fetched.code, "settings": settings, "grants": grants})).short();
        let pin = PinnedRevision {
            revision,
            code: fetched.code,
            source: fetched
                .source
                .filter(|source| document.namespace().is_some() || source.starts_with("oci:")),
            provenance: fetched.provenance,
            settings,
            grants: narrowing.clone(),
        };
        let (id, enforcing, trusted) = (document.id(), document.is_enforcing(), document.trusted);
        let is_same = |known: &&Arc<Self>| {
            known.pin == pin && (known.writer.enforcing, known.writer.trusted) == (enforcing, trusted)
        };
        if let Some(same) = known.iter().find(is_same) {
            return Ok(same.clone());
        }

        let (metrics, limits) = (&host.runtime.metrics, &host.runtime.settings.sandbox);
        let meters = Hook::ALL.map(|hook| {
            let labels = [("plugin", id.to_string()), ("hook", hook.name().to_owned())];
            configured.hooks.contains(&hook).then(|| {
                (
                    metrics.plugin_calls.get_or_create_owned(&labels),
                    metrics.plugin_duration.get_or_create_owned(&labels),
                )
            })
        });
        Ok(Arc::new(Self {
            label: format!("{id}@{}", pin.revision),
            writer: Arc::new(Writer { id, grants, enforcing, trusted, limits: limits.into() }),
            pin,
            code,
            configured,
            jobs: Mutex::default(),
            tally: Default::default(),
            breaker: Mutex::new(Breaker::new(limits)),
            meters,
            failures: metrics.plugin_failures.clone(),
        }))
    }

    /// Whether `hook` is exported, and has work to do with these settings.
    pub fn has(&self, hook: Hook) -> bool {
        self.configured.hooks.contains(&hook)
    }

    /// Whether it wants `customize` called again after later plugins, if it has said.
    pub fn reinvoke(&self) -> Option<bool> {
        self.configured.reinvoke
    }

    fn call(&self, context: Arc<Context>, rank: usize) -> Call {
        Call { context, writer: self.writer.clone(), settings: self.configured.settings.clone(), rank }
    }

    /// Places `draft` as it would if it hadn't deferred the pod. If it doesn't say how, the draft stays as it is.
    pub async fn foresee_placement(&self, (context, rank): (Arc<Context>, usize), draft: &mut Draft) {
        let _ = self.code.foresee_placement(self.call(context, rank), draft).await;
    }

    /// Calls `hook`, which is given `proposed` if it is `map-state`. A hook that it lacks does nothing.
    pub async fn invoke(
        &self,
        (hook, proposed): (Hook, Option<&WorkerStatus>),
        (context, rank): (Arc<Context>, usize),
        draft: &mut Draft,
        effects: &mut Vec<Effect>,
    ) -> Result<Answer, Failure> {
        let call = self.call(context, rank);
        let refusal = match (hook, proposed) {
            (_, Some(proposed)) if !self.has(hook) => return Ok(Answer::Status(proposed.clone())),
            (_, Some(proposed)) => {
                return self.code.map_state(call, draft, proposed, effects).await.map(Answer::Status);
            }
            _ if !self.has(hook) => None,
            (Hook::Place, _) => self.code.place(call, draft, effects).await?,
            _ => self.code.ask(hook, call, draft, effects).await?,
        };
        Ok(refusal.map_or(Answer::Done, Answer::Refused))
    }

    /// Whether `hook` may be called for a worker of `tenant` and, if so, whether its input is wanted as a sample.
    pub fn admit(&self, hook: Hook, tenant: &Name, counts: bool) -> Result<bool, Failure> {
        let admitted = self.breaker.lock().admit(&(tenant.clone(), hook), counts, Timestamp::now());
        admitted.inspect_err(|failure| self.meter_failure(hook, failure))
    }

    /// Makes `call` of `hook`, and measures it.
    pub async fn metered<T>(
        &self,
        hook: Hook,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let (began, span) =
            (Instant::now(), tracing::info_span!("plugin", plugin = %self.writer.id, hook = hook.name()));
        let result = call.instrument(span).await;
        let (time, [count, failures, nanoseconds]) = (began.elapsed(), &self.tally);
        count.fetch_add(1, Relaxed);
        failures.fetch_add(result.is_err().into(), Relaxed);
        nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
        if let Some((calls, duration)) = &self.meters[hook as usize] {
            calls.inc();
            duration.observe(time.as_secs_f64());
        }
        result.inspect_err(|failure| self.meter_failure(hook, failure))
    }

    pub fn calls(&self) -> Calls {
        let [count, failures, nanoseconds] = self.tally.each_ref().map(|number| number.load(Relaxed));
        Calls { count, failures, mean_seconds: nanoseconds as f64 / 1e9 / count.max(1) as f64 }
    }

    fn meter_failure(&self, hook: Hook, failure: &Failure) {
        let (plugin, hook, kind) = (self.writer.id.to_string(), hook.name().into(), failure.kind().into());
        self.failures.get_or_create(&[("plugin", plugin), ("hook", hook), ("kind", kind)]).inc();
    }

    pub fn count_success(&self, hook: Hook, tenant: &Name, sample: Option<Sample>) {
        self.breaker.lock().count_success((tenant.clone(), hook), sample, Timestamp::now());
    }

    /// Counts a failure. After enough in a row it is cut off, if it fails on an ordinary input too.
    ///
    /// `retry` calls it on one that has worked before or, if it is given none, on a plain one.
    pub async fn count_failure<F: Future<Output = Result<Answer, Failure>>>(
        &self,
        hook: Hook,
        tenant: &Name,
        failure: &Failure,
        retry: impl FnOnce(Option<Arc<Sample>>) -> F,
    ) {
        let key = (tenant.clone(), hook);
        let Some(sample) = self.breaker.lock().count_failure(key.clone(), failure, Timestamp::now()) else {
            return;
        };
        match retry(sample).await {
            Ok(_) => self.count_success(hook, tenant, None),
            Err(failure) => {
                self.warn(tenant, true, &failure.to_string());
                self.breaker.lock().cut_off(key, failure, Timestamp::now());
            }
        }
    }

    /// Counts what the guard made of its part of one of the tenant's pods.
    pub fn count_guard(&self, tenant: &Name, refusal: Option<String>) {
        if self.breaker.lock().count_guard(tenant, refusal.clone(), Timestamp::now()) {
            self.warn(tenant, false, &refusal.unwrap_or_default());
        }
    }

    fn warn(&self, tenant: &Name, is_cut_off: bool, why: &str) {
        if self.breaker.lock().may_log(Timestamp::now()) {
            tracing::warn!(target: "hodei_k8s", "{}", describe_failure(&self.writer.id, tenant, is_cut_off, why));
        }
    }

    /// The tenants for which it keeps failing.
    pub fn failures(&self) -> Failures {
        self.breaker.lock().failures(&self.pin.revision, Timestamp::now())
    }
}

/// The code, from memory, from what was fetched, or from the store. New code is put in the store.
async fn compiled(
    host: &PluginHost,
    owner: &Name,
    document: &Plugin,
    fetched: &Fetched,
) -> Result<Arc<Code>, String> {
    if let Some(code) = host.sandbox.find(fetched.code).await {
        return Ok(code);
    }
    let (store, digest) = (host.store.clone(), fetched.code);
    let wasm = match fetched.wasm.clone() {
        Some(wasm) => wasm,
        None => {
            blocking(move || store.blob(digest)).await.ok_or("its code is no longer in the store")?.into()
        }
    };
    let is_foreign = match fetched.provenance {
        Provenance::Stock | Provenance::File => false,
        Provenance::Upload | Provenance::Unverified => true,
        Provenance::Registry { .. } => document.tenant.is_some(),
    };
    let step = tracing::info_span!("step", what = %format_args!("Compiling {}", document.source));
    let code = host.sandbox.load(owner, wasm.clone(), is_foreign).instrument(step).await;
    let code = code.map_err(|error| format!("source: {}: {error}", document.source))?;
    let store = host.store.clone();
    if let Err(error) = blocking(move || store.put_blob(digest, &wasm)).await {
        tracing::debug!(%error, "a plugin's code wasn't stored");
    }
    Ok(code)
}
