use std::path::PathBuf;

use hodei_k8s::PluginSource;
use hodei_k8s_core::{
    draft::Grants,
    object::{fields, items},
    text::message,
    yaml,
};
use hodei_k8s_sandbox::Hook;
use serde::Serialize;
use serde_json::Value;

use crate::{
    authoring::{Project, workbench::Workbench},
    failure::{Failure, Result},
    input,
    options::Global,
    output::{self, Output},
};

/// Show a plugin's hooks, grants, settings, size and digest
#[derive(clap::Args)]
#[command(after_help = "Example:\n  echo '{vendor: amd}' | hodei-k8s plugin inspect stock:gpu --settings -")]
pub struct Inspect {
    /// A .wasm file, stock:NAME or oci://HOST/NAME:TAG; if absent, the plugin in this folder is built
    source: Option<PluginSource>,
    /// A file of settings, since the grants follow from them; `-` reads standard input
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    name: String,
    version: String,
    description: String,
    hooks: Vec<&'static str>,
    size: usize,
    digest: String,
    /// Absent if the plugin refuses the settings.
    grants: Option<Grants>,
    settings_problem: Option<String>,
    settings: Value,
}

impl Inspect {
    pub async fn run(self, global: &Global) -> Result {
        let settings =
            self.settings.as_ref().map(|path| input::read(path, yaml::read::<Value>)).transpose()?;
        let source = match self.source {
            Some(source) => source,
            None => PluginSource::File(Project::open(".".as_ref())?.build()?),
        };
        let provider = global.configuration()?.provider;
        let workbench = Workbench::new(&provider)?;
        let (wasm, code) = workbench.load(&source).await?;
        let guest = code.clone();
        let ask = async move {
            (guest.describe().await.cloned(), guest.configure(&settings.unwrap_or_default()).await)
        };
        let (manifest, checked) = workbench.run(ask).await?;
        let manifest = manifest.map_err(|failure| Failure::said(format!("{source}: {failure}")))?;
        let is_used = |hook: &Hook| checked.as_ref().map_or(code.has(*hook), |it| it.hooks.contains(hook));
        let report = Report {
            name: manifest.name,
            version: manifest.version,
            description: manifest.description,
            hooks: Hook::ALL.into_iter().filter(is_used).map(Hook::name).collect(),
            size: wasm.len(),
            digest: format!("sha256:{}", code.digest()),
            settings_problem: checked.as_ref().err().map(ToString::to_string),
            grants: checked.ok().map(|it| it.grants),
            settings: manifest.settings,
        };
        self.output.print(&report, || report.describe())?;
        report
            .settings_problem
            .filter(|_| self.settings.is_some())
            .map_or(Ok(()), |problem| Err(Failure::Said(problem)))
    }
}

impl Report {
    fn describe(&self) -> String {
        let Self { name, version, description, size, digest, .. } = self;
        let grants = match &self.grants {
            Some(Grants { write, cluster }) if write.is_empty() && cluster.is_empty() => " none".to_owned(),
            Some(Grants { write, cluster }) => {
                let write = write.iter().map(|grant| format!("\n  write {}", message(&grant.to_string())));
                write.chain(cluster.iter().map(|grant| format!("\n  cluster {grant}"))).collect()
            }
            None => " they follow from its settings: give some with --settings".to_owned(),
        };
        let mut rows = Vec::new();
        settings(&self.settings, "", &mut rows);
        let table = if rows.is_empty() {
            String::new()
        } else {
            format!("\n\n{}", output::table(["SETTING", "TYPE", "MEANING"], rows))
        };
        let hooks = self.hooks.join(", ");
        format!(
            "{name} {version}: {description}\nHooks:  {hooks}\nSize:   {} KB\nDigest: {digest}\nGrants:{grants}{table}",
            size.div_ceil(1000)
        )
    }
}

/// A row for each field of the schema, and of those within.
fn settings(schema: &Value, prefix: &str, rows: &mut Vec<[String; 3]>) {
    for (name, field) in fields(&schema["properties"]) {
        let (name, inner) =
            (format!("{prefix}{}", message(name)), hodei_k8s_core::config::unless_null(field));
        let kinds = if inner["enum"].is_array() { &inner["enum"] } else { &inner["type"] };
        let kinds: Vec<_> =
            items(kinds).chain([kinds]).filter_map(Value::as_str).filter(|kind| *kind != "null").collect();
        let required = if items(&schema["required"]).any(|needed| *needed == name[prefix.len()..]) {
            ", required"
        } else {
            ""
        };
        let kind = if kinds.is_empty() { "any".to_owned() } else { message(&kinds.join(" or ")) };
        rows.push([
            name.clone(),
            kind + required,
            message(field["description"].as_str().unwrap_or_default()),
        ]);
        settings(inner, &format!("{name}."), rows);
        settings(&inner["items"], &format!("{name}[]."), rows);
    }
}
