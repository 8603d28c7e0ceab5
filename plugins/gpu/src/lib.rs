//! Fits a worker that asks for GPUs to the cluster's vendor and models.

use std::collections::{BTreeMap, BTreeSet};

use hodei_plugin_sdk::{Context, Error, Grants, Placement, Plugin, Pod, Result, cluster, export, json, key};
use schemars::JsonSchema;
use serde::Deserialize;

/// What the provider writes unless its `gpu` settings say otherwise.
const BASE: (&str, &str) = ("nvidia.com/gpu", "nvidia.com/gpu.product");

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Gpu {
    /// It decides the resource, the taint and the label of the model; nvidia if unset.
    vendor: Vendor,
    /// The node label that names the model, if not the vendor's.
    type_label: Option<String>,
    /// From a type that requests may name to that label's value. These need no node yet.
    types: BTreeMap<String, String>,
    /// The size of /dev/shm, such as 8Gi. It counts against the worker's memory.
    shared_memory: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Vendor {
    #[default]
    Nvidia,
    Amd,
    Intel,
}

fn selector(label: &str) -> String {
    format!("spec.nodeSelector{}", key(label))
}

impl Gpu {
    /// The resource, and the label of the model.
    fn names(&self) -> (&str, &str) {
        let (resource, label) = match self.vendor {
            Vendor::Nvidia => BASE,
            Vendor::Amd => ("amd.com/gpu", "amd.com/gpu.product-name"),
            Vendor::Intel => ("gpu.intel.com/i915", "gpu.intel.com/product"),
        };
        (resource, self.type_label.as_deref().unwrap_or(label))
    }

    /// The label's value for a type that a setting or a node offers.
    fn model(&self, wanted: String) -> Result<String> {
        if let Some(model) =
            self.types.get(&wanted).or_else(|| self.types.values().find(|model| **model == wanted))
        {
            return Ok(model.clone());
        }
        let nodes = cluster::nodes()?.into_iter().filter_map(|mut node| node.labels.remove(self.names().1));
        let offered: BTreeSet<String> = nodes.chain(self.types.keys().cloned()).collect();
        if offered.contains(&wanted) {
            return Ok(wanted);
        }
        let offered = if offered.is_empty() { "none".to_owned() } else { Vec::from_iter(offered).join(", ") };
        Err(Error::reject(format!("no node or setting offers the GPU type `{wanted}`; on offer: {offered}")))
    }
}

impl Plugin for Gpu {
    fn grants(&self) -> Result<Grants> {
        let (resource, label) = self.names();
        let mut grants = Grants::new().write(Placement::TOLERATIONS).write(selector(label)).cluster("nodes");
        if label != BASE.1 {
            grants = grants.write(selector(BASE.1));
        }
        if resource != BASE.0 {
            for name in [resource, BASE.0] {
                grants = grants
                    .worker(&format!("resources.requests[{name}]"))
                    .worker(&format!("resources.limits[{name}]"));
            }
        }
        Ok(if self.shared_memory.is_some() {
            grants.volume("shm").worker("volumeMounts[/dev/shm]")
        } else {
            grants
        })
    }

    fn customize(&self, _: &Context, pod: &Pod) -> Result {
        let ((resource, label), worker) = (self.names(), pod.worker());
        let [base, own] = [BASE.0, resource].map(|name| worker.resource(name));
        if !(pod.has(&base[1])? || pod.has(&own[1])?) {
            return Ok(());
        }
        // Kubernetes has given another tool's pod a request beside its limit.
        for (base, own) in base.iter().zip(&own).filter(|(base, own)| base != own) {
            if let Some(count) = pod.get::<String>(base)? {
                pod.remove(base)?;
                pod.set(own, count)?;
            }
        }
        pod.append(
            Placement::TOLERATIONS,
            json!({"key": resource, "operator": "Exists", "effect": "NoSchedule"}),
        )?;

        if let Some(wanted) = pod.get(&selector(BASE.1))?.or(pod.get(&selector(label))?) {
            pod.set(&selector(label), self.model(wanted)?)?;
            if label != BASE.1 {
                pod.remove(&selector(BASE.1))?;
            }
        }
        if let Some(size) = &self.shared_memory
            && worker.mount("/dev/shm", json!({"name": "shm"}))?
        {
            pod.add_volume("shm", json!({"emptyDir": {"medium": "Memory", "sizeLimit": size}}))?;
        }
        Ok(())
    }
}

export!(Gpu: customize);
