//! Who asked for what, and what came of it. Each entry is a `tracing` event, so the program decides where they go.

use hodei_k8s_core::text::one_line;

use crate::{Name, PluginId, ProviderError, WorkerId};

/// The `tracing` target of the audit log's entries, which have the level `INFO`.
pub const AUDIT_TARGET: &str = "hodei_audit";

/// What is unset is left out. Nothing of a request's command, variables or files belongs here.
#[derive(Default)]
pub(crate) struct AuditEntry<'a> {
    pub who: Option<&'a str>,
    pub tenant: Option<&'a Name>,
    pub worker: Option<WorkerId>,
    /// Another tool's, as `NAMESPACE/NAME`.
    pub pod: Option<&'a str>,
    pub pool: Option<&'a Name>,
    pub claim: Option<&'a Name>,
    pub plugin: Option<&'a PluginId>,
    pub revision: Option<&'a str>,
    pub reason: Option<&'a str>,
    pub detail: Option<&'a str>,
}

/// A call under way. If its caller gives up, its writes may go on all the same, so it is logged when it is dropped.
pub(crate) struct PendingEntry<'a>(Option<AuditEntry<'a>>, &'static str);

impl<'a> PendingEntry<'a> {
    /// The entry, for a call that has returned.
    pub fn into_entry(mut self) -> AuditEntry<'a> {
        self.0.take().unwrap_or_default()
    }
}

impl Drop for PendingEntry<'_> {
    fn drop(&mut self) {
        let detail = Some("its caller didn't wait for the answer, so it may or may not have happened");
        self.0
            .take()
            .into_iter()
            .for_each(|entry| AuditEntry { reason: Some("Abandoned"), detail, ..entry }.log(self.1));
    }
}

impl<'a> AuditEntry<'a> {
    pub fn pending(self, action: &'static str) -> PendingEntry<'a> {
        PendingEntry(Some(self), action)
    }

    /// Makes `call`, and logs what came of it.
    pub async fn around<T>(
        self,
        action: &'static str,
        call: impl Future<Output = Result<T, ProviderError>>,
    ) -> Result<T, ProviderError> {
        let pending = self.pending(action);
        let result = call.await;
        pending.into_entry().log_result(action, result.as_ref().err());
        result
    }

    pub fn log(self, action: &str) {
        let Self { who, tenant, worker, pod, pool, claim, plugin, revision, reason, detail } = self;
        tracing::info!(
            target: AUDIT_TARGET,
            parent: None,
            action,
            who = one_line(who.unwrap_or("anonymous"), 1000),
            tenant = tenant.map(Name::as_str),
            worker = worker.map(display),
            pod,
            pool = pool.map(Name::as_str),
            claim = claim.map(Name::as_str),
            plugin = plugin.map(display),
            revision,
            reason,
            detail = detail.map(|text| one_line(text, 1000)),
        );
    }

    /// Logs `action` or, if there is an `error`, its refusal.
    pub fn log_result(self, action: &str, error: Option<&ProviderError>) {
        let Some(error) = error else { return self.log(action) };
        let detail = format!("{action}: {error}");
        AuditEntry { reason: Some(error.kind()), detail: Some(&detail), ..self }.log("refusal");
    }
}
