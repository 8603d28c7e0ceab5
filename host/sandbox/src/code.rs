//! A linked module, and the calls into it. Each call gets a new instance.

use std::{
    future::poll_fn,
    sync::{Arc, OnceLock},
    time::Duration,
};

use hodei_k8s_core::{
    config::conform,
    draft::{ClusterGrant, Draft, Grants, WriteGrant},
    pod::Placement,
    state::WorkerStatus,
    status::Refinement,
    text,
    value::Digest,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use wasmtime::component::{Component, ComponentExportIndex, ComponentNamedList, Lift, Lower, Resource};

use crate::{
    Call, Configured, Effect, Failure, Hook, LoadError, Manifest, Refusal,
    host::{
        Runtime, State,
        hodei::provider::{call, pod},
    },
    spares::{CallStore, Spares, Template},
};

/// The longest that a plugin may ask a caller to wait.
const MAX_DEFERRAL: Duration = Duration::from_hours(1);

/// A compiled and linked plugin. Its methods must run within [`Sandbox::run`](crate::Sandbox::run).
pub struct Code {
    runtime: Arc<Runtime>,
    digest: Digest,
    template: Arc<Template>,
    /// `None` if its instances can't be made ahead of time.
    spares: Option<Arc<Spares>>,
    describe: ComponentExportIndex,
    configure: ComponentExportIndex,
    hooks: [Option<ComponentExportIndex>; Hook::ALL.len()],
    manifest: OnceLock<Manifest>,
    uses_wasi: bool,
}

/// The answer of `configure`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Setup {
    write: Vec<WriteGrant>,
    cluster: Vec<ClusterGrant>,
    prepared: Option<Value>,
    hooks: Option<Vec<Hook>>,
    reinvoke: Option<bool>,
}

type Handles = (Resource<call::Context>, Resource<pod::Draft>);

/// A call has one context and one draft, so the handles needn't point anywhere.
fn handles() -> Handles {
    (Resource::new_borrow(0), Resource::new_borrow(0))
}

fn parse<T: DeserializeOwned>(json: &str, what: &str) -> Result<T, Failure> {
    // By way of a value, so that errors give no position in JSON that the user never saw.
    serde_json::from_str(json)
        .and_then(serde_json::from_value)
        .map_err(|error| Failure::Contract(text::message(&format!("its {what} isn't valid: {error}"))))
}

impl Code {
    pub(crate) fn link(
        runtime: Arc<Runtime>,
        spares: Option<Arc<Spares>>,
        digest: Digest,
        component: &Component,
    ) -> Result<Self, LoadError> {
        let export = |interface: &str, function: &str| {
            let interface =
                component.get_export_index(None, format!("hodei:provider/{interface}@0.1.0").as_str())?;
            component.get_export_index(Some(&interface), function)
        };
        let missing = |what: &str| {
            LoadError::NotAPlugin(format!(
                "it exports {what} of hodei:provider@0.1.0: build it with hodei-plugin-sdk"
            ))
        };
        let (describe, configure) = export("setup", "describe")
            .zip(export("setup", "configure"))
            .ok_or_else(|| missing("no `setup`"))?;
        let hooks = Hook::ALL.map(|hook| export(hook.name(), hook.name()));
        if hooks.iter().all(Option::is_none) {
            return Err(missing("no hook"));
        }
        let pre = runtime.linker.instantiate_pre(component).map_err(|error| {
            LoadError::NotAPlugin(text::message(&format!(
                "it imports what this host doesn't offer: {error:#}"
            )))
        })?;
        let uses_wasi =
            component.component_type().imports(&runtime.engine).any(|import| import.0.starts_with("wasi:"));
        Ok(Self {
            runtime,
            spares,
            digest,
            template: pre.into(),
            describe,
            configure,
            hooks,
            manifest: OnceLock::new(),
            uses_wasi,
        })
    }

    /// The digest of the `.wasm` file.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The interfaces that it imports, and those that it exports.
    pub fn interfaces(&self) -> [Vec<String>; 2] {
        let (kind, engine) = (self.template.component().component_type(), &self.runtime.engine);
        let names = |items: &mut dyn Iterator<Item = &str>| items.map(str::to_owned).collect();
        [
            names(&mut kind.imports(engine).map(|item| item.0)),
            names(&mut kind.exports(engine).map(|item| item.0)),
        ]
    }

    /// Whether the plugin exports `hook`.
    pub fn has(&self, hook: Hook) -> bool {
        self.hooks[hook as usize].is_some()
    }

    /// What the plugin says of itself. It is asked once.
    pub async fn describe(&self) -> Result<&Manifest, Failure> {
        if let Some(manifest) = self.manifest.get() {
            return Ok(manifest);
        }
        let mut store = CallStore::empty(&self.runtime);
        let (json,): (String,) = self.invoke(&mut store, Some(&self.describe), ()).await?;
        let Manifest { name, version, description, settings } = parse(&json, "manifest")?;
        let [name, version, description] =
            [name, version, description].map(|said| text::one_line(&said, 200));
        Ok(self.manifest.get_or_init(|| Manifest { name, version, description, settings }))
    }

    /// Has the plugin check `settings`.
    pub async fn configure(&self, settings: &Value) -> Result<Configured, Failure> {
        let mut settings =
            if settings.is_null() { Value::Object(Default::default()) } else { settings.clone() };
        let problems = conform(&mut settings, &self.describe().await?.settings);
        if !problems.is_empty() {
            return Err(Failure::Reported(
                problems.iter().take(50).map(|one| text::message(one)).collect::<Vec<_>>().join("\n"),
            ));
        }
        let (mut store, settings) = (CallStore::empty(&self.runtime), settings.to_string());
        let (answer,): (Result<String, String>,) =
            self.invoke(&mut store, Some(&self.configure), (&*settings,)).await?;
        let setup = parse(&answer.map_err(|why| Failure::Reported(text::message(&why)))?, "list of grants");
        let Setup { write, cluster, prepared, hooks, reinvoke } =
            setup.map_err(|why| Failure::Contract(format!("settings: {why}")))?;
        Ok(Configured {
            settings: prepared.map_or(settings, |prepared| prepared.to_string()).into(),
            grants: Grants { write, cluster },
            hooks: hooks.unwrap_or(Hook::ALL.into()).into_iter().filter(|hook| self.has(*hook)).collect(),
            reinvoke,
        })
    }

    /// Calls `customize` or `validate`, which answer with nothing but a refusal. Unless it succeeds, `draft` and `effects` stay as they were.
    pub async fn ask(
        &self,
        hook: Hook,
        call: Call,
        draft: &mut Draft,
        effects: &mut Vec<Effect>,
    ) -> Result<Option<Refusal>, Failure> {
        let mut store = self.store(hook, call, draft);
        let answer =
            self.invoke::<_, (Result<(), call::Refusal>,)>(&mut store, self.export(hook), handles()).await;
        let verdict = answer.and_then(|(answer,)| answer.err().map(refusal).transpose());
        self.finish(store, matches!(verdict, Ok(None)), draft, effects);
        verdict
    }

    /// Calls `place`, and writes its answer into `draft`. Unless it succeeds, `draft` and `effects` stay as they were.
    pub async fn place(
        &self,
        call: Call,
        draft: &mut Draft,
        effects: &mut Vec<Effect>,
    ) -> Result<Option<Refusal>, Failure> {
        self.place_with(call.context.origin.deferred, call, draft, effects).await
    }

    /// Calls `place` for a pod that it has deferred, and writes all of its answer into `draft`, as it would at the release.
    pub async fn foresee_placement(&self, call: Call, draft: &mut Draft) -> Result<Option<Refusal>, Failure> {
        self.place_with(false, call, draft, &mut Vec::new()).await
    }

    async fn place_with(
        &self,
        only_immutable: bool,
        call: Call,
        draft: &mut Draft,
        effects: &mut Vec<Effect>,
    ) -> Result<Option<Refusal>, Failure> {
        let mut store = self.store(Hook::Place, call, draft);
        let answer = self
            .invoke::<_, (Result<String, call::Refusal>,)>(&mut store, self.export(Hook::Place), handles())
            .await;

        let verdict = answer.and_then(|(answer,)| match answer {
            Ok(json) => {
                let whole = parse::<Placement>(&json, "placement")?;
                let editor = &mut store.store.data_mut().scope()?.editor;
                let placement = if only_immutable { whole.immutable_part(editor.draft()) } else { whole };
                Ok(placement.apply(editor).map(|()| None)?)
            }
            Err(no) => refusal(no).map(Some),
        });
        self.finish(store, matches!(verdict, Ok(None)), draft, effects);
        verdict
    }

    /// Calls `map-state`, and returns the refined status.
    pub async fn map_state(
        &self,
        call: Call,
        pod: &mut Draft,
        proposed: &WorkerStatus,
        effects: &mut Vec<Effect>,
    ) -> Result<WorkerStatus, Failure> {
        let mut store = self.store(Hook::MapState, call, pod);
        let ((context, draft), json) = (handles(), serde_json::json!(proposed).to_string());
        let answer = self.invoke(&mut store, self.export(Hook::MapState), (context, draft, json)).await;
        let status = answer.and_then(|(answer,): (Result<Option<String>, String>,)| match answer {
            Ok(Some(json)) => parse::<Refinement>(&json, "refinement")?
                .apply(proposed)
                .map_err(|why| Failure::Contract(why.into())),
            Ok(None) => Ok(proposed.clone()),
            Err(why) => Err(Failure::Reported(text::message(&why))),
        });
        self.finish(store, status.is_ok(), pod, effects);
        status
    }

    fn export(&self, hook: Hook) -> Option<&ComponentExportIndex> {
        self.hooks[hook as usize].as_ref()
    }

    fn store(&self, hook: Hook, call: Call, draft: &mut Draft) -> CallStore {
        let mut new = match &self.spares {
            Some(spares) => spares.take(&self.template),
            None => CallStore::empty(&self.runtime),
        };
        new.store.data_mut().begin(hook, call, std::mem::take(draft));
        new
    }

    fn finish(&self, mut used: CallStore, keep: bool, draft: &mut Draft, effects: &mut Vec<Effect>) {
        used.store.data_mut().finish(keep, draft, effects);
        if let Some(spares) = &self.spares {
            spares.retire(&self.template, used);
        }
    }

    async fn invoke<P, R>(
        &self,
        CallStore { store, spare }: &mut CallStore,
        export: Option<&ComponentExportIndex>,
        params: P,
    ) -> Result<R, Failure>
    where
        P: ComponentNamedList + Lower + Send + Sync,
        R: ComponentNamedList + Lift + Send + Sync + 'static,
    {
        let export = export.ok_or_else(|| Failure::Contract("it doesn't export this hook".into()))?;
        State::start_clock(store);
        let deadline = store.data().deadline;
        let call = async {
            let instance = match *spare {
                Some(instance) => instance,
                None => self.template.instantiate_async(&mut *store).await?,
            };
            instance.get_typed_func::<P, R>(&mut *store, export)?.call_async(&mut *store, params).await
        };
        let result = if self.uses_wasi { self.with_timers(deadline, call).await } else { call.await };
        store.data_mut().log_output(result.is_err());
        result.map_err(|error| store.data().failure(&error))
    }

    /// WASI's calls need tokio, and one of them sleeps, where no epoch reaches it.
    async fn with_timers<R>(
        &self,
        deadline: std::time::Instant,
        call: impl Future<Output = wasmtime::Result<R>>,
    ) -> wasmtime::Result<R> {
        let mut limited = Box::pin(async { tokio::time::timeout_at(deadline.into(), call).await });
        let result = poll_fn(|context| {
            let _runtime = self.runtime.tokio.enter();
            limited.as_mut().poll(context)
        });
        result.await.map_err(|_| Failure::Timeout(self.runtime.limits.time))?
    }
}

fn refusal(refusal: call::Refusal) -> Result<Refusal, Failure> {
    match refusal {
        call::Refusal::Reject(why) => Ok(Refusal::Reject(text::message(&why))),
        call::Refusal::Defer(call::Deferral { message, retry_after_seconds }) => Ok(Refusal::Defer(
            text::message(&message),
            Duration::from_secs(retry_after_seconds.into()).min(MAX_DEFERRAL),
        )),
        call::Refusal::Fail(why) => Err(Failure::Reported(text::message(&why))),
    }
}
