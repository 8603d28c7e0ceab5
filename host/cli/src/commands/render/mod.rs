mod pods;

use std::path::PathBuf;

use anstyle::AnsiColor;
use hodei_k8s::{Change, KubernetesProvider, Name, ProviderError, Rendered, Renderer, WorkerSpec};
use hodei_k8s_core::text;
use serde_json::Value;

use crate::{
    failure::Result,
    input::WorkerFile,
    options::{Global, strict_provider},
    output::{self, Format, Output},
};

/// Print the pod that a request would get, or what the webhook would make of another tool's, with no cluster
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hodei-k8s render -c hodei.yaml -f worker.yaml --why
  kubectl get pods -o yaml | hodei-k8s render -c hodei.yaml --pod - --why")]
pub struct Render {
    /// The worker's request, as YAML or JSON; `-` reads standard input
    #[arg(short = 'f', long, value_name = "WORKER", required_unless_present = "pod", conflicts_with_all = ["pod", "tenant"])]
    filename: Option<PathBuf>,
    /// Another tool's Pod, a Job, a CronJob, or a list of those; `-` reads standard input
    #[arg(long, value_name = "FILE")]
    pod: Option<PathBuf>,
    /// The tenant of those pods, if not the one that their namespace or their label names
    #[arg(long, value_name = "NAME")]
    tenant: Option<Name>,
    /// Print each field that a plugin changed, and which plugin; with -o, the pod too
    #[arg(long)]
    why: bool,
    /// Let plugins see the real cluster, not an empty one; nothing is written
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    output: Output,
}

/// What runs the plugins.
enum Engine {
    Live(KubernetesProvider),
    Offline(Renderer),
}

impl Engine {
    async fn start(global: &Global, is_live: bool) -> Result<Self> {
        let config = global.configuration()?;
        if is_live {
            return Ok(Self::Live(strict_provider(config).await?));
        }
        for plugin in config.plugins.iter().filter(|plugin| plugin.rollout.is_some()) {
            let note = format!(
                "plugin {} is rendered as if its rollout had ended; --live uses the store",
                plugin.id()
            );
            output::progress(AnsiColor::Cyan, "note:", note);
        }
        Ok(Self::Offline(Renderer::new(config).await?))
    }

    async fn render(&self, spec: &WorkerSpec) -> std::result::Result<Rendered, ProviderError> {
        match self {
            Self::Live(provider) => provider.render(spec).await,
            Self::Offline(renderer) => renderer.render(spec).await,
        }
    }

    async fn render_pod(
        &self,
        pod: Value,
        tenant: Option<&Name>,
    ) -> std::result::Result<Rendered, ProviderError> {
        match self {
            Self::Live(provider) => provider.render_pod(pod, tenant).await,
            Self::Offline(renderer) => renderer.render_pod(pod, tenant).await,
        }
    }
}

impl Render {
    pub async fn run(self, global: &Global) -> Result {
        if let Some(path) = &self.pod {
            return self.render_pods(global, path).await;
        }
        let file = WorkerFile::at(self.filename.clone().unwrap_or_default());
        let spec = file.read()?;
        let rendered = Engine::start(global, self.live).await?.render(&spec).await;
        self.print(&rendered.map_err(|error| file.blame(error))?)
    }

    fn print(&self, rendered: &Rendered) -> Result {
        if self.why {
            self.output.print(rendered, || why(rendered))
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
