//! Writes layers of defaults into a pod, the nearest on top, and notes who wrote what.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Value, json};

use crate::{
    config::{Defaults, KubernetesConfig},
    draft::{Author, Draft, Path},
    object::{items, names::WORKER},
    spec::{Amounts, InvalidSpec, WorkerSpec},
    tenant::EffectiveTenant,
    value::duration,
};

pub(super) fn worker() -> Path {
    Path::of(["spec", "containers", WORKER])
}

pub(super) fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

pub(super) struct Base<'a> {
    pub pod: Value,
    pub origins: Vec<(Path, Author)>,
    /// The nearest comes last.
    layers: Vec<&'a (Author, Defaults)>,
    /// The fields that the pod came with, which stay as they are.
    given: BTreeSet<Path>,
    /// Takes what would be written to those.
    discarded: Value,
}

impl<'a> Base<'a> {
    /// Nothing replaces a field of `pod` that is among its `origins`.
    pub fn new(pod: Value, origins: Vec<(Path, Author)>, layers: Vec<&'a (Author, Defaults)>) -> Self {
        let given = origins.iter().map(|(path, _)| path.clone()).collect();
        Self { pod, origins, layers, given, discarded: Value::Null }
    }

    pub fn into_draft(self, provider: &KubernetesConfig) -> Result<Draft, InvalidSpec> {
        let (draft, limit) = (Draft::with_origins(self.pod, self.origins), provider.sandbox.pod_size);
        let fix =
            || format!("the pod is over `sandbox.podSize` ({limit} bytes): mount large values as a volume");
        if draft.size() <= limit { Ok(draft) } else { Err(InvalidSpec::new("env", fix())) }
    }

    /// Notes that `author` writes `path`, unless it is given. Says whether it does.
    fn claim(&mut self, path: Path, author: &Author) -> bool {
        let is_free = !self.given.contains(&path);
        self.origins.extend(is_free.then(|| (path, author.clone())));
        is_free
    }

    /// The field at `steps` of the pod, which `author` is about to write.
    pub fn field<const N: usize>(&mut self, steps: [&str; N], author: &Author) -> &mut Value {
        if !self.claim(Path::of(steps), author) {
            return &mut self.discarded;
        }
        steps.into_iter().fold(&mut self.pod, |value, step| &mut value[step])
    }

    /// The field at `steps` of the worker's container, which `author` is about to write.
    pub fn worker_field<const N: usize>(&mut self, steps: [&str; N], author: &Author) -> &mut Value {
        let index = items(&self.pod["spec"]["containers"]).position(|container| container["name"] == WORKER);
        let Some(index) = index.filter(|_| self.claim(worker().join(steps), author)) else {
            return &mut self.discarded;
        };
        steps.into_iter().fold(&mut self.pod["spec"]["containers"][index], |value, step| &mut value[step])
    }

    /// The nearest layer's value of something, with that layer's index and author.
    pub fn nearest<T>(&self, pick: impl Fn(&'a Defaults) -> Option<T>) -> Option<(T, usize, &'a Author)> {
        self.layers
            .iter()
            .enumerate()
            .rev()
            .find_map(|(index, (author, layer))| Some((pick(layer)?, index, author)))
    }

    fn map(&mut self, [parent, map]: [&str; 2], entries: &BTreeMap<String, String>, author: &Author) {
        for (key, value) in entries {
            *self.field([parent, map, key], author) = value.as_str().into();
        }
    }

    pub fn layered_fields(&mut self) {
        let present = |list| items(&self.pod["spec"][list]).map(move |item| (list, item.clone()));
        let mut listed: HashSet<_> = present("tolerations").chain(present("imagePullSecrets")).collect();
        for (author, layer) in self.layers.clone() {
            self.map(["metadata", "labels"], &layer.labels, author);
            self.map(["metadata", "annotations"], &layer.annotations, author);
            self.map(["spec", "nodeSelector"], &layer.node_selector, author);
            let tolerations = layer.tolerations.iter().map(|toleration| {
                let item = json!(toleration);
                ("tolerations", Path::of(["spec", "tolerations"]).item(&item), item)
            });
            let secrets = layer.image_pull_secrets.iter().map(|name| {
                ("imagePullSecrets", Path::of(["spec", "imagePullSecrets", name]), json!({"name": name}))
            });
            for (list, path, item) in tolerations.chain(secrets) {
                if listed.insert((list, item.clone())) {
                    push(&mut self.pod["spec"][list], item);
                }
                self.origins.push((path, author.clone()));
            }
            if let Some(account) = &layer.service_account {
                *self.field(["spec", "serviceAccountName"], author) = account.as_str().into();
            }
        }
    }

    pub fn resources(&mut self) {
        for (i, name) in Amounts::NAMES.into_iter().enumerate() {
            // Another tool's pod may state it once for all of its containers.
            if ["requests", "limits"].iter().any(|side| !self.pod["spec"]["resources"][side][name].is_null())
            {
                continue;
            }
            let mut request = self.nearest(|layer| layer.resources.ranges()[i].0);
            let mut limit = self.nearest(|layer| layer.resources.ranges()[i].1);
            // Where two layers disagree, the farther one's value gives way.
            if let Some((low, high)) = request.zip(limit).filter(|(low, high)| low.0 > high.0) {
                (request, limit) =
                    if low.1 > high.1 { (Some(low), Some(low)) } else { (Some(high), Some(high)) };
            }
            for (side, amount) in [("requests", request), ("limits", limit)] {
                if let Some((amount, _, author)) = amount {
                    *self.worker_field(["resources", side, name], author) = json!(amount);
                }
            }
        }
    }

    pub fn hardware(&mut self, provider: &KubernetesConfig, spec: &WorkerSpec) {
        if let Some(architecture) = spec.architecture {
            *self.field(["spec", "nodeSelector", "kubernetes.io/arch"], &Author::Request) =
                json!(architecture);
        }
        let gpu = self.nearest(|layer| layer.resources.gpu.as_ref());
        let Some((gpu, _, author)) = gpu.filter(|(gpu, ..)| gpu.count > 0) else { return };
        *self.worker_field(["resources", "limits", &provider.gpu.resource], author) =
            gpu.count.to_string().into();
        let toleration = json!({"key": provider.gpu.resource, "operator": "Exists", "effect": "NoSchedule"});
        if !items(&self.pod["spec"]["tolerations"]).any(|other| *other == toleration) {
            push(&mut self.pod["spec"]["tolerations"], toleration);
        }
        if let Some(kind) = &gpu.kind {
            *self.field(["spec", "nodeSelector", &provider.gpu.type_label], author) = kind.as_str().into();
        }
    }

    /// An error names the `field` that asked for too long.
    pub fn lifetime(&mut self, tenant: &EffectiveTenant, field: &str) -> Result<(), InvalidSpec> {
        let lifetime = match (self.nearest(|layer| layer.max_lifetime), tenant.policy.max_lifetime) {
            (Some((asked, _, Author::Request)), Some(cap)) if asked > cap => {
                let fix = format!("tenant {} allows at most {}", tenant.name, duration::print(cap));
                return Err(InvalidSpec::new(field, fix));
            }
            (Some((time, _, author)), cap) => Some((cap.map_or(time, |cap| cap.min(time)), author)),
            (None, cap) => cap.map(|cap| (cap, &Author::Provider)),
        };
        if let Some((time, author)) = lifetime {
            *self.field(["spec", "activeDeadlineSeconds"], author) = time.as_secs().max(1).into();
        }
        Ok(())
    }

    pub fn user(&mut self) {
        if let Some((user, _, author)) = self.nearest(|layer| layer.run_as_user) {
            *self.field(["spec", "securityContext", "runAsUser"], author) = user.into();
        }
    }
}
