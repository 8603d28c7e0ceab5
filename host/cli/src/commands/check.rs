use anstyle::AnsiColor;
use hodei_k8s::{Findings, ProviderError};

use crate::{
    failure::{Failure, Result},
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
        let renderer = global.renderer().await?;
        let Findings { errors, warnings, .. } = renderer.check().await;
        warnings.iter().for_each(|warning| output::progress(AnsiColor::Yellow, "warning:", warning));
        if !errors.is_empty() {
            return Err(ProviderError::InvalidConfig(errors).into());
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
