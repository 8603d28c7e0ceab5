//! Renders made-up requests, to find the plugins and defaults under which no worker could be made.

use std::collections::BTreeSet;

use hodei_k8s_core::{
    config::{ConfigErrors, Document},
    object::items,
    text::quoted,
};
use serde_json::json;

use crate::{
    Author, ClusterFixture, Configuration, Name, Plugin, PluginId, PluginSource, ProviderError, Renderer,
    Violation, WorkerSpec,
};

/// What went wrong in one render, and the plugin behind it if there is one.
type Faults = BTreeSet<(Option<PluginId>, String)>;

async fn faults(renderer: &Renderer, spec: &WorkerSpec) -> Faults {
    match renderer.render(spec).await {
        Err(ProviderError::PluginFailed { plugin, message, .. }) => {
            [(Some(plugin), format!("it fails: {message}"))].into()
        }
        Err(ProviderError::Violations(all)) => {
            // The image here is made up.
            let relevant =
                all.into_iter().filter(|one| one.path.to_string() != "spec.containers[worker].image");
            let blame = |one: Violation| match &one.author {
                Author::Plugin(plugin) => Some((Some(plugin.clone()), one.to_string())),
                Author::Tenant(_) => Some((None, one.to_string())),
                _ => None,
            };
            relevant.filter_map(blame).collect()
        }
        _ => Faults::new(),
    }
}

/// A `patch` whose template has containers, and no word on which is the worker, only adds them beside it.
fn unclaimed_containers(plugin: &Plugin) -> Option<String> {
    let is_patch = matches!(&plugin.source, PluginSource::Stock(name) if name.as_str() == "patch");
    let containers = items(&plugin.settings["pod"]["spec"]["containers"]).filter(|it| it["$patch"].is_null());
    let names: Vec<_> = containers.filter_map(|container| container["name"].as_str()).collect();
    let first = names
        .first()
        .filter(|_| is_patch && plugin.settings["container"].is_null() && !names.contains(&"worker"))?;
    Some(plugin.problem(format_args!(
        "settings.pod: the template has no container `worker`, so {} runs beside the worker. If it stands for the worker, set `container` to its name",
        quoted(first)
)).to_string())
}

/// The warnings and the errors. A fault is an error if a plugin has it for two requests that have nothing in common.
pub(super) async fn findings(renderer: &Renderer, config: &Configuration) -> (Vec<String>, ConfigErrors) {
    let (mut warnings, mut errors) =
        (Vec::from_iter(config.plugins.iter().filter_map(unclaimed_containers)), ConfigErrors::default());
    let node =
        json!({"nodes": [{"name": "node", "allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"}}]});
    let with_node = renderer.seeing(serde_json::from_value::<ClusterFixture>(node).unwrap_or_default());
    let tenants = config.tenants.iter().map(|tenant| tenant.name.clone()).chain([Name::default()]);
    let selective = config.plugins.iter().filter(|plugin| !plugin.selector.match_labels.is_empty());
    let selected = selective
        .map(|plugin| (plugin.tenant.clone().unwrap_or_default(), plugin.selector.match_labels.clone()));
    let mut seen = Faults::new();
    for (tenant, labels) in
        tenants.map(|tenant| (tenant, Default::default())).chain(selected).collect::<BTreeSet<_>>()
    {
        let mut spec = WorkerSpec::new("image");
        (spec.tenant, spec.labels) = (tenant.clone(), labels);
        let plain = faults(renderer, &spec).await;
        if plain.is_empty() {
            continue;
        }
        (spec.image, spec.command) = ("registry.example/team/other:1".into(), vec!["run".into()]);
        spec.resources =
            serde_json::from_value(json!({"cpu": "1m", "memory": "8Mi", "disk": "1Mi"})).unwrap_or_default();
        let full = faults(&with_node, &spec).await;
        for fault in plain.into_iter().filter(|fault| fault.0.is_none() || seen.insert(fault.clone())) {
            let plugin = config.plugins.iter().find(|plugin| Some(plugin.id()) == fault.0);
            // One that reads the cluster may fail only because there is none here.
            let reads_cluster = |plugin: &Plugin| plugin.grants.cluster.iter().flatten().next().is_some();
            match plugin.filter(|plugin| full.contains(&fault) && !reads_cluster(plugin)) {
                Some(plugin) => errors.add(
                    plugin.problem(format_args!("no worker of tenant {tenant} can be made: {}", fault.1)),
                ),
                None => {
                    let plugin = fault
                        .0
                        .map(|plugin| format!("plugin {plugin}: "))
                        .filter(|_| fault.1.starts_with("it fails"));
                    warnings.push(format!("tenant {tenant}: {}{}", plugin.unwrap_or_default(), fault.1));
                }
            }
        }
    }
    (warnings, errors)
}
