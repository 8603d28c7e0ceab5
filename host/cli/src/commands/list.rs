use std::collections::{BTreeMap, HashMap};

use anstyle::AnsiColor;
use clap::builder::PossibleValuesParser;
use futures::StreamExt;
use hodei_k8s::{
    InvalidValue, KubernetesProvider, Name, Reason, Worker, WorkerFilter, WorkerProvider, WorkerState,
    config::Selector,
};

use crate::{
    failure::{Failure, Result},
    interrupt::Interrupts,
    options::Global,
    output::{self, Format, Output, or_dash},
};

/// List workers, or count them by group
#[derive(clap::Args)]
#[command(visible_alias = "ls", after_help = "Example:\n  hodei-k8s list --state creating --group-by reason")]
pub struct List {
    /// Only this tenant's own workers, not its descendants'
    #[arg(long)]
    tenant: Option<Name>,
    /// Only workers of this pool
    #[arg(long, value_name = "[TENANT/]NAME", value_parser = parse_pool)]
    pool: Option<(Option<Name>, Name)>,
    /// Only workers with these labels, as for kubectl, such as team=ml,tier!=test
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<Selector>,
    /// Only workers in this state
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(WorkerState::NAMES))]
    state: Option<String>,
    /// Only workers with this reason, such as OutOfMemory
    #[arg(long)]
    reason: Option<Reason>,
    /// Only workers on this node
    #[arg(long)]
    node: Option<String>,
    /// Only workers made by this plugin, revision, or PLUGIN@REVISION
    #[arg(long)]
    plugin: Option<String>,
    /// Count the workers in each group
    #[arg(long)]
    group_by: Option<Group>,
    /// Go on, and print a line at each change
    #[arg(short, long, conflicts_with = "group_by")]
    watch: bool,
    /// Print data in this format, or more columns
    #[arg(short = 'o', long = "output")]
    layout: Option<Layout>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Layout {
    Json,
    Yaml,
    Wide,
}

fn parse_pool(text: &str) -> std::result::Result<(Option<Name>, Name), InvalidValue> {
    let (tenant, name) = text.split_once('/').map_or((None, text), |(tenant, name)| (Some(tenant), name));
    Ok((tenant.map(str::parse).transpose()?, name.parse()?))
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Group {
    Tenant,
    State,
    Reason,
    Node,
    Plugin,
}

impl Group {
    /// The groups that `worker` is in: several if it has several plugins.
    fn of(self, worker: &Worker) -> Vec<String> {
        vec![match self {
            Self::Tenant => worker.tenant.to_string(),
            Self::State => worker.status.state.name().to_owned(),
            Self::Reason => or_dash(worker.status.reason.as_ref()),
            Self::Node => or_dash(worker.node.as_ref()),
            Self::Plugin if worker.plugins.is_empty() => "-".to_owned(),
            Self::Plugin => return worker.plugins.clone(),
        }]
    }
}

impl List {
    pub async fn run(self, global: &Global) -> Result {
        let mut filter = WorkerFilter::default();
        let (pool_tenant, pool) = self.pool.map_or((None, None), |(tenant, name)| (tenant, Some(name)));
        if let Some((one, other)) =
            self.tenant.as_ref().zip(pool_tenant.as_ref()).filter(|(one, other)| one != other)
        {
            return Err(Failure::said(format!(
                "--tenant names {one}, and --pool names {other}: give only --pool"
            )));
        }
        (filter.tenant, filter.state, filter.reason) = (self.tenant.or(pool_tenant), self.state, self.reason);
        (filter.node, filter.plugin, filter.pool) = (self.node, self.plugin, pool);
        filter.labels = self.selector.unwrap_or_default();
        let (output, is_wide) = match self.layout {
            Some(Layout::Json) => (Output { format: Some(Format::Json) }, false),
            Some(Layout::Yaml) => (Output { format: Some(Format::Yaml) }, false),
            layout => (Output { format: None }, layout.is_some()),
        };
        let provider = global.provider().await?;
        let workers = provider.list(&filter).await;
        output::warn_of_health(&provider).await?;
        if self.watch {
            return watch(&provider, &filter, (workers, is_wide), output.format).await;
        }
        match self.group_by {
            None if workers.is_empty() && output.format.is_none() => {
                let others = provider.list(&WorkerFilter::default()).await.len();
                let among = if others > 0 { format!("match, of the {others} ") } else { String::new() };
                let whose = format!("{among}of provider {}", provider.provider_id());
                output::progress(AnsiColor::Cyan, "No workers", whose);
                Ok(())
            }
            None => output.print(&workers, || table(&workers, is_wide)),
            Some(group) => {
                let mut counts = BTreeMap::<String, usize>::new();
                workers
                    .iter()
                    .flat_map(|worker| group.of(worker))
                    .for_each(|key| *counts.entry(key).or_default() += 1);
                let rows = counts.iter().map(|(key, count)| [key.clone(), count.to_string()]);
                output.print(&counts, || {
                    output::table([format!("{group:?}").to_uppercase().as_str(), "WORKERS"], rows)
                })
            }
        }
    }
}

/// A column's name, its width while watching, and its cell.
type Column = (&'static str, usize, fn(&Worker) -> String);

fn columns(workers: &[Worker], is_wide: bool) -> Vec<Column> {
    let all: [Column; 13] = [
        ("ID", 36, |it| it.id.to_string()),
        ("TENANT", 12, |it| it.tenant.to_string()),
        ("STATE", 11, |it| it.status.state.name().to_owned()),
        ("REASON", 16, |it| or_dash(it.status.reason.as_ref())),
        ("NODE", 12, |it| or_dash(it.node.as_ref())),
        ("AGE", 6, |it| output::age(it.created)),
        ("POD", 49, |it| it.pod.clone()),
        ("OWNER", 12, |it| or_dash(it.owner.as_ref())),
        ("POOL", 12, |it| or_dash(it.pool.as_ref())),
        ("ATTEMPT", 7, |it| it.attempt.to_string()),
        ("REQUESTS", 24, |it| output::requests(it.resources)),
        ("STARTED", 20, |it| or_dash(it.started)),
        ("LABELS", 0, |it| {
            let labels: Vec<_> = it.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
            or_dash((!labels.is_empty()).then(|| labels.join(",")))
        }),
    ];
    // Other tools' pods are known by their names.
    let usual = if workers.iter().any(|worker| worker.admitted) { 8 } else { 6 };
    all[..if is_wide { all.len() } else { usual }].to_vec()
}

fn table(workers: &[Worker], is_wide: bool) -> String {
    let columns = columns(workers, is_wide);
    let row = |worker| columns.iter().map(|(_, _, cell)| cell(worker)).collect::<Vec<_>>();
    output::table(columns.iter().map(|(name, ..)| *name), workers.iter().map(row))
}

/// Prints the workers that match, and each change of one that does or did.
async fn watch(
    provider: &KubernetesProvider,
    filter: &WorkerFilter,
    (first, is_wide): (Vec<Worker>, bool),
    format: Option<Format>,
) -> Result {
    let (mut interrupts, columns) = (Interrupts::catch()?, columns(&first, is_wide));
    let line = |cell: &dyn Fn(&Column) -> String| {
        output::line(
            columns
                .iter()
                .map(|column| format!("{:1$}  ", cell(column), column.1))
                .collect::<String>()
                .trim_end(),
        )
    };
    let print = |worker: &Worker| match format {
        Some(Format::Json) => output::line(serde_json::json!(worker).to_string()),
        Some(Format::Yaml) => output::line(format!("---\n{}", Format::Yaml.text(worker)?)),
        None => line(&|(_, _, cell)| cell(worker)),
    };
    if format.is_none() {
        line(&|(name, ..)| (*name).to_owned())?;
    }
    first.iter().try_for_each(print)?;
    // The stream begins with every worker, and has no place in the queue in its messages.
    let gist =
        |worker: &Worker| (worker.status.state.clone(), worker.status.reason.clone(), worker.node.clone());
    let mut shown: HashMap<_, _> = first.iter().map(|worker| (worker.id, gist(worker))).collect();
    let follow = async {
        let mut changes = provider.changes();
        while let Some(worker) = changes.next().await.transpose()? {
            let (before, matches) = (shown.remove(&worker.id), filter.matches(&worker));
            if before.as_ref().map_or(matches, |before| *before != gist(&worker)) {
                print(&worker)?;
            }
            shown.extend(
                (matches && worker.status.state.outcome().is_none()).then(|| (worker.id, gist(&worker))),
            );
        }
        Ok(())
    };
    interrupts.or(follow).await
}
