//! `render --pod`: other tools' pods, and the templates that controllers make them from.

use std::path::Path;

use anstyle::AnsiColor;
use hodei_k8s::{ProviderError, Rendered};
use hodei_k8s_core::{
    admission::read_pod,
    object::names,
    yaml::{self, Node, ReadError},
};
use serde_json::{Value, json};

use super::{Engine, Render, why};
use crate::{
    failure::{Failure, Result},
    input,
    options::Global,
    output::{self, Format},
};

/// A pod, and the document that it is from.
struct Source {
    /// Such as `Job/nightly`.
    title: String,
    pod: Value,
    document: Node,
}

fn read_source(document: Node) -> std::result::Result<Source, ReadError> {
    let (title, pod) = read_pod(&document)?;
    Ok(Source { title, pod, document })
}

impl Source {
    fn failure(&self, path: &Path, error: ProviderError) -> Failure {
        match error {
            ProviderError::InvalidRequest(why) => self.document.blame(why).in_file(&input::name(path)).into(),
            ProviderError::UnknownTenant(why) => Failure::said(format!("{why}; --tenant names one here")),
            error => error.into(),
        }
    }

    fn is_running_worker(&self) -> bool {
        self.pod["metadata"]["uid"].is_string() && self.pod["metadata"]["labels"][names::MANAGED].is_string()
    }
}

fn warn(lead: &str, rendered: &Rendered) {
    rendered
        .warnings
        .iter()
        .for_each(|why| output::progress(AnsiColor::Yellow, "warning:", format_args!("{lead}{why}")));
}

impl Render {
    /// One refusal doesn't hide what becomes of the other pods.
    pub(super) async fn render_pods(&self, global: &Global, path: &Path) -> Result {
        let read = |bytes: &[u8]| yaml::documents(bytes)?.into_iter().map(read_source).collect();
        let sources: Vec<Source> = input::read(path, read)?;
        let engine = Engine::start(global, self.live).await?;
        let render = async |source: &Source| {
            engine
                .render_pod(source.pod.clone(), self.tenant.as_ref())
                .await
                .map_err(|error| source.failure(path, error))
        };
        match &sources[..] {
            [] => return Err(Failure::said(format!("{} has no pod", input::name(path)))),
            [source] if !source.document.is_listed() => {
                let rendered = render(source).await?;
                warn("", &rendered);
                return self.print(&rendered);
            }
            _ => {}
        }
        let (mut all, mut is_refused) = (Vec::new(), false);
        for source @ Source { title, .. } in &sources {
            if source.is_running_worker() {
                output::progress(
                    AnsiColor::Cyan,
                    "note:",
                    format_args!("{title} is a worker, and those skip the webhook"),
                );
                continue;
            }
            match render(source).await {
                Ok(rendered) => {
                    warn(&format!("{title}: "), &rendered);
                    all.push((title, rendered));
                }
                Err(failure) => {
                    output::progress(AnsiColor::Red, "error:", format_args!("{title}: {failure}"));
                    is_refused = true;
                }
            }
        }
        let each = || all.iter().map(|(_, rendered)| rendered);
        if self.why {
            let explained = all.iter().map(|(title, rendered)| format!("{title}\n{}", why(rendered)));
            self.output.print(&each().collect::<Vec<_>>(), || explained.collect::<Vec<_>>().join("\n\n"))?;
        } else {
            let pods: Vec<_> = each().map(|rendered| &rendered.pod).collect();
            self.output
                .format
                .unwrap_or(Format::Yaml)
                .print(&json!({"apiVersion": "v1", "kind": "List", "items": pods}))?;
        }
        if is_refused { Err(Failure::Exit(1)) } else { Ok(()) }
    }
}
