//! What enforcing would have done to one pod, as warnings.

use std::collections::BTreeMap;

use hodei_k8s_core::draft::Path;

use crate::{
    AuditEffect, ProviderError,
    pipeline::{Admitted, Deferral},
};

/// How many fields one warning names.
const MAX_FIELDS: usize = 5;

/// One thing that would have happened to one pod.
pub(super) struct Found {
    pub effect: AuditEffect,
    pub cause: String,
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
