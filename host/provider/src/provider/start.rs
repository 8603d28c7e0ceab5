//! Wires a provider's parts together.

use std::{collections::HashSet, sync::Arc};

use hodei_k8s_cluster::Cluster;

use crate::{
    Configuration, KubernetesProvider, OpenFiles, ProviderCapabilities, ProviderError,
    admission::Admitter,
    cache::PlatformFacts,
    controllers::{ResourceController, read_settings},
    leader::Leadership,
    metering::Meter,
    pipeline::Pipeline,
    policy::Policies,
    pools::PoolManager,
    queue::Releaser,
    runtime::{Metrics, Role, Runtime},
    workers::Workers,
};

impl KubernetesProvider {
    /// Connects, loads the plugins, and finds the workers that exist.
    ///
    /// A plugin that doesn't load is no error here: it refuses its tenant's workers, and health says why.
    pub async fn start(config: impl Into<Configuration>) -> Result<Self, ProviderError> {
        Self::begin(config.into(), None, Role::Provider).await
    }

    /// As [`start`](Self::start), with a client of your own. Turn its `default_retry` off, so that `api.retryFor` holds.
    pub async fn with_client(
        config: impl Into<Configuration>,
        client: kube::Client,
    ) -> Result<Self, ProviderError> {
        Self::begin(config.into(), Some(client), Role::Provider).await
    }

    /// As [`start`](Self::start), for a tool that may run beside the real provider.
    ///
    /// It applies time-outs and cleans up only for the workers that it creates, destroys or waits for.
    pub async fn attach(config: impl Into<Configuration>) -> Result<Self, ProviderError> {
        Self::begin(config.into(), None, Role::Command).await
    }

    async fn begin(
        mut config: Configuration,
        client: Option<kube::Client>,
        role: Role,
    ) -> Result<Self, ProviderError> {
        let client = match client {
            Some(client) => client,
            None => hodei_k8s_cluster::connect(&config.provider).await?,
        };
        let (metrics, is_provider) = (Metrics::new(), role == Role::Provider);
        let connect =
            |config: &Configuration| Cluster::new(client.clone(), &config.provider.api, metrics.observer());
        let (mut cluster, mut started) = (connect(&config), None);
        if config.provider.custom_resources {
            let settings = read_settings(&mut config, &cluster).await?;
            cluster = connect(&config);
            started = Some(ResourceController::start(&config, cluster.clone(), settings).await?);
        }
        let ((resources, snapshot), for_election) = (started.unzip(), connect(&config));
        let (runtime, platform) =
            (Runtime::new(&config, role, metrics), PlatformFacts::new(&config.provider));
        let leadership = Leadership::discover(&config, &cluster, is_provider).await?;

        let policies =
            Policies::start(config, snapshot, (runtime.clone(), Some(cluster.clone())), &leadership).await?;
        // Only now, so that a cluster that doesn't answer can't hide a mistake in the configuration.
        if let Err(error) = platform.refresh(&cluster).await {
            runtime.tasks.shut_down().await;
            return Err(error.into());
        }
        let files =
            OpenFiles::for_namespaces(policies.namespaces().into_iter().collect::<HashSet<_>>().len());
        match files.problem() {
            Some(problem) if files.is_far_too_low() => {
                return Err(ProviderError::InvalidConfig(vec![problem]));
            }
            problem => problem.iter().filter(|_| is_provider).for_each(|why| tracing::warn!("{why}")),
        }

        let (tasks, pipeline) = (&runtime.tasks, Arc::new(Pipeline { policies: policies.clone(), platform }));
        let _stop = Arc::new(tasks.stop.clone().drop_guard());
        let workers = Workers::new(pipeline.clone(), cluster.clone(), leadership.clone());
        // The Lease comes first, so that what is listed needn't be listed again.
        if let Some(shared) = leadership.shared.as_ref().ok().filter(|_| is_provider) {
            shared.run_for_leader(for_election, tasks).await?;
        }
        if let Err(error) = workers.tracker.start().await {
            tasks.shut_down().await;
            return Err(error.into());
        }
        tasks.spawn(async move { pipeline.platform.keep_refreshing(&cluster).await });
        if is_provider {
            match &leadership.shared {
                Ok(_) => policies.rollouts.why_unshared.iter().for_each(|why| tracing::warn!("{why}")),
                Err(why) => tracing::warn!(
                    "this process runs alone, so no other may run with provider id {}: {why}",
                    runtime.id
                ),
            }
            policies.flush().await;
        }
        let meter = Meter::new(workers.tracker.clone());
        if is_provider {
            Releaser::start(workers.clone());
            tasks.spawn(meter.clone().run());
        }
        let pools = PoolManager::start(workers.clone());
        resources.iter().for_each(|resources| resources.follow(&pools));
        // The tasks own it, so that its watches end with them.
        let resources = resources.as_ref().map(Arc::downgrade).unwrap_or_default();
        let capabilities = Arc::new(ProviderCapabilities::from(&runtime.settings));
        let admitter = Arc::new(Admitter::new(workers.clone()));
        Ok(Self {
            runtime,
            policies,
            workers,
            admitter,
            capabilities,
            pools,
            resources,
            meter,
            caller: None,
            _stop,
        })
    }
}
