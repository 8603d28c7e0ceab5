//! Makes sub-tenants' namespaces, and keeps the objects in them as they should be.

use std::collections::HashMap;

use hodei_k8s_cluster::{Cluster, ClusterError, ClusterErrorKind, Collection};
use hodei_k8s_core::{
    object::{is_deleting, texts},
    resource::{
        namespace::{self, Mark},
        propagation::{self, Objects, Step},
    },
};
use serde_json::{Value, json};

use super::{ResourceController, everywhere, namespaces};
use crate::{Name, cache::Mirror, workers::Tracker};

/// The clashes and failures in each namespace.
pub(super) type Notes = HashMap<Name, Vec<String>>;

/// These come before the binding that lets workers be made, and it waits for them.
const FIRST: [&str; 2] = ["networkpolicies", "serviceaccounts"];

impl ResourceController {
    pub(super) async fn keep_hierarchy(&self, tracker: &Tracker) -> Notes {
        let (desired, mut notes) = (tracker.policies.desired(), Notes::new());
        let Some(hierarchy) = &desired.config.provider.hierarchy else { return notes };
        let (cluster, existing) = (&tracker.cluster, self.mirrors.get(&namespaces()));
        let find = |name: &Name| existing.within("")?.get(name.as_str());
        for (name, metadata) in namespace::plan(&desired.config, &desired.forest, find) {
            let written = match find(&name) {
                None => cluster.create(&namespaces(), &json!({"metadata": metadata}), &[]).await.map(drop),
                Some(found) if is_deleting(found) || Mark::read(found, &desired.config.id).is_none() => {
                    continue;
                }
                Some(found) => {
                    let Some(mut patch) = namespace::repair_patch(found, &metadata) else { continue };
                    patch["metadata"]["resourceVersion"] = found["metadata"]["resourceVersion"].clone();
                    cluster.patch(&namespaces(), name.as_str(), &patch, &[]).await.map(drop)
                }
            };
            notes
                .entry(name)
                .or_default()
                .extend(written.err().filter(|error| !error.is_race()).map(|error| error.to_string()));
        }

        let mut kinds = hierarchy.kinds();
        kinds.sort_by_key(|(kind, _)| !FIRST.contains(&kind.plural.as_str()));
        let mirrors: Vec<_> = kinds.iter().map(|(kind, _)| self.mirrors.get(&everywhere(kind))).collect();
        let (default_objects, none) =
            (namespace::default_objects(&desired.config, hierarchy), Objects::new());
        for (name, found) in existing.objects().filter(|(_, found)| !is_deleting(found)) {
            let (Ok(name), Some(mark)) = (name.parse::<Name>(), Mark::read(found, &desired.config.id)) else {
                continue;
            };
            let notes = notes.entry(name.clone()).or_default();
            for ((kind, is_copied), mirror) in kinds.iter().zip(&mirrors) {
                let plural = kind.plural.as_str();
                let own =
                    default_objects.iter().filter(|(kind, _)| *kind == plural).map(|(_, object)| object);
                let sources = mark
                    .inherits
                    .iter()
                    .filter(|_| *is_copied)
                    .filter_map(|above| Some((above, mirror.within(above.as_str())?)));
                let steps = propagation::plan(
                    own,
                    sources,
                    kind.except.as_ref(),
                    mirror.within(name.as_str()).unwrap_or(&none),
                );
                let (collection, mut is_done) =
                    (Collection::new(&kind.api_version, plural, Some(&name)), mirror.is_listed());
                for step in steps.into_iter().filter(|_| mirror.is_listed()) {
                    if let Step::Clash(clash) = &step {
                        notes.push(format!("{plural}/{clash} is someone else's, so the inherited one isn't copied: rename one"));
                    }
                    if let Err(error) = take(cluster, &collection, mirror, step).await
                        && !error.is_race()
                    {
                        notes.push(error.to_string());
                        is_done = false;
                    }
                }
                if !is_done && FIRST.contains(&plural) {
                    break;
                }
            }
        }
        notes
    }
}

async fn take(
    cluster: &Cluster,
    collection: &Collection,
    mirror: &Mirror<Value>,
    step: Step,
) -> Result<(), ClusterError> {
    let text =
        |object: &Value, field: &str| object["metadata"][field].as_str().unwrap_or_default().to_owned();
    let delete = async |found: &Value| {
        let version = text(found, "resourceVersion");
        cluster.delete(collection, &text(found, "name"), &text(found, "uid"), Some(&version)).await.map(drop)
    };
    let (found, mut wanted) = match step {
        Step::Clash(_) => return Ok(()),
        Step::Delete(found) => return delete(&found).await,
        Step::Create(wanted) => (None, wanted),
        Step::Repair(found, wanted) => (Some(found), wanted),
    };
    // Only custom kinds have to name their type, and their objects always do.
    if let Some((_, sample)) = mirror.objects().next().filter(|(_, sample)| sample["kind"].is_string()) {
        (wanted["apiVersion"], wanted["kind"]) = (sample["apiVersion"].clone(), sample["kind"].clone());
    }
    let secrets = texts(&wanted["data"]);
    let Some(found) = found else { return cluster.create(collection, &wanted, &secrets).await.map(drop) };
    wanted["metadata"]["resourceVersion"] = found["metadata"]["resourceVersion"].clone();
    match cluster.replace(collection, &text(&found, "name"), &wanted, &secrets).await {
        // A field that can't change differs, such as a binding's role. The next pass makes it anew.
        Err(error) if error.kind() == ClusterErrorKind::Invalid => delete(&found).await,
        reply => reply.map(drop),
    }
}
