//! Hashes of a draft's fields, by which a later draft is told from it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    config::{Configuration, WorkerPool},
    draft::{Draft, Path, shape::Shape},
    object::names,
    pod,
    tenant::EffectiveTenant,
    value::{Digest, WorkerId},
};

/// A map or a list with more keys than this has one hash, so that the annotation stays small.
const MAX_KEYS: usize = 24;
/// As deep as `spec.containers[worker].image`.
const MAX_DEPTH: usize = 4;

/// A short hash for each field of a pod, by path.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint(BTreeMap<String, String>);

impl Fingerprint {
    /// That of a draft after `customize`, and of the data of the ConfigMaps that its plugins asked for.
    pub fn of(mut draft: Draft, tenant: &EffectiveTenant, config_maps: &[Value]) -> Self {
        pod::fill_limits(&mut draft, tenant, &Default::default());
        let mut print = Self::default();
        for steps in [["metadata", "labels"], ["metadata", "annotations"]] {
            let map = Path::of(steps);
            let mut keys = draft.keys(&map);
            keys.retain(|key| !names::is_reserved_key(key));
            print.add_each(&draft, &map, &keys);
        }
        print.add_each(&draft, &Path::of(["spec"]), &draft.keys(&Path::of(["spec"])));
        if !config_maps.is_empty() {
            print.set("ConfigMaps".into(), &json!(config_maps));
        }
        print
    }

    fn set(&mut self, name: String, value: &Value) {
        self.0.insert(name, Digest::of_json(value.clone()).short());
    }

    fn add_each(&mut self, draft: &Draft, parent: &Path, keys: &[String]) {
        let children = keys.iter().map(|key| parent.join([key]));
        if keys.len() > MAX_KEYS && Shape::at(&parent.0).takes_keys() {
            let all: Vec<_> = children.map(|path| (draft.get(&path), path)).collect();
            return self.set(parent.to_string(), &json!(all));
        }
        for path in children {
            // The order of init containers matters, so only `containers` is opened.
            if path.0[..2] == ["spec", "containers"] && path.0.len() < MAX_DEPTH {
                self.add_each(draft, &path, &draft.keys(&path));
            } else if let Some(value) = draft.get(&path) {
                self.set(path.to_string(), value);
            }
        }
    }

    /// The fields in which the two differ, up to a dozen.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let all: BTreeSet<_> = self.0.keys().chain(other.0.keys()).collect();
        all.into_iter().filter(|path| self.0.get(*path) != other.0.get(*path)).take(12).cloned().collect()
    }
}

/// A digest that changes with the pool's template, the settings, or the way in which they make a base pod.
pub fn inputs(config: &Configuration, pool: &WorkerPool, tenant: &EffectiveTenant) -> Digest {
    let request = pool.template.request(WorkerId::NIL, &pool.tenant);
    let base = pod::base(&config.id, &config.provider, tenant, &request).ok();
    let path: Vec<_> = tenant.path().collect();
    Digest::of_json(json!([
        pod::request_hash(&request),
        path,
        base.map(|base| Fingerprint::of(base, tenant, &[]))
    ]))
}
