//! Keeps the objects of one kind, in a namespace that the provider made, as its ancestors have them.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::{
    config::Selector,
    object::{fields, items, names},
    value::Name,
};

/// Label: the namespace that a copy's source is in, or `hodei.io` for the provider's own objects.
const SOURCE: &str = "hodei.io/inherited-from";
/// Label: `false` keeps an object from being copied.
const OPT_OUT: &str = "hodei.io/propagate";

/// A tool that finds its own keys on a copy would prune it.
#[rustfmt::skip]
const TRACKING: &[&str] = &[
    "app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "argocd.argoproj.io/", "fluxcd.io/", "meta.helm.sh/",
    "configmanagement.gke.io/", "configsync.gke.io/", "config.k8s.io/", "kapp.k14s.io/", "objectset.rio.cattle.io/",
    "applyset.kubernetes.io/", "kubectl.kubernetes.io/last-applied-configuration",
];

/// One namespace's objects of one kind, by name.
pub type Objects = BTreeMap<String, Value>;

/// What has to be done about one object.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// Create this.
    Create(Value),
    /// Replace the first with the second.
    Repair(Value, Value),
    /// Delete this.
    Delete(Value),
    /// Someone else's object has this name, and stays.
    Clash(String),
}

/// The object without its identity, its status and any tool's tracking keys.
fn essence(object: &Value) -> Value {
    let is_content = |name: &str| !["metadata", "status", "kind", "apiVersion"].contains(&name);
    let mut essence: Value = fields(object)
        .filter(|(name, _)| is_content(name))
        .map(|(name, value)| (name, value.clone()))
        .collect();
    essence["metadata"]["name"] = object["metadata"]["name"].clone();
    for map in ["labels", "annotations"] {
        let kept = fields(&object["metadata"][map])
            .filter(|(key, _)| !TRACKING.iter().any(|mark| key.contains(mark)));
        essence["metadata"][map] =
            Map::from_iter(kept.map(|(key, value)| (key.clone(), value.clone()))).into();
    }
    essence
}

/// What Kubernetes or the provider made for one namespace means nothing in another.
fn is_to_be_copied(name: &str, object: &Value, except: Option<&Selector>) -> bool {
    let labels: BTreeMap<String, String> =
        serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default();
    let is_local = names::is_of_a_worker(name)
        || name == "kube-root-ca.crt"
        || object["type"] == "kubernetes.io/service-account-token"
        || object["type"] == "helm.sh/release.v1"
        || items(&object["metadata"]["ownerReferences"]).any(|owner| owner["kind"] == "Pod");
    let is_excepted = labels.get(OPT_OUT).is_some_and(|value| value == "false")
        || except.is_some_and(|except| except.matches(&labels));
    !(is_local || is_excepted || labels.contains_key(SOURCE))
}

/// The steps that give `actual` the provider's `own` objects, and copies from `sources`. The first with a name wins.
pub fn plan<'a>(
    own: impl Iterator<Item = &'a Value>,
    sources: impl Iterator<Item = (&'a Name, &'a Objects)>,
    except: Option<&Selector>,
    actual: &Objects,
) -> Vec<Step> {
    let copies = sources.flat_map(|(namespace, objects)| {
        objects
            .iter()
            .filter(|(name, object)| is_to_be_copied(name, object, except))
            .map(|(_, object)| (namespace.as_str(), object))
    });
    let mut wanted = Objects::new();
    for (source, object) in own.map(|object| ("hodei.io", object)).chain(copies) {
        let mut copy = essence(object);
        copy["metadata"]["labels"][SOURCE] = source.into();
        wanted.entry(copy["metadata"]["name"].as_str().unwrap_or_default().to_owned()).or_insert(copy);
    }
    let is_ours = |object: &Value| !object["metadata"]["labels"][SOURCE].is_null();
    // A cloud identity or a pull secret is added to a service account, and mustn't be undone.
    let is_as_wanted = |found: &Value, wanted: &Value| match &wanted["metadata"]["labels"][SOURCE] {
        source if source == "hodei.io" => {
            fields(wanted).all(|(name, value)| name == "metadata" || found[name] == *value)
        }
        _ => essence(found) == *wanted,
    };
    let unwanted = actual.iter().filter(|(name, object)| is_ours(object) && !wanted.contains_key(*name));
    let mut steps: Vec<_> = unwanted.map(|(_, object)| Step::Delete(object.clone())).collect();
    steps.extend(wanted.into_iter().filter_map(|(name, wanted)| match actual.get(&name) {
        None => Some(Step::Create(wanted)),
        Some(found) if !is_ours(found) => Some(Step::Clash(name)),
        Some(found) => (!is_as_wanted(found, &wanted)).then(|| Step::Repair(found.clone(), wanted)),
    }));
    steps
}
