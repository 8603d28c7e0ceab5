//! hodei-k8s over HTTP and JSON. This crate is internal: the routes are what is stable.

mod access;
mod api;
mod followed;
mod listener;
mod operations;
mod options;
mod problem;
mod routes;
mod tls;
mod tokens;

use std::{sync::Arc, time::Duration};

use axum::Router;
use futures::future::join_all;
use hodei_k8s::{Configuration, KubernetesProvider, ProviderError};
use tokio::time::{sleep, timeout};

use self::{access::Authorizer, listener::Listener};
use crate::routes::Service;

pub use self::{operations::openapi, options::Options};

/// How long the requests under way have to finish, and then to be answered that the provider has stopped.
const LAST_REQUESTS: [Duration; 2] = [Duration::from_secs(20), Duration::from_secs(1)];

/// Why the service can't start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// An option, or a file that it names, can't be used.
    #[error("{0}")]
    Options(String),
    /// The provider didn't start.
    #[error(transparent)]
    Provider(#[from] ProviderError),
}

/// A provider whose caches are full, and its open ports.
pub struct Server {
    service: Arc<Service>,
    listeners: Vec<(Listener, Router)>,
    shutdown_delay: Duration,
}

impl Server {
    /// The ports open last, so that nothing reaches a provider that isn't ready.
    pub async fn start(config: Configuration, options: &Options) -> Result<Self, StartError> {
        options.check().map_err(StartError::Options)?;
        hodei_k8s_registry::choose_cryptography();
        let files = options.tls_cert.clone().zip(options.tls_key.clone());
        let load = |clients| {
            files.clone().map(|files| tls::load(files, clients)).transpose().map_err(StartError::Options)
        };
        let tls = load(None)?;
        let webhook = match options.admission_listen.zip(options.admission_secret.clone()) {
            Some((address, file)) => {
                let secrets = routes::webhook::load_secrets(file).map_err(StartError::Options)?;
                Some((address, load(options.admission_client_ca.clone())?, secrets))
            }
            None => None,
        };
        let tokens = tokens::Source::new(options).map_err(StartError::Options)?;
        let mut authorizer = Authorizer::new(&config.provider, options).await?;
        let provider = KubernetesProvider::start(config).await?;
        authorizer.share_connections(listener::capacity(provider.open_files()));
        let (leaving, closing) = Default::default();
        let service = Arc::new(Service {
            provider,
            authorizer: authorizer.into(),
            bodies: api::Bodies::new(options.max_body),
            leaving,
            closing,
        });
        let open = async {
            let mut listeners = Vec::new();
            if let Some((address, tls, secrets)) = webhook {
                if service.provider.plugins().configuration().provider.admission.is_none() {
                    return Err("--admission-listen: set `admission: {}` in the Provider document".into());
                }
                let listener =
                    Listener::bind(address, tls, ("--admission-listen", "the webhook is at")).await?;
                listeners.push((listener, routes::webhook::router(&service, secrets)));
            }
            listeners.push((
                Listener::bind(options.listen, tls, ("--listen", "listening on")).await?,
                routes::router(&service),
            ));
            Ok(listeners)
        };
        let listeners = match open.await {
            Ok(listeners) => listeners,
            Err(why) => {
                service.provider.shutdown().await;
                return Err(StartError::Options(why));
            }
        };
        service.provider.pools().supply_tokens(move |pool, worker| tokens.clone().ask(pool, worker));
        Ok(Self { service, listeners, shutdown_delay: options.shutdown_delay })
    }

    /// The provider that it serves.
    pub fn provider(&self) -> &KubernetesProvider {
        &self.service.provider
    }

    /// Serves until `stop`, then hands over the lead and finishes what is under way.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self { service, listeners, shutdown_delay } = self;
        let serve = |(listener, router): (Listener, Router)| {
            listener.serve(
                [router, routes::spare_router(&service)],
                service.provider.clone(),
                service.closing.clone(),
            )
        };
        let mut serving = tokio::spawn(join_all(listeners.into_iter().map(serve)));
        stop.await;
        tracing::info!("shutting down");
        service.provider.resign();
        service.leaving.cancel();
        sleep(shutdown_delay).await;
        service.closing.cancel();
        let has_finished = timeout(LAST_REQUESTS[0], &mut serving).await.is_ok();
        service.provider.shutdown().await;
        if !has_finished {
            let _ = timeout(LAST_REQUESTS[1], serving).await;
        }
    }
}
