use anstyle::AnsiColor;
use hodei_k8s::{Change, Rendered, Renderer};
use hodei_k8s_core::text;
use serde_json::Value;

use crate::{
    failure::Result,
    input::WorkerFile,
    options::{Global, strict_provider},
    output::{self, Format, Output},
};

/// Print the pod that a request would get, with no cluster
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hodei-k8s render -c hodei.yaml -f worker.yaml --why")]
pub struct Render {
    #[command(flatten)]
    file: WorkerFile,
    /// Print each field that a plugin changed, and which plugin; with -o, the pod too
    #[arg(long)]
    why: bool,
    /// Let plugins see the real cluster, not an empty one; nothing is written
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    output: Output,
}

impl Render {
    pub async fn run(self, global: &Global) -> Result {
        let spec = self.file.read()?;
        let rendered = if self.live {
            strict_provider(global.configuration()?).await?.render(&spec).await
        } else {
            let config = global.configuration()?;
            for plugin in config.plugins.iter().filter(|plugin| plugin.rollout.is_some()) {
                let note = format!(
                    "plugin {} is rendered as if its rollout had ended; --live uses the store",
                    plugin.id()
                );
                output::progress(AnsiColor::Cyan, "note:", note);
            }
            Renderer::new(config).await?.render(&spec).await
        };
        let rendered = rendered.map_err(|error| self.file.blame(error))?;
        if self.why {
            self.output.print(&rendered, || why(&rendered))
        } else {
            self.output.format.unwrap_or(Format::Yaml).print(&rendered.pod)
        }
    }
}

fn why(rendered: &Rendered) -> String {
    if rendered.changes.is_empty() {
        return "No plugin changed this pod.".to_owned();
    }
    let brief = |value: &Value| text::one_line(&value.to_string(), 100);
    let row = |Change { plugin, path, before, after, .. }: &Change| {
        let now = after.as_ref().map_or_else(|| "removed".to_owned(), brief);
        let was = before.as_ref().map(|before| format!(" (was {})", brief(before))).unwrap_or_default();
        [plugin.to_string(), text::one_line(&path.to_string(), 200), now + &was]
    };
    output::table(["PLUGIN", "FIELD", "VALUE"], rendered.changes.iter().map(row))
}
