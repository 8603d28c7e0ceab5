//! The pod before any plugin: the provider's defaults, the tenants', then the request.

use serde_json::{Value, json};

use super::layers::{Base, push, worker};
use crate::{
    config::{Defaults, KubernetesConfig, PodSecurity, TokenDelivery},
    draft::{Author, Draft, Path},
    object::{
        literal,
        names::{self, TOKEN_VAR, WORKER},
    },
    spec::{InvalidSpec, VolumeSource, WorkerSpec},
    tenant::EffectiveTenant,
    value::{ProviderId, ServerAddress},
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
    } else if !spec.files.is_empty() && provider.token_delivery != TokenDelivery::Secret {
        return Err(InvalidSpec::new(
            "files",
            "they travel in a Secret: set the provider's `tokenDelivery` to `secret`",
        ));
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
    let layers = tenant.defaults.iter().map(|layer| &**layer).chain([&request]).collect();
    let origins = vec![(worker().join(["name"]), Author::Provider)];
    let mut base = Base::new(skeleton(provider_id, provider, tenant, spec), origins, layers);
    base.layered_fields();
    base.process(spec);
    base.resources();
    base.hardware(provider, spec);
    base.lifetime(tenant, "maxLifetime")?;
    base.idle_timeout();
    base.restrict(tenant.policy.pod_security);
    base.user();
    let mut draft = base.into_draft(provider)?;
    draft.secret_names = spec.secret_env.keys().cloned().collect();
    draft.file_paths = spec.files.keys().cloned().collect();
    match &spec.pod {
        Some(fragment) => super::fragment::merge(draft, fragment, provider, tenant),
        None => Ok(draft),
    }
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
            "labels": {"app": "hodei-worker", (names::MANAGED): "true"},
        },
        "spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "containers": [{"name": WORKER}],
        },
    });
    pod["spec"]["containers"][0]["env"] = env.collect();
    mark(&mut pod, provider_id, tenant, spec);
    pod
}

/// Says whose worker the pod is.
pub(super) fn mark(pod: &mut Value, provider_id: &ProviderId, tenant: &EffectiveTenant, spec: &WorkerSpec) {
    let metadata = &mut pod["metadata"];
    metadata["labels"][names::WORKER_ID] = json!(spec.id);
    metadata["labels"][names::PROVIDER_ID] = json!(provider_id);
    metadata["labels"][names::TENANT] = json!(tenant.name);
    if tenant.lineage.len() > 1 {
        metadata["annotations"][names::TENANT_PATH] = names::join(tenant.path()).into();
    }
    if spec.attempt > 1 {
        metadata["annotations"][names::ATTEMPT] = spec.attempt.to_string().into();
    }
    if let Some(previous) = spec.previous_worker {
        metadata["annotations"][names::PREVIOUS_WORKER] = json!(previous);
    }
}

impl Base<'_> {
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

    fn idle_timeout(&mut self) {
        if let Some((time, ..)) = self.nearest(|layer| layer.idle_timeout) {
            self.pod["metadata"]["annotations"][names::IDLE_TIMEOUT] =
                time.as_secs().max(1).to_string().into();
        }
    }

    fn restrict(&mut self, level: PodSecurity) {
        if level == PodSecurity::Restricted {
            let spec = &mut self.pod["spec"];
            spec["securityContext"] = json!({"runAsNonRoot": true, "runAsUser": NON_ROOT, "seccompProfile": {"type": "RuntimeDefault"}});
            spec["containers"][0]["securityContext"] =
                json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        }
    }
}
