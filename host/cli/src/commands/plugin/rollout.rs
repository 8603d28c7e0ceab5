use anstyle::AnsiColor;
use hodei_k8s::{PluginId, PluginStatus, Plugins, RolloutPhase};

use crate::{
    failure::Result,
    options::Global,
    output::{self, Output, or_dash},
};

/// Show which revision of each plugin serves, and where its rollout stands
///
/// Give it the provider's configuration. It reads the cluster or, without the rights, this machine's store.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hodei-k8s plugin status -c hodei.yaml")]
pub struct Status {
    #[command(flatten)]
    output: Output,
}

impl Status {
    pub async fn run(self, global: &Global) -> Result {
        let statuses = global.shared_plugins().await?.statuses();
        self.output.print(&statuses, || describe(&statuses))
    }
}

fn describe(statuses: &[PluginStatus]) -> String {
    let row = |status: &PluginStatus| {
        let state = match &status.rollout {
            _ if status.problem.is_some() && status.revision.is_none() => "NotLoaded".to_owned(),
            _ if status.problem.is_some() => "KeepingLastGood".to_owned(),
            _ if !status.cut_off.is_empty() => "CutOff".to_owned(),
            _ if !status.refused.is_empty() => "BreaksLimits".to_owned(),
            _ if status.revision.is_none() => "NotLoaded".to_owned(),
            Some(rollout) if rollout.phase == RolloutPhase::Canary => {
                format!("Canary ({} good, {} failed)", rollout.good, rollout.failed)
            }
            Some(rollout) => format!("{:?}", rollout.phase),
            None => "Serving".to_owned(),
        };
        let candidate = or_dash(status.rollout.as_ref().map(|rollout| &rollout.candidate));
        [
            status.plugin.to_string(),
            or_dash(status.revision.as_ref()),
            or_dash(status.previous.as_ref()),
            candidate,
            state,
        ]
    };
    let mut text =
        output::table(["PLUGIN", "REVISION", "PREVIOUS", "CANDIDATE", "STATE"], statuses.iter().map(row));
    for status in statuses {
        let rollout = status.rollout.as_ref();
        let shadow =
            rollout.filter(|rollout| rollout.phase == RolloutPhase::Shadow).map(|r| r.comparison.to_string());
        let notes =
            [status.problem.clone(), status.warning.clone(), rollout.and_then(|r| r.reason.clone()), shadow];
        let lines: String = notes
            .iter()
            .flatten()
            .chain(&status.failures())
            .flat_map(|note| note.lines())
            .map(|line| format!("\n  {line}"))
            .collect();
        if !lines.is_empty() {
            text += &format!("\n\n{}:{lines}", status.plugin);
        }
    }
    text
}

/// Have the revision that a plugin's document asks for serve every worker
///
/// It ends a rollout, or undoes a rollback. Every running provider follows within seconds.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hodei-k8s plugin promote -c hodei.yaml acme/cache")]
pub struct Promote {
    /// The plugin: TENANT/NAME, or NAME if it is provider-wide
    plugin: PluginId,
}

impl Promote {
    pub async fn run(self, global: &Global) -> Result {
        let plugins = global.shared_plugins().await?;
        plugins.promote(&self.plugin).await?;
        report("Promoted:", &plugins, &self.plugin);
        Ok(())
    }
}

/// End a plugin's rollout or, if it has none, go back to its previous revision
///
/// The revision stays rejected until it or its document changes. Every running provider follows
/// within seconds.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hodei-k8s plugin rollback -c hodei.yaml acme/cache")]
pub struct Rollback {
    /// The plugin: TENANT/NAME, or NAME if it is provider-wide
    plugin: PluginId,
}

impl Rollback {
    pub async fn run(self, global: &Global) -> Result {
        let plugins = global.shared_plugins().await?;
        plugins.roll_back(&self.plugin).await?;
        report("Rolled back:", &plugins, &self.plugin);
        Ok(())
    }
}

fn report(head: &str, plugins: &Plugins, plugin: &PluginId) {
    let revision = plugins
        .statuses()
        .into_iter()
        .find(|status| status.plugin == *plugin)
        .and_then(|status| status.revision);
    output::progress(
        AnsiColor::Green,
        head,
        format_args!("plugin {plugin} serves revision {}", or_dash(revision)),
    );
}
