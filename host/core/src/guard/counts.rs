//! How many items the final pod has. It comes first, since these bound the work of every other check.

use serde_json::Value;

use super::Guard;
use crate::{
    containers::containers,
    draft::Path,
    object::{fields, items},
    spec::counts::{self, CONTAINERS, ITEMS, KEYS, VARIABLES, VOLUMES},
};

/// The provider, the tenants and the plugins together may add as many as a request may have.
const ROOM: usize = 2;

impl Guard<'_> {
    pub(super) fn counts(&mut self) {
        let pod = self.draft.pod();
        self.count(|| Path::of(["spec", "containers"]), containers(pod).count(), CONTAINERS);
        let len = |value: &Value| items(value).count() + fields(value).count();
        for (parent, field, most) in [
            ("metadata", "labels", KEYS),
            ("metadata", "annotations", KEYS),
            ("spec", "nodeSelector", KEYS),
            ("spec", "volumes", VOLUMES),
            ("spec", "tolerations", ITEMS),
            ("spec", "imagePullSecrets", ITEMS),
        ] {
            self.count(|| Path::of([parent, field]), len(&pod[parent][field]), most * ROOM);
        }
        for container in containers(pod).take(CONTAINERS) {
            for (field, most) in [("env", VARIABLES), ("envFrom", ITEMS), ("volumeMounts", VOLUMES)] {
                self.count(|| container.path().join([field]), len(&container.value[field]), most * ROOM);
            }
        }
    }

    fn count(&mut self, path: impl Fn() -> Path, count: usize, most: usize) {
        counts::excess(count, most).into_iter().for_each(|problem| self.report(path(), problem));
    }
}
