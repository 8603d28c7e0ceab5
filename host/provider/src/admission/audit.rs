//! What enforcing would have done: as warnings, and summed up by plugin and limit.

use std::collections::{BTreeMap, HashSet};

use hodei_k8s_core::{draft::Path, text::one_line};
use parking_lot::Mutex;

use crate::{
    AuditEffect, AuditFinding, Name, ProviderError,
    pipeline::{Admitted, Deferral},
    runtime::Metrics,
};

/// How many fields one warning names.
const MAX_FIELDS: usize = 5;

/// One thing that would have happened to one pod.
pub(super) struct Found {
    effect: AuditEffect,
    cause: String,
    pub warning: String,
}

/// It names fields and never their values, which may be secrets.
fn changed(cause: String, fields: &[&Path]) -> Found {
    let shown: Vec<_> = fields.iter().take(MAX_FIELDS).map(ToString::to_string).collect();
    let more = if fields.len() > MAX_FIELDS {
        format!(" and {} more", fields.len() - MAX_FIELDS)
    } else {
        String::new()
    };
    Found {
        effect: AuditEffect::Changed,
        warning: format!("{cause} would change {}{more}", shown.join(", ")),
        cause,
    }
}

pub(super) fn findings(judged: &Result<Option<Admitted>, ProviderError>) -> Vec<Found> {
    use ProviderError as E;
    let refused = |cause, why: String| Found {
        effect: AuditEffect::Refused,
        cause,
        warning: format!("would be refused: {why}"),
    };
    let admitted = match judged {
        Ok(Some(admitted)) => admitted,
        Ok(None) => return Vec::new(),
        Err(E::Violations(all)) => {
            return all.iter().map(|one| refused(format!("limit {}", one.limit), one.to_string())).collect();
        }
        Err(
            error @ (E::Rejected { plugin, .. }
            | E::Deferred { plugin, .. }
            | E::PluginFailed { plugin, .. }
            | E::PluginUnavailable { plugin, .. }),
        ) => return vec![refused(format!("plugin {plugin}"), error.to_string())],
        Err(error) => return vec![refused(error.kind().to_owned(), error.to_string())],
    };
    let mut by_plugin = BTreeMap::<_, Vec<_>>::new();
    admitted
        .rendered
        .changes
        .iter()
        .for_each(|change| by_plugin.entry(&change.plugin).or_default().push(&change.path));
    let filled: Vec<_> = admitted.filled.iter().collect();
    let queued = admitted.is_gated.then(|| {
        let (cause, when) = match &admitted.deferral {
            Some(Deferral { plugin: Some(plugin), why, .. }) => {
                (format!("plugin {plugin}"), format!("since {why}"))
            }
            _ => ("quota".into(), "whenever a quota of its tenant is full".into()),
        };
        Found { effect: AuditEffect::Queued, cause, warning: format!("would wait in the queue, {when}") }
    });
    (!filled.is_empty())
        .then(|| changed("defaults".into(), &filled))
        .into_iter()
        .chain(by_plugin.into_iter().map(|(plugin, fields)| changed(format!("plugin {plugin}"), &fields)))
        .chain(queued)
        .collect()
}

/// A tenant, an effect and its cause.
type Key = (Option<Name>, AuditEffect, String);

/// Its size is bounded by the configuration, since only that names tenants, plugins and limits.
#[derive(Default)]
pub(crate) struct AuditSummary(Mutex<BTreeMap<Key, AuditFinding>>);

impl AuditSummary {
    pub(super) fn count(&self, metrics: &Metrics, (tenant, pod): (Option<&Name>, &str), found: &[Found]) {
        let mut seen = HashSet::new();
        for Found { effect, cause, warning } in found.iter().filter(|it| seen.insert((it.effect, &it.cause)))
        {
            let own = tenant.map(Name::to_string).unwrap_or_default();
            let labels = [("tenant", own), ("effect", format!("{effect:?}")), ("cause", cause.clone())];
            metrics.audit_findings.get_or_create(&labels).inc();
            let (key, example) =
                ((tenant.cloned(), *effect, cause.clone()), one_line(&format!("{pod}: {warning}"), 1024));
            let mut all = self.0.lock();
            let count = all.get(&key).map_or(1, |finding| finding.count + 1);
            all.insert(
                key,
                AuditFinding {
                    tenant: tenant.cloned(),
                    effect: *effect,
                    cause: cause.clone(),
                    count,
                    example,
                },
            );
        }
    }

    /// Every tenant's findings, or one's.
    pub fn findings(&self, tenant: Option<&Name>) -> Vec<AuditFinding> {
        self.0
            .lock()
            .values()
            .filter(|it| tenant.is_none() || it.tenant.as_ref() == tenant)
            .cloned()
            .collect()
    }
}
