//! A tenant as people see it: each setting with the ancestor that it came from, and as documents.

use serde::Serialize;
use serde_json::{Value, json};

use super::{EffectiveTenant, List, run_order};
use crate::{
    config::{API_VERSION, Configuration, Defaults, Plugin, PluginSource, Tenant},
    object::fields,
};

/// One setting in force.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Setting {
    /// Such as `limits.podSecurity`.
    pub field: String,
    /// Its value.
    pub value: Value,
    /// The tenant that set it, `provider`, or `built-in`.
    pub from: String,
}

/// Drops what is unset. An empty list stays if it `means_none`, as an allow-list does.
fn pruned(value: Value, means_none: bool) -> Value {
    let Value::Object(all) = value else { return value };
    let kept = all.into_iter().map(|(name, value)| {
        let value = if name == "settings" {
            value
        } else {
            pruned(value, means_none || ["limits", "grantable", "grants"].contains(&&*name))
        };
        (name, value)
    });
    kept.filter(|(_, value)| {
        !(value.is_null() || *value == json!({}) || (*value == json!([]) && !means_none))
    })
    .collect()
}

fn leaves(value: &Value, at: &str, from: &str, found: &mut Vec<Setting>) {
    if value.is_object() {
        let step = |name: &String| {
            if name.contains(['.', '/']) { format!("{at}[{name}]") } else { format!("{at}.{name}") }
        };
        return fields(value).for_each(|(name, inner)| leaves(inner, &step(name), from, found));
    }
    // Each level's quota and allow-lists hold too, and default lists add up. Otherwise the nearest wins.
    let is_kept = |old: &Setting| {
        old.from != "built-in"
            && (at.starts_with(".quota") || (value.is_array() && !at.starts_with(".grantable")))
    };
    found.retain(|old| old.field != at[1..] || is_kept(old));
    found.push(Setting { field: at[1..].to_owned(), value: value.clone(), from: from.to_owned() });
}

fn documents_of<'a>(
    config: &'a Configuration,
    tenant: &'a EffectiveTenant,
) -> impl Iterator<Item = &'a Tenant> {
    tenant.path().filter_map(|name| config.tenants.iter().find(|known| known.name == *name))
}

/// The tenant's defaults, limits, quotas, grants and time-outs.
pub fn settings(config: &Configuration, tenant: &EffectiveTenant) -> Vec<Setting> {
    let (provider, mut found) = (&config.provider, Vec::new());
    let root = super::Policy::of(provider);
    let mut built_in = json!({"limits": {"podSecurity": root.pod_security}, "grantable": root.grantable});
    let top = documents_of(config, tenant).next().filter(|top| top.name == *tenant.top());
    let is_built_in = |list: &List| {
        let given = top.and_then(|top| list.patterns(&top.limits));
        let is_bounded = *list != List::VolumeTypes || !tenant.policy.list(*list).is_unset();
        is_bounded && given.is_none_or(|given| given.iter().any(|pattern| pattern.starts_with('+')))
    };
    for list in List::ALL.into_iter().filter(is_built_in) {
        built_in["limits"][list.names().0] = json!(list.default_patterns());
    }
    leaves(&built_in, "", "built-in", &mut found);
    // A child's list narrows the built-in one, so that has to stay in sight.
    found
        .iter_mut()
        .filter(|row| row.field.starts_with("limits") && row.value.is_array())
        .for_each(|row| row.from = "built-in ".into());
    let limits = json!({"resources": provider.max_resources, "maxLifetime": json!(provider)["maxLifetime"]});
    let own = json!({"defaults": Defaults::of(provider), "timeouts": provider.timeouts, "limits": limits});
    leaves(&pruned(own, false), "", "provider", &mut found);
    let owners = config.namespace_owners();
    for document in documents_of(config, tenant) {
        let spec = json!({"defaults": document.defaults, "limits": document.limits, "quota": document.quota, "weight": document.weight.filter(|_| document.name == tenant.name), "grantable": document.grantable, "timeouts": document.timeouts});
        if document.namespace.as_ref().is_some_and(|namespace| owners.contains_key(namespace)) {
            let fresh = List::ALL
                .into_iter()
                .filter(|list| list.is_namespaced() && list.patterns(&document.limits).is_some());
            fresh.for_each(|list| found.retain(|row| row.field != format!("limits.{}", list.names().0)));
        }
        leaves(&pruned(spec, false), "", document.name.as_str(), &mut found);
    }
    found.iter_mut().for_each(|row| row.from = row.from.trim_end().to_owned());
    found.sort_by(|a, b| a.field.cmp(&b.field));
    found
}

/// The plugins that apply to the tenant, in the order in which they run.
pub fn plugins<'a>(config: &'a Configuration, tenant: &EffectiveTenant) -> Vec<&'a Plugin> {
    let applies =
        |plugin: &&Plugin| plugin.tenant.as_ref().is_none_or(|owner| tenant.path().any(|name| name == owner));
    let mut plugins: Vec<_> = config.plugins.iter().filter(applies).collect();
    run_order(tenant, &mut plugins, |plugin| plugin);
    plugins
}

/// The documents that give the tenant's workers the same pods with no cluster. Code that isn't named by
/// `stock:` or `oci://` is expected beside them, as `TENANT.NAME.wasm`.
pub fn export(config: &Configuration, tenant: &EffectiveTenant) -> Vec<Value> {
    let document = |kind: &str, name: &str, spec: Value| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": pruned(spec, false)});
    let changed = |given: Value, plain: Value| -> Value {
        fields(&given)
            .filter(|(name, value)| plain[name] != **value)
            .map(|(name, value)| (name, value.clone()))
            .collect()
    };
    let plain = crate::config::KubernetesConfig::default();
    let provider = changed(json!(config.provider.clone().with_local_settings_of(&plain)), json!(plain));
    let mut documents = vec![document(
        "Provider",
        config.id.as_str(),
        changed(provider, json!({"hierarchy": config.provider.hierarchy})),
    )];
    documents.extend(
        documents_of(config, tenant).map(|one| {
            document("Tenant", one.name.as_str(), json!(Tenant { cascade: false, ..one.clone() }))
        }),
    );
    for plugin in plugins(config, tenant) {
        let mut spec = plugin.said();
        if !matches!(plugin.source, PluginSource::Stock(_) | PluginSource::Oci(_)) {
            spec["source"] = format!("./{}.wasm", plugin.id().to_string().replace('/', ".")).into();
        }
        spec["tenant"] = json!(plugin.tenant);
        documents.push(document("Plugin", plugin.name.as_str(), spec));
    }
    documents
}
