use crate::{
    failure::Result,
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
        let plugins = global.renderer().await?.plugins().statuses();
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
