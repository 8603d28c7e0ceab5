use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Admission, Ceiling, GpuSettings, Hierarchy, HighAvailability, InFlightLimits, SandboxLimits, Timeouts,
    count,
};
use crate::{
    spec::{Architecture, Resources},
    state::Outcome,
    value::{InvalidValue, Name, Quantity, ServerAddress, duration},
};

/// The provider's own settings: the `spec` of a Provider document.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct KubernetesConfig {
    /// Where workers run, unless their tenant names another namespace.
    pub namespace: Name,
    /// A kubeconfig file. If unset, as for kubectl: `KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    #[serde(alias = "kubeconfig_path")]
    pub kubeconfig_path: Option<PathBuf>,
    /// The kubeconfig's context, if not its current one.
    pub context: Option<String>,
    /// The workers' service account.
    #[serde(alias = "service_account")]
    pub service_account: String,
    /// Labels for every worker.
    #[serde(alias = "base_labels")]
    pub base_labels: BTreeMap<String, String>,
    /// Annotations for every worker.
    #[serde(alias = "base_annotations")]
    pub base_annotations: BTreeMap<String, String>,
    /// Labels that every worker's node must have.
    #[serde(alias = "node_selector")]
    pub node_selector: BTreeMap<String, String>,
    /// Taints that every worker tolerates.
    pub tolerations: Vec<Toleration>,
    /// Resources of a worker whose request and tenant give none.
    #[serde(alias = "default_resources")]
    pub default_resources: Resources,
    /// Secrets with which every worker's images are pulled.
    #[serde(alias = "image_pull_secrets")]
    pub image_pull_secrets: Vec<String>,
    /// How long a finished worker's pod stays.
    #[serde(alias = "ttl_seconds_after_finished")]
    pub ttl_seconds_after_finished: u32,
    /// How long a failed worker's pod stays, if not as long as any finished one.
    pub ttl_seconds_after_failed: Option<u32>,
    /// Where agents dial, unless a request says otherwise.
    #[serde(alias = "server_address")]
    pub server_address: Option<String>,
    /// How the token and secret environment reach a worker.
    #[serde(alias = "token_delivery")]
    pub token_delivery: TokenDelivery,
    /// The most that any worker may have.
    pub max_resources: Ceiling,
    /// The longest that any worker may live.
    #[serde(with = "duration::optional")]
    #[schemars(with = "Option<crate::value::TextOrNumber>")]
    pub max_lifetime: Option<Duration>,
    /// The architectures that requests may ask for.
    pub architectures: Vec<Architecture>,
    /// Whether the cluster gives each pod a user of its own choice, as OpenShift does. If unset, the cluster is asked.
    pub assigned_users: Option<bool>,
    /// How GPUs are asked for.
    pub gpu: GpuSettings,
    /// When a worker is given up on.
    pub timeouts: Timeouts,
    /// How long a final status outlives its pod.
    pub retention: Retention,
    /// How the API server is called.
    pub api: ApiSettings,
    /// How much memory the requests under way may hold.
    pub in_flight: InFlightLimits,
    /// What plugins may use.
    pub sandbox: SandboxLimits,
    /// Whether Provider, Tenant and Plugin resources count, beside the files.
    pub custom_resources: bool,
    /// Where the operator's resources live. No worker runs there.
    pub control_namespace: Name,
    /// If set, sub-tenants get namespaces of their own. It needs `customResources`.
    pub hierarchy: Option<Hierarchy>,
    /// If set, the admission webhook may let other tools' pods in. They are then watched, counted and queued.
    pub admission: Option<Admission>,
    /// Processes with one id share a Lease whenever they have the rights. If this is set, they must have them.
    pub high_availability: Option<HighAvailability>,
    /// Where `stock:` plugins are. If unset: `HODEI_K8S_STOCK_DIR`, else `plugins/` beside the executable.
    pub stock_dir: Option<PathBuf>,
    /// Where plugins' code, histories and recordings are kept. If unset: `hodei-k8s/store` in the user's cache folder.
    pub store_dir: Option<PathBuf>,
    /// The most code that is kept there, in bytes. A plugin's current and previous revisions always stay.
    #[serde(deserialize_with = "Quantity::byte_count")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub store_size: usize,
    /// The most that is kept of one plugin's recorded calls, in bytes.
    #[serde(deserialize_with = "Quantity::byte_count")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub recording_size: usize,
    /// How registries are reached.
    pub registry: RegistrySettings,
    /// The `hodei-k8s` binary, which compiles plugins in a child process. Uploads need it.
    pub compiler: Option<PathBuf>,
}

impl Default for KubernetesConfig {
    fn default() -> Self {
        Self {
            namespace: Name::known("hodei-workers"),
            kubeconfig_path: None,
            context: None,
            service_account: "hodei-worker".to_owned(),
            base_labels: BTreeMap::new(),
            base_annotations: BTreeMap::new(),
            node_selector: BTreeMap::new(),
            tolerations: Vec::new(),
            default_resources: Resources::default(),
            image_pull_secrets: Vec::new(),
            ttl_seconds_after_finished: 300,
            ttl_seconds_after_failed: None,
            server_address: None,
            token_delivery: TokenDelivery::Secret,
            max_resources: Ceiling::default(),
            max_lifetime: None,
            architectures: vec![Architecture::Amd64, Architecture::Arm64],
            assigned_users: None,
            gpu: GpuSettings::default(),
            timeouts: Timeouts::default(),
            retention: Retention::default(),
            api: ApiSettings::default(),
            in_flight: InFlightLimits::default(),
            sandbox: SandboxLimits::default(),
            custom_resources: false,
            control_namespace: Name::known("hodei-system"),
            hierarchy: None,
            admission: None,
            high_availability: None,
            stock_dir: None,
            store_dir: None,
            store_size: 1 << 30,
            recording_size: 64 << 20,
            registry: RegistrySettings::default(),
            compiler: None,
        }
    }
}

impl KubernetesConfig {
    /// The defaults, overridden by the process's `HODEI_K8S_*` variables.
    pub fn from_env() -> Result<Self, InvalidValue> {
        Self::default().with_variables(|name| std::env::var(name).ok())
    }

    /// These settings, with those of `local` that are about its machine and its way to the cluster.
    #[must_use]
    pub fn with_local_settings_of(self, local: &Self) -> Self {
        let Self {
            kubeconfig_path,
            context,
            custom_resources,
            control_namespace,
            high_availability,
            stock_dir,
            store_dir,
            compiler,
            registry,
            ..
        } = local.clone();
        let registry = RegistrySettings {
            docker_config: registry.docker_config,
            ca_file: registry.ca_file,
            ..self.registry.clone()
        };
        Self {
            kubeconfig_path,
            context,
            custom_resources,
            control_namespace,
            high_availability: high_availability.or(self.high_availability.clone()),
            stock_dir,
            store_dir,
            compiler,
            registry,
            ..self
        }
    }

    /// The port that agents dial. Without a `serverAddress`, it is the usual one of gRPC.
    pub(crate) fn server_port(&self) -> u16 {
        self.server_address.as_deref().map_or(50051, |address| ServerAddress::read(address).port)
    }

    pub(crate) fn uses_control_namespace(&self) -> bool {
        self.custom_resources || self.high_availability.is_some()
    }

    pub(crate) fn problems(&self) -> impl Iterator<Item = String> {
        let own = [
            (
                self.hierarchy.is_some() && !self.custom_resources,
                "hierarchy: it needs `customResources: true`",
            ),
            (
                self.uses_control_namespace() && self.namespace == self.control_namespace,
                "namespace: no worker runs in `controlNamespace`: name another",
            ),
            (
                self.high_availability
                    .as_ref()
                    .is_some_and(|it| !(3..=3600).contains(&it.lease_duration.as_secs())),
                "highAvailability.leaseDuration: use 3s to 1h",
            ),
            (
                self.in_flight.memory_per_tenant < 1 << 20
                    || self.in_flight.memory < self.in_flight.memory_per_tenant,
                "inFlight: use 1Mi or more for `memoryPerTenant`, and at least as much for `memory`",
            ),
            (
                self.max_lifetime.is_some_and(|time| time.as_secs() == 0),
                "maxLifetime: use 1s or more, or leave it out for no limit",
            ),
            (self.api.timeout.is_zero(), "api.timeout: use more than 0"),
            (self.registry.timeout.is_zero(), "registry.timeout: use more than 0"),
            (self.sandbox.time.is_zero(), "sandbox.time: use more than 0"),
            (self.sandbox.compile_time.is_zero(), "sandbox.compileTime: use more than 0"),
        ];
        let own = own.into_iter().filter(|(is_wrong, _)| *is_wrong).map(|(_, problem)| problem.to_owned());
        own.chain(self.timeouts.problems())
            .chain(self.sandbox.problems())
            .chain(self.gpu.problem())
            .chain(self.admission.iter().filter_map(Admission::problem))
            .chain(self.hierarchy.iter().flat_map(Hierarchy::problems))
    }

    /// These settings, overridden by the `HODEI_K8S_*` variables that `lookup` finds and that aren't empty.
    pub fn with_variables(mut self, lookup: impl Fn(&str) -> Option<String>) -> Result<Self, InvalidValue> {
        let get = |name: &str| lookup(&format!("HODEI_K8S_{name}")).filter(|value| !value.is_empty());
        if let Some(namespace) = get("NAMESPACE") {
            self.namespace =
                namespace.parse().map_err(|why| InvalidValue(format!("HODEI_K8S_NAMESPACE: {why}")))?;
        }
        if let Some(namespace) = get("CONTROL_NAMESPACE") {
            self.control_namespace = namespace
                .parse()
                .map_err(|why| InvalidValue(format!("HODEI_K8S_CONTROL_NAMESPACE: {why}")))?;
            self.custom_resources = true;
        }
        self.kubeconfig_path = get("KUBECONFIG").map(PathBuf::from).or(self.kubeconfig_path);
        self.context = get("CONTEXT").or(self.context);
        self.service_account = get("SERVICE_ACCOUNT").unwrap_or(self.service_account);
        if let Some(names) = get("IMAGE_PULL_SECRET") {
            self.image_pull_secrets = names.split(',').map(|name| name.trim().to_owned()).collect();
        }
        Ok(self)
    }

    /// How long the pod of a worker that has ended in this way is kept.
    pub fn time_to_live(&self, outcome: &Outcome) -> Duration {
        let seconds = self.ttl_seconds_after_failed.filter(|_| outcome.is_failure());
        Duration::from_secs(seconds.unwrap_or(self.ttl_seconds_after_finished).into())
    }
}

/// How the token and secret environment reach a worker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum TokenDelivery {
    /// In a Secret that the pod owns.
    Secret,
    /// In the pod itself, where whoever can read pods can read them. It needs no right to Secrets.
    Env,
}

/// Leave to run on nodes with a matching taint, as in a pod's `tolerations`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Toleration {
    /// The taint's key; any key if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// `Equal` (the default) or `Exists`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    /// The taint's value, for `Equal`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// The taint's effect; any effect if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<String>,
    /// How long a `NoExecute` taint is tolerated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

/// How registries are reached.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct RegistrySettings {
    /// Docker's `config.json`, which is read at each pull. If unset: in `DOCKER_CONFIG`, else in `~/.docker`.
    pub docker_config: Option<PathBuf>,
    /// A PEM file of certificate authorities to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// How long one pull or push may take.
    #[serde(with = "duration")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub timeout: Duration,
    /// How often tags are looked up again, and failed pulls repeated.
    #[serde(with = "duration")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub poll_interval: Duration,
}

impl Default for RegistrySettings {
    fn default() -> Self {
        let minute = Duration::from_mins(1);
        Self { docker_config: None, ca_file: None, timeout: minute, poll_interval: minute }
    }
}

/// How long a final status stays readable once its pod is gone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Retention {
    /// For this long.
    #[serde(with = "duration")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub time: Duration,
    /// Within this many bytes in all. The oldest go first.
    #[serde(deserialize_with = "Quantity::byte_count")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub memory: usize,
}

impl Default for Retention {
    fn default() -> Self {
        Self { time: Duration::from_hours(1), memory: 64 << 20 }
    }
}

/// How the API server is called.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ApiSettings {
    /// Requests a second.
    pub qps: NonZeroU32,
    /// Requests that may be made at once after a quiet spell.
    pub burst: NonZeroU32,
    /// How long one request may take.
    #[serde(with = "duration")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub timeout: Duration,
    /// How long a request is tried again, if its failure may be transient.
    #[serde(with = "duration")]
    #[schemars(with = "crate::value::TextOrNumber")]
    pub retry_for: Duration,
    /// Creates that may be writing at once.
    pub concurrent_creates: NonZeroU32,
}

impl Default for ApiSettings {
    fn default() -> Self {
        Self {
            qps: count(200),
            burst: count(400),
            timeout: Duration::from_secs(15),
            retry_for: Duration::from_secs(30),
            concurrent_creates: count(32),
        }
    }
}
