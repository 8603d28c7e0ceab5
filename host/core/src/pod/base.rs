//! The pod before any plugin: the provider's defaults, the tenants', then the request.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    config::{Defaults, KubernetesConfig, PodSecurity},
    draft::{Author, Draft, Path},
    object::{
        items, literal,
        names::{self, TOKEN_VAR, WORKER},
    },
    spec::{Amounts, InvalidSpec, VolumeSource, WorkerSpec},
    tenant::EffectiveTenant,
    value::{ProviderId, ServerAddress, duration},
};

/// The user of a `restricted` worker whose tenant names none.
pub(super) const NON_ROOT: u32 = 65532;

/// Checks `spec` and drafts its pod. The draft holds no secret.
pub fn base(
    provider_id: &ProviderId,
    provider: &KubernetesConfig,
    tenant: &EffectiveTenant,
    spec: &WorkerSpec,
) -> Result<Draft, InvalidSpec> {
    spec.validate()?;
    if spec.architecture.is_some_and(|wanted| !provider.architectures.contains(&wanted)) {
        return Err(InvalidSpec::new("architecture", "it isn't among the provider's `architectures`"));
    }
    let request = (
        Author::Request,
        Defaults {
            labels: spec.labels.clone(),
            annotations: spec.annotations.clone(),
            resources: spec.resources.clone(),
            max_lifetime: spec.max_lifetime,
            idle_timeout: spec.idle_timeout,
            ..Defaults::default()
        },
    );
    let mut base = Base {
        pod: skeleton(provider_id, provider, tenant, spec),
        origins: vec![(worker().join(["name"]), Author::Provider)],
        layers: tenant.defaults.iter().map(|layer| &**layer).chain([&request]).collect(),
    };
    base.layered_fields();
    base.process(spec);
    base.resources();
    base.hardware(provider, spec);
    base.lifetimes(tenant)?;
    base.security(tenant.policy.pod_security);

    let mut draft = Draft::with_origins(base.pod, base.origins);
    draft.secret_names = spec.secret_env.keys().cloned().collect();
    match provider.sandbox.pod_size {
        limit if draft.size() <= limit => Ok(draft),
        limit => Err(InvalidSpec::new(
            "env",
            format!("the pod is over `sandbox.podSize` ({limit} bytes): mount large values as a volume"),
        )),
    }
}

fn worker() -> Path {
    Path::of(["spec", "containers", WORKER])
}

fn skeleton(
    provider_id: &ProviderId,
    provider: &KubernetesConfig,
    tenant: &EffectiveTenant,
    spec: &WorkerSpec,
) -> Value {
    let address = spec.server_address.as_ref().or(provider.server_address.as_ref());
    let values =
        [Some(spec.id.to_string()), Some(names::pod(spec.id)), address.map(|address| literal(address))];
    let env = names::VARIABLES
        .iter()
        .zip(values)
        .filter_map(|(name, value)| Some(json!({"name": name, "value": value?})));
    // Hodei's agent takes only the host from the address. A request may say otherwise.
    let parts = address.map(|address| ServerAddress::read(address)).into_iter().flat_map(|address| {
        [
            ("HODEI_SERVER_PROTOCOL", address.protocol().to_owned()),
            ("HODEI_SERVER_PORT", address.port.to_string()),
        ]
    });
    let unset = parts.filter(|(name, _)| !spec.env.contains_key(*name));
    let env = env.chain(unset.map(|(name, value)| json!({"name": name, "value": value})));
    let mut pod = json!({
    "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": names::pod(spec.id),
            "namespace": tenant.namespace,
            "labels": {
                "app": "hodei-worker",
                (names::WORKER_ID): spec.id,
                (names::PROVIDER_ID): provider_id,
                (names::MANAGED): "true",
                (names::TENANT): tenant.name,
            },
        },
        "spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "containers": [{"name": WORKER, "env": env.collect::<Value>()}],
        },
    });
    if tenant.lineage.len() > 1 {
        pod["metadata"]["annotations"][names::TENANT_PATH] = names::join(tenant.path()).into();
    }
    if spec.attempt > 1 {
        pod["metadata"]["annotations"][names::ATTEMPT] = spec.attempt.to_string().into();
    }
    pod
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

struct Base<'a> {
    pod: Value,
    origins: Vec<(Path, Author)>,
    /// The nearest comes last.
    layers: Vec<&'a (Author, Defaults)>,
}

impl<'a> Base<'a> {
    /// The field at `steps` of the pod, which `author` is about to write.
    fn field<const N: usize>(&mut self, steps: [&str; N], author: &Author) -> &mut Value {
        self.origins.push((Path::of(steps), author.clone()));
        steps.into_iter().fold(&mut self.pod, |value, step| &mut value[step])
    }

    /// The field at `steps` of the worker's container, which `author` is about to write.
    fn worker_field<const N: usize>(&mut self, steps: [&str; N], author: &Author) -> &mut Value {
        self.origins.push((worker().join(steps), author.clone()));
        steps.into_iter().fold(&mut self.pod["spec"]["containers"][0], |value, step| &mut value[step])
    }

    /// The nearest layer's value of something, with that layer's index and author.
    fn nearest<T>(&self, pick: impl Fn(&'a Defaults) -> Option<T>) -> Option<(T, usize, &'a Author)> {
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

    fn layered_fields(&mut self) {
        let mut listed = HashSet::new();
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
                if listed.insert(path.clone()) {
                    push(&mut self.pod["spec"][list], item);
                }
                self.origins.push((path, author.clone()));
            }
            if let Some(account) = &layer.service_account {
                *self.field(["spec", "serviceAccountName"], author) = account.as_str().into();
            }
        }
    }

    /// What the worker runs, with its environment and its volumes.
    fn process(&mut self, spec: &WorkerSpec) {
        if spec.priority != 0 {
            *self.field(["metadata", "annotations", names::PRIORITY], &Author::Request) =
                spec.priority.to_string().into();
        }
        *self.worker_field(["image"], &Author::Request) = spec.image.as_str().into();
        for (field, words) in [("command", &spec.command), ("args", &spec.args)] {
            if !words.is_empty() {
                *self.worker_field([field], &Author::Request) =
                    words.iter().map(|word| literal(word)).collect();
            }
        }
        // No other command's arguments belong after the request's command.
        self.origins.extend((!spec.command.is_empty()).then(|| (worker().join(["args"]), Author::Request)));
        let plain = spec.env.iter().filter(|(name, _)| *name != TOKEN_VAR);
        if let Value::Array(env) = &mut self.pod["spec"]["containers"][0]["env"] {
            env.extend(plain.clone().map(|(name, value)| json!({"name": name, "value": literal(value)})));
        }
        let names = plain.map(|(name, _)| name).chain(spec.secret_env.keys());
        self.origins.extend(names.map(|name| (worker().join(["env", name]), Author::Request)));

        for volume in &spec.volumes {
            let (kind, source) = match &volume.source {
                VolumeSource::EmptyDir(None) => ("emptyDir", json!({})),
                VolumeSource::EmptyDir(Some(size)) => ("emptyDir", json!({"sizeLimit": size})),
                VolumeSource::Claim(name) => ("persistentVolumeClaim", json!({"claimName": name})),
                VolumeSource::ConfigMap(name) => ("configMap", json!({"name": name})),
                VolumeSource::Secret(name) => ("secret", json!({"secretName": name})),
                VolumeSource::HostPath(path) => ("hostPath", json!({"path": path})),
            };
            let mut mount = json!({"name": volume.name, "mountPath": volume.mount_path});
            if volume.read_only {
                mount["readOnly"] = true.into();
            }
            push(&mut self.pod["spec"]["volumes"], json!({"name": volume.name, (kind): source}));
            push(&mut self.pod["spec"]["containers"][0]["volumeMounts"], mount);
            let paths = [
                Path::of(["spec", "volumes", volume.name.as_str()]),
                worker().join(["volumeMounts", &volume.mount_path]),
            ];
            self.origins.extend(paths.map(|path| (path, Author::Request)));
        }
    }

    fn resources(&mut self) {
        for (i, name) in Amounts::NAMES.into_iter().enumerate() {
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

    fn hardware(&mut self, provider: &KubernetesConfig, spec: &WorkerSpec) {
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

    fn lifetimes(&mut self, tenant: &EffectiveTenant) -> Result<(), InvalidSpec> {
        let seconds = |time: Duration| time.as_secs().max(1);
        let lifetime = match (self.nearest(|layer| layer.max_lifetime), tenant.policy.max_lifetime) {
            (Some((asked, _, Author::Request)), Some(cap)) if asked > cap => {
                let fix = format!("tenant {} allows at most {}", tenant.name, duration::print(cap));
                return Err(InvalidSpec::new("maxLifetime", fix));
            }
            (Some((time, _, author)), cap) => Some((cap.map_or(time, |cap| cap.min(time)), author)),
            (None, cap) => cap.map(|cap| (cap, &Author::Provider)),
        };
        if let Some((time, author)) = lifetime {
            *self.field(["spec", "activeDeadlineSeconds"], author) = seconds(time).into();
        }
        if let Some((time, ..)) = self.nearest(|layer| layer.idle_timeout) {
            self.pod["metadata"]["annotations"][names::IDLE_TIMEOUT] = seconds(time).to_string().into();
        }
        Ok(())
    }

    fn security(&mut self, level: PodSecurity) {
        if level == PodSecurity::Restricted {
            let spec = &mut self.pod["spec"];
            spec["securityContext"] = json!({"runAsNonRoot": true, "runAsUser": NON_ROOT, "seccompProfile": {"type": "RuntimeDefault"}});
            spec["containers"][0]["securityContext"] =
                json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        }
        if let Some((user, _, author)) = self.nearest(|layer| layer.run_as_user) {
            *self.field(["spec", "securityContext", "runAsUser"], author) = user.into();
        }
    }
}
