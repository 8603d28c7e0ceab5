mod manifests;

use hodei_k8s::{Configuration, Name, ProviderError, TenantStatus};
use hodei_k8s_core::{
    tenant::{Forest, RESOURCES, describe_use, report},
    text,
};

use serde_json::json;

use crate::{
    failure::{Failure, Result},
    options::Global,
    output::{self, Format, Output, or_dash},
};

/// See tenants and what each inherits, or prepare a namespace for one
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  hodei-k8s tenant tree -c hodei.yaml")]
pub enum Tenant {
    /// Draw the tenants, with what each uses of its quota
    #[command(after_help = "Example:\n  hodei-k8s tenant tree -c hodei.yaml")]
    Tree {
        #[command(flatten)]
        output: Output,
    },
    /// Print a tenant's settings and plugins, each with the ancestor that it came from
    ///
    /// With -o, print the documents that `check`, `render` and `plugin test` need to do without the cluster.
    #[command(after_help = "Example:\n  hodei-k8s tenant show ml -o yaml > ml.yaml")]
    Show {
        /// The tenant
        name: Name,
        #[command(flatten)]
        output: Output,
    },
    Manifests(manifests::Manifests),
}

impl Tenant {
    pub async fn run(self, global: &Global) -> Result {
        match self {
            Self::Manifests(command) => command.run(global),
            Self::Tree { output } => tree(global, output).await,
            Self::Show { name, output } => show(global, &name, output.format).await,
        }
    }
}

fn forest(config: &Configuration) -> Result<Forest> {
    Ok(Forest::resolve_each(config).map_err(ProviderError::from)?)
}

async fn tree(global: &Global, output: Output) -> Result {
    let nodes = global.provider().await?.view(None).tenants();
    output.print(&nodes, || draw(&nodes))
}

fn draw(nodes: &[TenantStatus]) -> String {
    fn descend<'a>(
        nodes: &'a [TenantStatus],
        parent: &TenantStatus,
        indent: &str,
        rows: &mut Vec<(String, &'a TenantStatus)>,
    ) {
        let mut children = nodes.iter().filter(|node| node.parent.as_ref() == Some(&parent.name)).peekable();
        while let Some(child) = children.next() {
            let (branch, below) =
                if children.peek().is_some() { ("├─ ", "│  ") } else { ("└─ ", "   ") };
            rows.push((format!("{indent}{branch}{}", child.name), child));
            descend(nodes, child, &format!("{indent}{below}"), rows);
        }
    }
    let mut rows = Vec::new();
    for top in nodes.iter().filter(|node| node.parent.is_none()) {
        rows.push((top.name.to_string(), top));
        descend(nodes, top, "", &mut rows);
    }
    // Those in a cycle, or under a missing parent, hang from no top.
    let adrift: Vec<_> =
        nodes.iter().filter(|node| rows.iter().all(|(_, drawn)| drawn.name != node.name)).collect();
    rows.extend(adrift.into_iter().map(|node| (format!("?─ {}", node.name), node)));
    let row = |(label, node): (String, &TenantStatus)| {
        let [workers, cpu, memory, gpus] =
            RESOURCES.map(|what| or_dash(node.usage.as_ref().map(|usage| describe_use(usage, what))));
        [label, or_dash(node.namespace.as_ref()), workers, cpu, memory, gpus]
    };
    let notes = nodes
        .iter()
        .flat_map(|node| node.notes.iter().map(|note| format!("\n\nNote on {}: {note}", node.name)));
    let doubts = nodes
        .iter()
        .filter_map(|node| Some(format!("\n\n{} is in doubt: {}", node.name, node.doubt.as_ref()?)));
    output::table(["TENANT", "NAMESPACE", "WORKERS", "CPU", "MEMORY", "GPUS"], rows.into_iter().map(row))
        + &doubts.chain(notes).collect::<String>()
}

async fn show(global: &Global, name: &Name, format: Option<Format>) -> Result {
    let mut config = global.configuration()?;
    if config.provider.custom_resources {
        config = global.observer().await?.plugins().configuration();
    }
    let forest = forest(&config)?;
    let tenant = forest.get(name).map_err(|error| Failure::said(error.to_string()))?;
    match format {
        Some(Format::Json) => Format::Json
            .print(&json!({"apiVersion": "v1", "kind": "List", "items": report::export(&config, tenant)})),
        Some(Format::Yaml) => {
            let documents: Result<Vec<_>> =
                report::export(&config, tenant).iter().map(|document| Format::Yaml.text(document)).collect();
            output::line(documents?.join("\n---\n"))
        }
        None => {
            let settings = report::settings(&config, tenant).into_iter().map(|setting| {
                let value = setting.value.as_str().map_or_else(|| setting.value.to_string(), str::to_owned);
                [text::one_line(&setting.field, 100), setting.from, text::one_line(&value, 1000)]
            });
            let plugins = report::plugins(&config, tenant).into_iter().map(|plugin| {
                let from = plugin.tenant.as_ref().map_or_else(|| "provider".to_owned(), Name::to_string);
                [
                    plugin.name.to_string(),
                    from,
                    plugin.is_enforcing().to_string(),
                    text::one_line(&plugin.source.to_string(), 200),
                ]
            });
            let path = tenant.path().map(Name::as_str).collect::<Vec<_>>().join("/");
            let settings = output::table(["SETTING", "FROM", "VALUE"], settings);
            let plugins = output::table(["PLUGIN, IN ORDER", "FROM", "ENFORCING", "SOURCE"], plugins);
            output::line(format!(
                "Tenant {path}, in namespace {}\n\n{settings}\n\n{plugins}",
                tenant.namespace
            ))
        }
    }
}
