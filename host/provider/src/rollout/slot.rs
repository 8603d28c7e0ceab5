//! A Plugin document, and what came of loading it.

use std::sync::Arc;

use hodei_k8s_core::{
    config::{ConfigErrors, Document},
    rollout::{Candidate, Failures, History, PinnedRevision, RevisionState},
    tenant::{EffectiveTenant, Forest},
    value::Digest,
};

use super::{Rollouts, Trial};
use crate::{
    Plugin, PluginSource,
    plugins::{Parts, Revision, Sources},
    runtime::{Role, blocking},
};

pub(crate) struct PluginSlot {
    pub document: Plugin,
    pub digest: Digest,
    /// The revision that the document asks for, or why it doesn't load.
    pub wanted: Result<Arc<Revision>, ConfigErrors>,
    /// The last good revision.
    pub current: Option<Arc<Revision>>,
    pub trial: Option<Arc<Trial>>,
    pub history: History,
    pub warning: Option<ConfigErrors>,
    /// The last good revision should serve, and its code can't be had.
    pub lacks_code: bool,
    /// The tenant under whose limits it was loaded.
    tenant: Option<Arc<EffectiveTenant>>,
}

/// Why a revision of the past doesn't load.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unloadable {
    #[error("{0}")]
    NoCode(String),
    /// Such as by its tenant's limits.
    #[error("{0}")]
    Refused(String),
}

/// What all the plugins of one load share.
pub(crate) struct SlotLoader<'a> {
    pub rollouts: &'a Rollouts,
    pub forest: &'a Forest,
    pub sources: Sources,
    /// Whether registries are asked even for documents that haven't changed.
    pub pulls_again: bool,
}

impl PluginSlot {
    /// Those that a worker may get.
    pub fn revisions(&self) -> impl Iterator<Item = &Arc<Revision>> {
        self.current.iter().chain(self.trial.iter().map(|trial| &trial.candidate))
    }

    /// Its revision, if that is the one that is asked for, and serves with no trial and no warning.
    pub fn settled(&self) -> Option<&Arc<Revision>> {
        let (Ok(wanted), Some(current), None, None) =
            (&self.wanted, &self.current, &self.trial, &self.warning)
        else {
            return None;
        };
        Arc::ptr_eq(wanted, current).then_some(current)
    }

    pub fn candidate(&self) -> Result<Candidate, ConfigErrors> {
        Ok(Candidate { pin: self.wanted.clone()?.pin.clone(), document: self.digest })
    }

    /// As far as this process has seen.
    pub fn failures(&self) -> Failures {
        self.current.as_ref().map(|revision| revision.failures()).unwrap_or_default()
    }

    /// Whether asking its registry or its ConfigMap again may change it.
    pub fn is_polled(&self) -> bool {
        match &self.document.source {
            _ if self.lacks_code => true,
            PluginSource::Oci(artifact) => artifact.digest().is_none() || self.wanted.is_err(),
            source => matches!(source, PluginSource::ConfigMap { .. }),
        }
    }
}

impl SlotLoader<'_> {
    fn owner(&self, document: &Plugin) -> Option<&Arc<EffectiveTenant>> {
        self.forest.find(document.tenant.as_ref()?)
    }

    /// Whether `old` simply serves, and loading the sound `document` with this `history` could only give the same.
    pub async fn is_up_to_date(
        &self,
        old: &PluginSlot,
        document: &Plugin,
        history: Option<&History>,
    ) -> bool {
        let Some(current) = old.settled() else { return false };
        let published = || self.rollouts.published_history(&document.id(), &old.candidate().ok()?);
        let is_same_code = |Parts { fetched, .. }: Parts<'_>| {
            fetched.warning.is_none()
                && (fetched.code, &fetched.provenance) == (current.pin.code, &current.pin.provenance)
        };
        let is_same_tenant = old.tenant.as_ref().map(Arc::as_ptr) == self.owner(document).map(Arc::as_ptr);
        !self.pulls_again
            && is_same_tenant
            && (&old.document, Some(&old.history)) == (document, history)
            && (self.rollouts.shared.is_none()
                || published().is_none_or(|published| published == old.history))
            && self.parts(document, Some(old)).await.is_ok_and(is_same_code)
    }

    /// Loads `document` in place of `old`. If it has a `flaw`, the old document stays in force.
    pub async fn slot(
        &self,
        document: &Plugin,
        flaw: Option<&ConfigErrors>,
        old: Option<&PluginSlot>,
        mut history: History,
    ) -> PluginSlot {
        // What one author said never stands in for another's document.
        let old = old.filter(|old| old.document.namespace() == document.namespace());
        // With no sound document, it isn't known how the last good revision should be attached.
        let is_attachable = flaw.is_none() || old.is_some_and(|old| old.current.is_some());
        let mut known: Vec<_> =
            old.iter().flat_map(|old| old.revisions().chain(&old.wanted)).cloned().collect();
        let (document, mut warning) =
            (old.filter(|_| flaw.is_some()).map_or(document, |old| &old.document), None);
        let wanted = async {
            flaw.cloned().map_or(Ok(()), Err)?;
            let load = async {
                let parts = self.parts(document, old).await?;
                warning = parts.fetched.warning.as_ref().map(|warning| document.problem(warning));
                Revision::load(&self.rollouts.host, self.forest, document, parts, &known).await
            };
            load.await.map_err(|why| document.problem(why))
        };
        let wanted = wanted.await;
        known.extend(wanted.clone());

        let (digest, mut lacks_code) = (document.digest(), false);
        let candidate =
            wanted.as_ref().ok().map(|wanted| Candidate { pin: wanted.pin.clone(), document: digest });
        let published = candidate.as_ref().and_then(|it| self.rollouts.published_history(&document.id(), it));
        history = published.unwrap_or(history);
        let is_untried = document.rollout.is_some() && history.current.is_none();
        if is_untried && candidate.is_some() && self.rollouts.host.runtime.role != Role::Renderer {
            let why =
                "no running provider has stored an earlier revision, so this one serves with no rollout";
            tracing::warn!(target: "hodei_k8s", "{}", document.problem(why));
        }
        let mut state =
            candidate.as_ref().map(|candidate| history.admit(candidate, document.rollout.is_some()));
        let mut current = wanted.clone().ok().filter(|_| state == Some(RevisionState::Serves));
        if let Some(pin) = history.current.clone().filter(|_| current.is_none() && is_attachable) {
            match (self.load_past(document, &pin, &known).await, &candidate) {
                (Ok(last_good), _) => {
                    history.current =
                        Some(PinnedRevision { provenance: last_good.pin.provenance.clone(), ..pin });
                    current = Some(last_good);
                }
                (Err(Unloadable::NoCode(why)), _) => {
                    let fix = "put that code back, or promote or fix the new revision";
                    warning = Some(document.problem(format!(
                        "its last good revision, {}, can't serve: {why}; {fix}",
                        pin.revision
                    )));
                    lacks_code = true;
                }
                // There is nothing left to try it against.
                (Err(_), Some(candidate)) if state == Some(RevisionState::OnTrial) => {
                    history.promote(candidate);
                    (current, state) = (wanted.clone().ok(), Some(RevisionState::Serves));
                }
                (Err(why), _) => {
                    warning = Some(document.problem(format!("its last good revision can't serve: {why}")))
                }
            }
        }
        let trial = match (state, &wanted) {
            (Some(RevisionState::OnTrial), Ok(candidate)) => {
                self.trial(document, candidate, current.as_deref(), old).await
            }
            _ => None,
        };
        PluginSlot {
            document: document.clone(),
            digest,
            wanted,
            current,
            trial,
            history,
            warning,
            lacks_code,
            tenant: self.owner(document).cloned(),
        }
    }

    /// Loads a revision of the past: from the store, from the cluster or else, if that is known, from where it came.
    pub(super) async fn load_past(
        &self,
        document: &Plugin,
        pin: &PinnedRevision,
        known: &[Arc<Revision>],
    ) -> Result<Arc<Revision>, Unloadable> {
        let load = async |parts| {
            Revision::load(&self.rollouts.host, self.forest, document, parts, known)
                .await
                .map_err(Unloadable::Refused)
        };
        let (mut parts, store, digest) = (Parts::from(pin), self.rollouts.host.store.clone(), pin.code);
        let mut failure = Unloadable::NoCode("its code is in neither the store nor the cluster".into());
        let is_loaded = self.rollouts.host.sandbox.find(digest).await;
        if is_loaded.is_none() {
            let mut wasm = blocking(move || store.blob(digest)).await;
            if let Some(shared) = self.rollouts.shared.as_ref().filter(|_| wasm.is_none()) {
                wasm = shared
                    .code
                    .get(digest)
                    .await
                    .map_err(|error| failure = Unloadable::NoCode(error.to_string()))
                    .unwrap_or_default();
            }
            parts.fetched.wasm = wasm.map(Arc::from);
        }
        if is_loaded.is_some() || parts.fetched.wasm.is_some() {
            match load(parts).await {
                Err(refusal) => failure = refusal,
                loaded => return loaded,
            }
        }
        // Only settings may have changed since.
        let source = pin.source.as_ref().and_then(|source| source.parse().ok());
        match self
            .sources
            .fetch(&self.rollouts.host, self.forest, document, source.as_ref().unwrap_or(&document.source))
            .await
        {
            Ok(fetched) if fetched.code == pin.code => load(Parts { fetched, ..pin.into() }).await,
            Ok(_) => Err(failure),
            Err(why) => {
                Err(if let Unloadable::NoCode(_) = failure { Unloadable::NoCode(why) } else { failure })
            }
        }
    }

    async fn parts<'d>(&self, document: &'d Plugin, old: Option<&PluginSlot>) -> Result<Parts<'d>, String> {
        self.forest.may_read(document, &document.source)?;
        let is_settled = |old: &&PluginSlot| match document.source {
            PluginSource::Oci(_) => old.document.source == document.source && old.warning.is_none(),
            // Any edit of its document reads it again.
            PluginSource::ConfigMap { .. } => old.document.digest() == document.digest(),
            _ => false,
        };
        let pulled = old.filter(is_settled).filter(|_| !self.pulls_again);
        let pin = pulled.and_then(|old| old.wanted.as_ref().ok()).map(|revision| &revision.pin);
        let fetched = match pin.filter(|pin| self.forest.admit(document, &pin.provenance).is_ok()) {
            Some(pin) => Parts::from(pin).fetched,
            None => {
                let fetched =
                    self.sources.fetch(&self.rollouts.host, self.forest, document, &document.source).await;
                fetched.map_err(|why| format!("source: {why}"))?
            }
        };
        Ok(Parts { fetched, settings: &document.settings, grants: &document.grants, has_loaded: false })
    }

    /// The trial that is under way, or a new one that goes on from what the store has of it.
    async fn trial(
        &self,
        document: &Plugin,
        candidate: &Arc<Revision>,
        current: Option<&Revision>,
        old: Option<&PluginSlot>,
    ) -> Option<Arc<Trial>> {
        let is_same = |trial: &&Arc<Trial>| Arc::ptr_eq(&trial.candidate, candidate) && trial.is_of(document);
        if let Some(trial) = old.and_then(|old| old.trial.as_ref()).filter(is_same) {
            return Some(trial.clone());
        }
        let (store, id) = (self.rollouts.store.clone(), document.id());
        let published = self
            .rollouts
            .shared
            .as_ref()
            .and_then(|shared| serde_json::from_value(shared.get(&id).progress.clone()?).ok());
        let stored = [published, blocking(move || store.progress(&id)).await];
        Trial::new(
            document,
            candidate.clone(),
            current?,
            stored.into_iter().flatten(),
            self.rollouts.judge.clone(),
        )
        .map(Arc::new)
    }
}
