//! A plugin's project, and the tool that builds it.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;

use crate::failure::{Failure, Result};

const TARGET: &str = "wasm32-unknown-unknown";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    Rust,
    Python,
    #[value(alias = "javascript")]
    Js,
}

pub struct Project {
    folder: PathBuf,
    language: Language,
}

/// Runs a tool and returns its output. Its messages go to standard error.
fn run(command: &mut Command, install: &str) -> Result<String> {
    let tool = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    match command.stdin(Stdio::null()).stderr(Stdio::inherit()).output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        Ok(_) => Err(Failure::said(format!("{tool} failed, as it says above"))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(Failure::said(format!("{tool} is missing: {install}")))
        }
        Err(error) => Err(Failure::said(format!("can't run {tool}: {error}"))),
    }
}

impl Project {
    pub fn open(folder: &Path) -> Result<Self> {
        let marks =
            [("Cargo.toml", Language::Rust), ("plugin.py", Language::Python), ("plugin.js", Language::Js)];
        let found = marks.into_iter().find(|(file, _)| folder.join(file).exists());
        match found.zip(fs::canonicalize(folder).ok()) {
            Some(((_, language), folder)) => Ok(Self { folder, language }),
            None => Err(Failure::said(format!(
                "{} has no Cargo.toml, plugin.py or plugin.js: go to the plugin's folder, or make one with `hodei-k8s plugin new NAME`",
                folder.display()
            ))),
        }
    }

    /// Builds `NAME.wasm` in the project's folder. It appears whole, since a provider may be watching it.
    pub fn build(&self) -> Result<PathBuf> {
        let draft = self.folder.join(".building.wasm");
        let unwritable = |error| Failure::said(format!("can't write in {}: {error}", self.folder.display()));
        let mut name = self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        match self.language {
            Language::Rust => {
                let built = self.cargo()?;
                name = built.file_stem().unwrap_or_default().to_string_lossy().replace('_', "-");
                fs::copy(built, &draft).map_err(unwritable)?;
            }
            Language::Python => {
                let mut tool = self.command("componentize-py");
                tool.args([
                    "--quiet",
                    "--wit-path",
                    "wit",
                    "--world",
                    "plugin",
                    "componentize",
                    "plugin",
                    "--output",
                ]);
                run(tool.arg(&draft), "install it with `pip install componentize-py`")?;
            }
            Language::Js => {
                let local = self.folder.join("node_modules/.bin/jco");
                let mut tool = self.command(if local.exists() { &local } else { Path::new("jco") });
                tool.args(["componentize", "plugin.js", "--wit", "wit", "--world-name", "plugin"]);
                tool.args(["--disable", "http", "fetch-event", "--out"]);
                run(tool.arg(&draft), "install it with `npm install --global @bytecodealliance/jco`")?;
            }
        }
        let path = self.folder.join(format!("{name}.wasm"));
        fs::rename(draft, &path).map(|()| path).map_err(unwritable)
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.folder);
        command
    }

    /// The folder of a Rust that has the target: the user's own, else one that `./x` has fetched.
    fn toolchain(&self) -> Result<PathBuf> {
        let has_target = |bin: &PathBuf| {
            let mut rustc = self.command(bin.join("rustc"));
            let libraries = run(
                rustc.args(["--print", "target-libdir", "--target", TARGET]),
                "install Rust with rustup",
            )?;
            Ok::<_, Failure>(Path::new(libraries.trim()).is_dir())
        };
        let own = has_target(&PathBuf::new());
        if matches!(own, Ok(true)) {
            return Ok(PathBuf::new());
        }
        let cache = env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".cache")));
        let tools = cache
            .and_then(|cache| fs::read_dir(cache.join("hodei-k8s")).ok())
            .into_iter()
            .flatten()
            .flatten();
        let fetched = tools
            .filter(|tool| tool.file_name().to_string_lossy().starts_with("rust-"))
            .map(|tool| tool.path().join("bin"));
        match fetched.filter(|bin| matches!(has_target(bin), Ok(true))).max() {
            Some(bin) => Ok(bin),
            None => own.and(Err(Failure::said(format!(
                "Rust's {TARGET} target is missing: install it with `rustup target add {TARGET}`"
            )))),
        }
    }

    fn cargo(&self) -> Result<PathBuf> {
        let bin = self.toolchain()?;
        let mut cargo = self.command(bin.join("cargo"));
        if bin != Path::new("") {
            cargo.env("RUSTC", bin.join("rustc"));
        }
        cargo.args(["build", "--release", "--target", TARGET, "--message-format", "json-render-diagnostics"]);
        let messages = run(&mut cargo, "install Rust with rustup")?;
        let files = messages.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut files = files.flat_map(|message| {
            serde_json::from_value::<Vec<PathBuf>>(message["filenames"].clone()).unwrap_or_default()
        });
        let wasm = files.find(|file| file.extension().is_some_and(|ending| ending == "wasm"));
        wasm.ok_or_else(|| {
            Failure::said(
                "cargo left no .wasm file: put `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml",
            )
        })
    }
}
