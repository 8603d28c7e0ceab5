use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use anstyle::AnsiColor;
use hodei_k8s::{Name, ProviderError};
use hodei_k8s_cluster::{Cluster, Collection};
use hodei_k8s_core::{
    admission::{Secrets, Webhooks},
    marks::ungate_patch,
    object::names,
    value::label,
};
use jiff::Timestamp;
use serde_json::json;

use crate::{
    failure::{Failure, Result},
    input,
    options::Global,
    output::{self, Format, Output},
};

/// Set up the admission webhook, or leave it
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  hodei-k8s admission ungate -c hodei.yaml")]
pub enum Admission {
    Manifests(Manifests),
    Ungate(Ungate),
}

impl Admission {
    pub async fn run(self, global: &Global) -> Result {
        match self {
            Self::Manifests(command) => command.run(global),
            Self::Ungate(command) => command.run(global).await,
        }
    }
}

/// Print the webhook configurations, for `kubectl apply`
///
/// They hold the secret, so keep them as you would keep that.
#[derive(clap::Args)]
#[command(after_help = "Example:
  hodei-k8s admission manifests -c hodei.yaml --url https://hodei.example:8443 --ca ca.crt --admission-secret secret")]
pub struct Manifests {
    /// Where the API server reaches `serve --admission-listen`
    #[arg(long, value_parser = https)]
    url: String,
    /// The PEM certificate of the authority that has signed the service's
    #[arg(long, value_name = "FILE")]
    ca: PathBuf,
    /// The file that `serve` is given; its first line is used
    #[arg(long, value_name = "FILE")]
    admission_secret: PathBuf,
    /// Serve only namespaces that also have this label, where several providers share a cluster
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    namespace_label: Vec<(String, String)>,
    #[command(flatten)]
    output: Output,
}

fn https(text: &str) -> std::result::Result<String, &'static str> {
    let host = text.strip_prefix("https://").map(|host| host.trim_end_matches('/'));
    let is_host =
        |host: &str| !host.is_empty() && host.chars().all(|c| c.is_ascii_graphic() && !"?#@".contains(c));
    host.is_some_and(is_host).then(|| text.to_owned()).ok_or("write it as https://HOST:PORT")
}

fn key_and_value(text: &str) -> std::result::Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, value)| label::is_key(key) && label::is_value(value));
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("write a label as in team=ml")
}

impl Manifests {
    fn run(self, global: &Global) -> Result {
        let (config, secrets) =
            (global.configuration()?, input::read(&self.admission_secret, Secrets::read)?);
        let authority = input::read(&self.ca, Webhooks::read_authority)?;
        let namespace_labels = &self.namespace_label.into_iter().collect();
        let all = Webhooks { url: &self.url, authority: &authority, secrets: &secrets, namespace_labels }
            .configurations(&config);
        match self.output.format.unwrap_or(Format::Yaml) {
            Format::Json => Format::Json.print(&json!({"apiVersion": "v1", "kind": "List", "items": all})),
            Format::Yaml => {
                all.iter().try_for_each(|one| output::line(format!("---\n{}", Format::Yaml.text(one)?)))
            }
        }
    }
}

/// Lift the queue's gate from every pod, whatever the quota
///
/// Run it once the webhook configurations are deleted and the provider has stopped, or its queued pods never start.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hodei-k8s admission ungate -c hodei.yaml")]
pub struct Ungate {
    /// Look in these namespaces, and not in those of the configuration's files
    #[arg(long = "in", value_name = "NAMESPACE", value_delimiter = ',', conflicts_with = "all_namespaces")]
    namespaces: Vec<Name>,
    /// Look in every namespace, also at the pods of any other provider that has the same id
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The provider's id, if not the configuration's
    #[arg(long, value_name = "NAME")]
    provider: Option<Name>,
}

impl Ungate {
    /// It needs no plugin and no custom resource, so that it works when nothing else does.
    async fn run(self, global: &Global) -> Result {
        let config = global.configuration()?;
        let client = hodei_k8s_cluster::connect(&config.provider).await.map_err(ProviderError::from)?;
        let cluster = Cluster::new(client, &config.provider.api, Arc::new(|_, _, _| ()));
        let named = config
            .tenants
            .iter()
            .filter_map(|tenant| tenant.namespace.as_ref())
            .chain([&config.provider.namespace]);
        let places: BTreeSet<_> = match &self.namespaces[..] {
            _ if self.all_namespaces => [None].into(),
            [] if config.provider.custom_resources => {
                return Err(Failure::said(
                    "the files don't name the namespaces of tenants that are custom resources: give --in, or -A",
                ));
            }
            [] => named.map(Some).collect(),
            given => given.iter().map(Some).collect(),
        };
        let (ours, mut count) =
            (format!("{}={}", names::PROVIDER_ID, self.provider.as_ref().unwrap_or(&config.id)), 0);
        for place in places {
            let waiting = Collection::new("v1", "pods", place)
                .labelled(ours.clone())
                .with_fields("spec.nodeName=".into());
            count += ungate_all(&cluster, &waiting).await?;
        }
        output::progress(AnsiColor::Green, "Ungated:", format_args!("{count} pods"));
        Ok(())
    }
}

/// Lists again until no pod is gated, since one may have changed meanwhile.
async fn ungate_all(cluster: &Cluster, waiting: &Collection) -> Result<usize> {
    let mut count = 0;
    loop {
        let pods = cluster.whole_list(waiting).await.map_err(ProviderError::from)?;
        let gated: Vec<_> = pods
            .iter()
            .filter_map(|pod| Some((&pod["metadata"], ungate_patch(pod, Timestamp::now())?)))
            .collect();
        if gated.is_empty() {
            return Ok(count);
        }
        for (metadata, patch) in gated {
            let [namespace, name] =
                ["namespace", "name"].map(|field| metadata[field].as_str().unwrap_or_default());
            let pods =
                Collection::core("pods", &namespace.parse().map_err(|why| Failure::said(format!("{why}")))?);
            match cluster.patch(&pods, name, &patch, &[]).await {
                Ok(_) => count += 1,
                Err(error) if error.is_race() => {}
                Err(error) => return Err(ProviderError::from(error).into()),
            }
        }
    }
}
