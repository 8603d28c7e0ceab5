use std::{net::SocketAddr, num::NonZeroU32, path::PathBuf, time::Duration};

use hodei_k8s::Quantity;
use hodei_k8s_core::value::duration;

/// How the service listens, whom it lets in, and how much it takes.
#[derive(Debug, Clone, clap::Args)]
pub struct Options {
    /// The address and port
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8480")]
    pub listen: SocketAddr,
    /// A PEM certificate chain, which is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Also serve the admission webhook on this address, with the same certificate
    #[arg(long, value_name = "ADDRESS", requires_all = ["tls_cert", "admission_secret"])]
    pub admission_listen: Option<SocketAddr>,
    /// A file with the secret in the webhook's path; every line is accepted, and it is read again when it changes
    #[arg(long, value_name = "FILE", requires = "admission_listen")]
    pub admission_secret: Option<PathBuf>,
    /// Have the webhook ask for a client certificate that an authority in this PEM file has signed
    #[arg(long, value_name = "FILE", requires = "admission_listen")]
    pub admission_client_ca: Option<PathBuf>,
    /// Take only tokens for this audience, which nobody can then use on the API server
    #[arg(long, value_name = "NAME", conflicts_with = "no_authentication")]
    pub audience: Option<String>,
    /// Ask for no token: every caller may act for every tenant
    #[arg(long)]
    pub no_authentication: bool,
    /// Listen beyond loopback even without TLS or without authentication
    #[arg(long)]
    pub expose_unprotected_to_the_network: bool,
    /// POST {pool, worker} here for each pool worker's {token}; if unset, they get none
    #[arg(long, value_name = "URL")]
    pub pool_token_url: Option<reqwest::Url>,
    /// A file with the bearer token for that URL, read at each call
    #[arg(long, value_name = "FILE", requires = "pool_token_url")]
    pub pool_token_bearer: Option<PathBuf>,
    /// Requests a second for each caller, who may save up two seconds' worth
    #[arg(long, value_name = "COUNT", default_value = "1000")]
    pub max_rate: NonZeroU32,
    /// Requests and streams that each caller may have open
    #[arg(long, value_name = "COUNT", default_value = "1024")]
    pub max_open: NonZeroU32,
    /// The largest request body
    #[arg(long, value_name = "SIZE", default_value = "1Mi", value_parser = size)]
    pub max_body: usize,
    /// How long to go on serving after SIGTERM, while a load balancer turns away
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration::parse)]
    pub shutdown_delay: Duration,
}

fn size(text: &str) -> Result<usize, String> {
    let bytes = text.parse::<Quantity>().map_err(|why| why.to_string())?.milli() / 1000;
    usize::try_from(bytes)
        .ok()
        .filter(|bytes| (1024..=16 << 20).contains(bytes))
        .ok_or("use 1Ki to 16Mi".into())
}

impl Options {
    pub(crate) fn check(&self) -> Result<(), String> {
        let lack = match (&self.tls_cert, self.no_authentication) {
            _ if self.listen.ip().to_canonical().is_loopback() || self.expose_unprotected_to_the_network => {
                return Ok(());
            }
            (_, true) => "anyone who reaches it could run workers: remove --no-authentication",
            (None, _) => "tokens would cross the network in the clear: give --tls-cert and --tls-key",
            _ => return Ok(()),
        };
        Err(format!(
            "{} isn't a loopback address, and {lack}, or --expose-unprotected-to-the-network",
            self.listen
        ))
    }
}
