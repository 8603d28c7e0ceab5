//! What a tenant lets its plugins be: where their code comes from, what they are granted, when they run.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{EffectiveTenant, Forest, List, MAX_DEPTH, Policy, basic_grants};
use crate::{
    config::{ConfigErrors, Document, GrantLimits, OnFailure, Plugin, PluginSource},
    draft::Grants,
    spec::counts,
    value::{Name, PluginId, SigningKey},
};

/// The most grants of one kind that a plugin may ask for.
const MAX_ASKED: usize = 4096;

/// Where code came from, so that a tenant's limits can be applied to it again later.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "from", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Provenance {
    /// A stock plugin.
    Stock,
    /// A file of the operator's.
    File,
    /// A tenant's upload, or a ConfigMap.
    Upload,
    /// Only a resource's status says so, which proves nothing.
    Unverified,
    /// A registry.
    Registry {
        /// `HOST/NAME`.
        repository: String,
        /// The keys whose signature it had.
        signed_by: Vec<SigningKey>,
    },
}

impl Forest {
    /// The plugin's tenant with its policy, unless it is provider-wide.
    fn policy_of<'a>(&self, plugin: &'a Plugin) -> Result<Option<(&'a Name, &Policy)>, String> {
        let Some(name) = &plugin.tenant else { return Ok(None) };
        Ok(Some((name, &self.get(name).map_err(|error| format!("tenant: {error}"))?.policy)))
    }

    /// What is wrong with each of these documents that can be told without its code.
    pub fn plugin_flaws<'a>(
        &self,
        plugins: impl IntoIterator<Item = &'a Plugin>,
    ) -> Vec<(&'a Plugin, ConfigErrors)> {
        let mut seen = HashSet::<PluginId>::new();
        let mut check = |plugin: &Plugin| {
            if !seen.insert(plugin.id()) {
                return Err("it is defined twice: keep one, or rename the other".to_owned());
            }
            self.policy_of(plugin)?;
            if plugin.is_enforcing() && plugin.on_failure == OnFailure::Skip {
                return Err(
                    "an enforcing or trusted plugin can't be skipped: remove `onFailure: skip`".into()
                );
            }
            plugin.selector.check()?;
            plugin.grants.problem("grants").map_or(Ok(()), Err)?;
            Ok(plugin.rollout.iter().try_for_each(|rollout| rollout.check())?)
        };
        let flaw = |plugin: &'a Plugin| {
            let found = check(plugin).err().map(|why| plugin.problem(why));
            Some((plugin, plugin.unreadable.clone().or(found)?))
        };
        plugins.into_iter().filter_map(flaw).collect()
    }

    /// The grants that a revision of `plugin` gets: those that it asks for, within those that are `listed`.
    ///
    /// A revision that `has_loaded` before goes by the list of its own time. It is an error if code that isn't stock
    /// asks for more than its document allows, or if its tenant's `grantable` doesn't cover the result.
    pub fn grant(
        &self,
        plugin: &Plugin,
        (provenance, has_loaded): (&Provenance, bool),
        listed: &GrantLimits,
        asked: Grants,
    ) -> Result<Grants, String> {
        let count = asked.write.len().max(asked.cluster.len());
        if let Some(excess) = counts::excess(count, MAX_ASKED) {
            return Err(format!("settings: it asks for too many grants: {excess}"));
        }
        let grants = if *provenance == Provenance::Stock || plugin.is_under_test {
            listed.narrow(asked)
        } else if has_loaded {
            let grants = basic_grants::bound(listed).narrow(asked);
            // What has since been struck from the list is taken from it too.
            let is_comparable =
                plugin.unreadable.is_none() && !matches!(plugin.source, PluginSource::Stock(_));
            if is_comparable && plugin.grants != *listed {
                basic_grants::check(&grants, &plugin.grants)?;
            }
            grants
        } else {
            basic_grants::check(&asked, listed)?;
            basic_grants::bound(listed).narrow(asked)
        };
        let Some((name, policy)) = self.policy_of(plugin)? else { return Ok(grants) };
        match &grants.beyond(&policy.grantable)[..] {
            [] => Ok(grants),
            beyond => Err(format!(
                "settings: it asks for {}, which tenant {name} can't grant: add that to the tenant's `grantable`",
                beyond[..beyond.len().min(10)].join(", ")
            )),
        }
    }

    /// Whether the host may read `source` for whoever wrote `plugin`.
    pub fn may_read(&self, plugin: &Plugin, source: &PluginSource) -> Result<(), String> {
        let is_delegated = plugin.is_delegated();
        match (source, self.policy_of(plugin)?) {
            (PluginSource::File(_), _) if is_delegated => {
                Err("source: only the operator can name a file: use stock:NAME, configmap:NAME/KEY or oci://"
                    .into())
            }
            (PluginSource::Oci(_), Some((name, policy))) if is_delegated && !policy.has_registries => {
                Err(format!(
                    "source: the operator has given tenant {name} no `limits.registries`: ask for one, or use a ConfigMap"
                ))
            }
            (PluginSource::ConfigMap { .. }, _) if plugin.home.is_none() => {
                Err("source: only a custom resource can name a ConfigMap: name the .wasm file".into())
            }
            _ => Ok(()),
        }
    }

    /// The keys whose signatures matter for `plugin`, if it may come from `repository` at all.
    pub fn keys_for(&self, plugin: &Plugin, repository: &str) -> Result<Vec<SigningKey>, String> {
        let Some((name, policy)) = self.policy_of(plugin)? else { return Ok(Vec::new()) };
        let host = repository.split('/').next().unwrap_or_default();
        if !policy.list(List::Registries).allows(&[repository, host]) {
            return Err(format!("{repository} isn't in the `limits.registries` of tenant {name}"));
        }
        Ok(policy.signers.iter().flat_map(|(_, keys)| keys.clone()).collect())
    }

    /// Whether the plugin's tenant takes code that came this way.
    pub fn admit(&self, plugin: &Plugin, provenance: &Provenance) -> Result<(), String> {
        let Some((name, policy)) = self.policy_of(plugin)? else { return Ok(()) };
        match provenance {
            Provenance::Stock => Ok(()),
            Provenance::Unverified => Err("its code has yet to be fetched".into()),
            Provenance::Registry { repository, signed_by } => {
                self.keys_for(plugin, repository)?;
                match policy.signers.iter().find(|(_, keys)| !keys.iter().any(|key| signed_by.contains(key)))
                {
                    None => Ok(()),
                    Some((tenant, _)) => Err(format!(
                        "it has no signature by a key in the `limits.signingKeys` of tenant {tenant}: sign it with `cosign sign --key`"
                    )),
                }
            }
            _ if policy.signers.is_empty() && policy.list(List::Registries).allows_everything() => Ok(()),
            _ => Err(format!(
                "tenant {name} has `limits.registries` or `limits.signingKeys`: use an oci:// or stock: source"
            )),
        }
    }
}

/// Puts the plugins that apply to `tenant` in the order in which they run.
///
/// Ordinary plugins run from the provider down, then enforcing ones from the tenant up, so that the
/// highest authority has the last word.
pub fn run_order<T>(tenant: &EffectiveTenant, plugins: &mut [T], document: impl Fn(&T) -> &Plugin) {
    plugins.sort_by_cached_key(|item| {
        let plugin = document(item);
        let depth =
            tenant.path().position(|name| Some(name) == plugin.tenant.as_ref()).map_or(0, |index| index + 1);
        let turn = if plugin.is_enforcing() { 2 * MAX_DEPTH + 1 - depth } else { depth };
        (turn, plugin.order, plugin.name.clone())
    });
}
