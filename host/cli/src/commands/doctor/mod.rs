mod admission;
mod pods;
mod rights;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use hodei_k8s::{Configuration, KubernetesProvider, Name};
use hodei_k8s_cluster::Cluster;
use serde::Serialize;

use crate::{
    failure::{Failure, Result},
    options::Global,
    output::Output,
};

/// The oldest minor version of Kubernetes 1 that works.
const OLDEST: u32 = 28;

/// Check that a configuration can work on a cluster, and print the fix for each failure
///
/// It checks the rights of whoever runs it, so run it as the provider. It changes nothing.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hodei-k8s doctor -c hodei.yaml")]
pub struct Doctor {
    /// Also check the rights that `serve` needs
    #[arg(long)]
    serve: bool,
    /// The image for the dry runs, if a tenant's plugins refuse others
    #[arg(long)]
    image: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    check: String,
    result: Level,
    message: String,
    /// Manifests to apply.
    fix: Vec<serde_json::Value>,
}

impl Finding {
    fn new(check: impl Into<String>, result: std::result::Result<String, String>) -> Self {
        let (result, message) = result.map_or_else(|why| (Level::Failed, why), |what| (Level::Ok, what));
        Self { check: check.into(), result, message, fix: Vec::new() }
    }

    fn text(&self) -> String {
        let mark = ["ok  ", "warn", "FAIL"][self.result as usize];
        let fixes = self.fix.iter().filter_map(|fix| crate::output::Format::Yaml.text(fix).ok());
        let fixes: String = fixes.map(|fix| format!("\n---\n{fix}")).collect();
        let lead = if fixes.is_empty() { "" } else { "; apply this:" };
        format!(
            "{mark}  {}: {}{lead}{fixes}{}",
            self.check,
            self.message,
            if fixes.is_empty() { "" } else { "\n" }
        )
    }
}

impl Doctor {
    pub async fn run(self, global: &Global) -> Result {
        let mut findings = Vec::new();
        if let Err(why) = self.examine(global.configuration()?, &mut findings).await {
            findings.push(Finding::new("connection", Err(why.to_string())));
        }
        self.output.print(&findings, || findings.iter().map(Finding::text).collect::<Vec<_>>().join("\n"))?;
        if findings.iter().any(|finding| finding.result == Level::Failed) {
            Err(Failure::Exit(1))
        } else {
            Ok(())
        }
    }

    async fn examine(
        &self,
        mut config: Configuration,
        findings: &mut Vec<Finding>,
    ) -> std::result::Result<(), hodei_k8s::ClusterError> {
        config.provider.api.retry_for = Duration::ZERO;
        let client = hodei_k8s_cluster::connect(&config.provider).await?;
        let cluster = Cluster::new(client, &config.provider.api, Arc::new(|_, _, _| ()));
        let (version, user) = (cluster.version().await?, rights::user(&cluster).await?);
        findings.push(Finding::new("connection", Ok(format!("as {user}"))));
        let name = hodei_k8s_core::text::message(version["gitVersion"].as_str().unwrap_or_default());
        let minor = name.split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
        let too_old = format!("{name} is older than 1.{OLDEST}: upgrade the cluster");
        findings.push(Finding::new("version", if minor >= Some(OLDEST) { Ok(name) } else { Err(too_old) }));

        let provider = KubernetesProvider::attach(config.clone()).await;
        let config = provider.as_ref().map_or(config, |provider| provider.plugins().configuration());
        let named = config.tenants.iter().filter_map(|tenant| tenant.namespace.clone());
        let namespaces: BTreeSet<Name> = named.chain([config.provider.namespace.clone()]).collect();
        let files = hodei_k8s::OpenFiles::for_namespaces(namespaces.len());
        let enough = format!("the limit of {} is enough", files.limit);
        findings.push(Finding::new("open files", files.problem().map_or(Ok(enough), Err)));
        findings.extend(
            rights::examine(
                &cluster,
                &user,
                hodei_k8s_core::config::rights(&config, &namespaces, self.serve),
            )
            .await?,
        );
        let provider = match provider {
            Ok(provider) => provider,
            Err(why) => {
                findings.push(Finding::new("start", Err(why.to_string())));
                return Ok(());
            }
        };
        findings.push(match provider.why_alone() {
            Some(why) => {
                let message = format!(
                    "only one process may run, and plugins' histories are only in its store, since {why}"
                );
                Finding { result: Level::Warning, ..Finding::new("several processes", Ok(message)) }
            }
            None => Finding::new(
                "several processes",
                Ok("they share a leader, quota and plugins' histories".into()),
            ),
        });
        for status in provider.plugins().statuses() {
            let serves = format!("revision {} serves", status.revision.unwrap_or_default());
            findings.push(Finding::new(
                format!("plugin {}", status.plugin),
                status.problem.map_or(Ok(serves), Err),
            ));
        }
        let tenants: BTreeSet<_> =
            config.tenants.iter().map(|tenant| tenant.name.clone()).chain([Name::default()]).collect();
        for tenant in &tenants {
            findings.push(pods::examine(&provider, (&config, tenant), self.image.as_deref()).await);
        }
        if config.provider.admission.is_some() {
            findings.extend(admission::examine(&cluster, &config.id, &namespaces).await);
        }
        Ok(())
    }
}
