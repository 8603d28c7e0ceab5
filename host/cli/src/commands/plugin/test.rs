use std::{num::NonZeroU32, path::PathBuf};

use anstyle::AnsiColor;
use hodei_k8s::{PluginSource, Renderer};

use crate::{
    authoring::{CaseFile, Project, workbench::Workbench},
    failure::{Failure, Result},
    options::Global,
    output,
};

/// Build a plugin, and run its cases in the real sandbox
///
/// With -c, the cases run under that configuration's tenants and limits.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hodei-k8s plugin test\n  hodei-k8s plugin test --source stock:gpu --cases gpu.yaml --accept"
)]
pub struct Test {
    /// The plugin's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Test this .wasm file or stock:NAME, and build nothing
    #[arg(long)]
    source: Option<PluginSource>,
    /// A file or folder of cases, if not the plugin's `cases`
    #[arg(long, value_name = "PATH")]
    cases: Option<PathBuf>,
    /// Write what the plugin does into each case that expects otherwise
    #[arg(long)]
    accept: bool,
}

impl Test {
    pub async fn run(self, global: &Global) -> Result {
        let source = match self.source {
            Some(source) => source,
            None => PluginSource::File(Project::open(&self.folder)?.build()?),
        };
        let path = self.cases.unwrap_or_else(|| self.folder.join("cases"));
        let files = CaseFile::all_at(&path)?;
        let total: usize = files.iter().map(|file| file.cases.len()).sum();
        if total == 0 {
            return Err(Failure::said(format!(
                "{} has no case: add one, such as `worker: {{image: busybox}}`",
                path.display()
            )));
        }
        let mut config = global.configuration()?;
        // Code that doesn't load is no case's result.
        Workbench::new(&config.provider)?.load(&source).await?;
        (config.plugins, config.provider.sandbox.cut_off_after) = (Vec::new(), NonZeroU32::MAX);
        let (tenants, renderer) = (config.tenants.clone(), Renderer::new(config).await?);

        let mut differing = 0;
        for file in &files {
            let mut news = Vec::new();
            for (case, place) in &file.cases {
                let found = case.run(&renderer, &tenants, &source).await;
                let name = format!(
                    "{}:{} {}",
                    file.path.display(),
                    place.first,
                    case.name.as_deref().unwrap_or_default()
                );
                let diff = case
                    .expect
                    .as_ref()
                    .map_or_else(|| vec!["it has no `expect`".into(), found.to_yaml()], |e| e.diff(&found));
                let verdict = if diff.is_empty() {
                    "ok"
                } else if self.accept {
                    "accepted"
                } else {
                    "FAILED"
                };
                output::line(format!("{verdict:8} {}", name.trim_end()))?;
                diff.iter()
                    .flat_map(|text| text.lines())
                    .try_for_each(|line| output::line(format!("    {line}")))?;
                news.extend((!diff.is_empty()).then_some((place, found)));
            }
            differing += news.len();
            if self.accept && !news.is_empty() {
                file.accept(&news)?;
            }
        }
        if differing > 0 && !self.accept {
            return Err(Failure::said(format!(
                "{differing} of {total} cases differ (- expected, + found); --accept takes what was found"
            )));
        }
        output::progress(AnsiColor::Green, "Passed:", format_args!("{total} cases"));
        Ok(())
    }
}
