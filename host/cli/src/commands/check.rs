use anstyle::AnsiColor;
use hodei_k8s::{ProviderError, Renderer};

use crate::{
    failure::{Failure, Result},
    mistakes,
    options::Global,
    output::{self, Output, or_dash},
};

/// Check a configuration and load its plugins, with no cluster
///
/// Prints each plugin's revision. Exits with 1 if anything is wrong, and lists all of it.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hodei-k8s check -c config/")]
pub struct Check {
    #[command(flatten)]
    output: Output,
}

impl Check {
    pub async fn run(self, global: &Global) -> Result {
        global
            .config
            .as_ref()
            .ok_or_else(|| Failure::said("name the configuration, with -c or HODEI_K8S_CONFIG"))?;
        let config = global.configuration()?;
        let renderer = Renderer::new(config.clone()).await?;
        let (warnings, mut problems) = crate::trial_renders::findings(&renderer, &config).await;
        warnings.iter().for_each(|warning| output::progress(AnsiColor::Yellow, "warning:", warning));
        for tenant in &config.tenants {
            for field in tenant.grantable.write.iter().flatten().filter_map(|grant| grant.unknown_field()) {
                let why = format!(
                    "grantable: `{field}` is no field that the guard knows: remove it, unless your Kubernetes has it"
                );
                output::progress(AnsiColor::Yellow, "warning:", tenant.problem(why));
            }
        }
        problems.extend(mistakes::in_templates(&renderer, &config).await);
        if !problems.is_empty() {
            return Err(ProviderError::InvalidConfig(problems).into());
        }
        let plugins = renderer.plugins().statuses();
        self.output.print(&plugins, || {
            let rows =
                plugins.iter().map(|status| [status.plugin.to_string(), or_dash(status.revision.as_ref())]);
            let table = if plugins.is_empty() {
                String::new()
            } else {
                output::table(["PLUGIN", "REVISION"], rows) + "\n"
            };
            table + "The configuration is valid."
        })
    }
}
