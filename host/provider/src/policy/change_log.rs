//! Tells the log and the audit log what a swap has changed about a plugin.

use crate::{Plugin, PluginStatus, RolloutStatus, rollout::PluginSlot, runtime::AuditEntry};

fn audit(document: &Plugin, revision: Option<&str>, reason: &str, detail: Option<&str>) {
    let (who, id, tenant) = (document.place(), document.id(), document.tenant.as_ref());
    AuditEntry {
        who: Some(&who),
        tenant,
        plugin: Some(&id),
        revision,
        reason: Some(reason),
        detail,
        ..AuditEntry::default()
    }
    .log("pluginChange");
}

pub(super) fn log_removal(document: &Plugin) {
    audit(document, None, "Removed", None);
}

/// What is loaded `at_start` is no change, and isn't audited.
pub(super) fn log_swap(old: Option<&PluginSlot>, new: &PluginSlot, at_start: bool) {
    let (before, now) = (old.map(|old| old.status(Default::default())), new.status(Default::default()));
    let news = |field: fn(&PluginStatus) -> &Option<String>| {
        field(&now).as_deref().filter(|now| before.as_ref().and_then(|it| field(it).as_deref()) != Some(now))
    };
    let (revision, problem, warning) =
        (news(|it| &it.revision), news(|it| &it.problem), news(|it| &it.warning));
    let stage = |rollout: &RolloutStatus| (rollout.candidate.clone(), rollout.phase);
    let earlier_stage = before.as_ref().and_then(|it| it.rollout.as_ref()).map(stage);
    let rollout = now.rollout.as_ref().filter(|rollout| Some(stage(rollout)) != earlier_stage);

    if !at_start {
        let is_edited =
            old.is_some_and(|old| old.digest != new.digest) && now.rollout.is_none() && now.problem.is_none();
        if let Some(revision) = revision.or(now.revision.as_deref().filter(|_| is_edited)) {
            audit(&new.document, Some(revision), "Serving", None);
        }
        if let Some(RolloutStatus { candidate, phase, reason, .. }) = rollout {
            audit(&new.document, Some(candidate), &format!("{phase:?}"), reason.as_deref());
        }
        problem.inspect(|_| audit(&new.document, None, "NotLoaded", problem));
    }
    if old.is_none() {
        return new.warning.iter().for_each(|warning| tracing::warn!(target: "hodei_k8s", "{warning}"));
    }
    problem.into_iter().chain(warning).for_each(|problem| tracing::warn!("{problem}"));
    revision.inspect(|revision| tracing::info!("plugin {} now serves revision {revision}", now.plugin));
    if let Some(RolloutStatus { candidate, phase, reason, .. }) = rollout {
        let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        tracing::info!("revision {candidate} of plugin {} is now {phase:?}{reason}", now.plugin);
    }
}
