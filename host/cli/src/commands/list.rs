use std::collections::BTreeMap;

use anstyle::AnsiColor;
use clap::builder::PossibleValuesParser;
use hodei_k8s::{Name, Reason, Worker, WorkerFilter, WorkerProvider, WorkerState};

use crate::{
    failure::Result,
    options::Global,
    output::{self, Output, or_dash},
};

/// List workers, or count them by group
#[derive(clap::Args)]
#[command(visible_alias = "ls", after_help = "Example:\n  hodei-k8s list --state creating --group-by reason")]
pub struct List {
    /// Only this tenant's own workers, not its descendants'
    #[arg(long)]
    tenant: Option<Name>,
    /// Only workers of the pool with this name
    #[arg(long)]
    pool: Option<Name>,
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
    #[command(flatten)]
    output: Output,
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
        (filter.tenant, filter.state, filter.reason) = (self.tenant, self.state, self.reason);
        (filter.node, filter.plugin, filter.pool) = (self.node, self.plugin, self.pool);
        let provider = global.provider().await?;
        let workers = provider.list(&filter).await;
        output::warn_of_health(&provider).await?;
        match self.group_by {
            None if workers.is_empty() && self.output.format.is_none() => {
                let others = provider.list(&WorkerFilter::default()).await.len();
                let among = if others > 0 { format!("match, of the {others} ") } else { String::new() };
                let whose = format!("{among}of provider {}", provider.provider_id());
                output::progress(AnsiColor::Cyan, "No workers", whose);
                Ok(())
            }
            None => self.output.print(&workers, || table(&workers)),
            Some(group) => {
                let mut counts = BTreeMap::<String, usize>::new();
                workers
                    .iter()
                    .flat_map(|worker| group.of(worker))
                    .for_each(|key| *counts.entry(key).or_default() += 1);
                let rows = counts.iter().map(|(key, count)| [key.clone(), count.to_string()]);
                self.output
                    .print(&counts, || output::table([&format!("{group:?}").to_uppercase(), "WORKERS"], rows))
            }
        }
    }
}

fn table(workers: &[Worker]) -> String {
    let row = |worker: &Worker| {
        let Worker { id, tenant, status, node, .. } = worker;
        let (state, reason) = (status.state.name().to_owned(), or_dash(status.reason.as_ref()));
        [
            id.to_string(),
            tenant.to_string(),
            state,
            reason,
            or_dash(node.as_ref()),
            output::age(worker.created),
        ]
    };
    if !workers.iter().any(|worker| worker.admitted) {
        return output::table(["ID", "TENANT", "STATE", "REASON", "NODE", "AGE"], workers.iter().map(row));
    }
    // Other tools' pods are known by their names.
    let wide = |worker: &Worker| {
        let [id, tenant, state, reason, node, age] = row(worker);
        [id, tenant, state, reason, node, age, worker.pod.clone(), or_dash(worker.owner.as_ref())]
    };
    output::table(
        ["ID", "TENANT", "STATE", "REASON", "NODE", "AGE", "POD", "OWNER"],
        workers.iter().map(wide),
    )
}
