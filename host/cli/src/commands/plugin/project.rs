use std::path::PathBuf;

use anstyle::AnsiColor;
use hodei_k8s::Name;

use crate::{
    authoring::{Language, Project, scaffold},
    failure::{Failure, Result},
    output,
};

/// Make a folder with a working plugin, its cases and a configuration to try it with
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hodei-k8s plugin new team-label && cd team-label && hodei-k8s plugin test"
)]
pub struct New {
    /// The folder; its last part names the plugin
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    /// The language
    #[arg(long, default_value = "rust")]
    lang: Language,
}

impl New {
    pub fn run(self) -> Result {
        let (last, shown) =
            (self.folder.file_name().unwrap_or_default().to_string_lossy(), self.folder.display());
        let name: Name = last.parse().map_err(|error| Failure::said(format!("{error}")))?;
        if !last.starts_with(|c: char| c.is_ascii_lowercase()) {
            return Err(Failure::said(format!("`{name}` can't name a package: begin with a letter")));
        }
        if self.folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Failure::said(format!("{shown} exists, and isn't empty: choose another name")));
        }
        scaffold(&self.folder, &name, self.lang)
            .map_err(|error| Failure::said(format!("can't write {shown}: {error}")))?;
        output::progress(
            AnsiColor::Green,
            "Created:",
            format_args!("{shown}; run `hodei-k8s plugin test` there"),
        );
        Ok(())
    }
}

/// Build the plugin in a folder, and print the path of its .wasm file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hodei-k8s plugin build")]
pub struct Build {
    /// The plugin's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
}

impl Build {
    pub fn run(self) -> Result {
        output::line(Project::open(&self.folder)?.build()?.display().to_string())
    }
}
