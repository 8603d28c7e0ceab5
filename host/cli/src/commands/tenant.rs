use hodei_k8s::{Configuration, Name, ProviderError};
use hodei_k8s_core::{
    tenant::{Forest, report},
    text,
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    failure::{Failure, Result},
    options::Global,
    output::{self, Format, Output, or_dash},
};

/// See tenants, and what each inherits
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
}

impl Tenant {
    pub async fn run(self, global: &Global) -> Result {
        match self {
            Self::Tree { output } => tree(global, output).await,
            Self::Show { name, output } => show(global, &name, output.format).await,
        }
    }
}

fn forest(config: &Configuration) -> Result<Forest> {
    Ok(Forest::resolve_each(config).map_err(ProviderError::from)?)
}

#[derive(Serialize)]
struct Node {
    name: Name,
    parent: Option<Name>,
    namespace: Option<Name>,
    usage: Option<Value>,
    doubt: Option<String>,
}

async fn tree(global: &Global, output: Output) -> Result {
    let provider = global.provider().await?;
    let config = provider.plugins().configuration();
    let forest = forest(&config)?;
    let node = |name: &Name| Node {
        name: name.clone(),
        parent: config
            .tenants
            .iter()
            .find(|tenant| tenant.name == *name)
            .and_then(|tenant| tenant.parent.clone()),
        namespace: forest.find(name).map(|tenant| tenant.namespace.clone()),
        usage: provider.tenant(name).usage(),
        doubt: forest.in_doubt().get(name).cloned(),
    };
    let mut nodes: Vec<_> =
        forest.iter().map(|tenant| &tenant.name).chain(forest.in_doubt().keys()).map(node).collect();
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    output.print(&nodes, || draw(&nodes))
}

fn draw(nodes: &[Node]) -> String {
    fn descend<'a>(nodes: &'a [Node], parent: &Node, indent: &str, rows: &mut Vec<(String, &'a Node)>) {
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
    let row = |(label, node): (String, &Node)| {
        let [workers, cpu, memory, gpus] = ["workers", "cpu", "memory", "gpus"].map(|what| {
            let amount = |side: &str| Some(printed(what, node.usage.as_ref()?[what][side].as_f64()?));
            or_dash(amount("used")) + &amount("limit").map(|limit| format!("/{limit}")).unwrap_or_default()
        });
        [label, or_dash(node.namespace.as_ref()), workers, cpu, memory, gpus]
    };
    let doubts = nodes
        .iter()
        .filter_map(|node| Some(format!("\n\n{} is in doubt: {}", node.name, node.doubt.as_ref()?)));
    output::table(["TENANT", "NAMESPACE", "WORKERS", "CPU", "MEMORY", "GPUS"], rows.into_iter().map(row))
        + &doubts.collect::<String>()
}

fn printed(what: &str, amount: f64) -> String {
    let units = [("Ti", 1u64 << 40), ("Gi", 1 << 30), ("Mi", 1 << 20)];
    match units.into_iter().find(|(_, size)| what == "memory" && amount >= *size as f64) {
        Some((unit, size)) => format!("{}{unit}", (amount / size as f64 * 10.0).round() / 10.0),
        None => amount.to_string(),
    }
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
