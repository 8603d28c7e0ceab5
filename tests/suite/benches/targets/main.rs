//! Measures each row beside its baseline, prints it beside its target, and fails if one is missed.
//!
//! `./x bench` runs it once in each place. Arguments choose among them.

mod admission;
mod call;
mod claim;
mod creates;
mod exec;
mod flood;
mod growth;
mod memory;
mod neighbour;
mod queue;
mod scale;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/suite/support/mod.rs"]
mod support;
mod swap;
mod takeover;
mod tenants;
mod timing;

use std::process::ExitCode;

use futures::FutureExt;

/// The command's allocator. The baselines that run in this process have it too.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Where a group of rows is measured. Creates get a cluster of their own, with no other group's pods.
#[derive(PartialEq)]
enum Place {
    Alone,
    Cluster,
    SecondCluster,
}

enum Target {
    AtMost(f64),
    AtLeast(f64),
    /// It is only reported.
    Plain,
}

struct Row {
    name: String,
    figure: f64,
    unit: &'static str,
    target: Target,
    detail: String,
}

impl Row {
    fn new(name: &str, (figure, unit): (f64, &'static str), target: Target, detail: String) -> Self {
        Self { name: name.to_owned(), figure, unit, target, detail }
    }

    /// Says whether it is met.
    fn print(&self) -> bool {
        let Self { name, figure, unit, target, detail } = self;
        let (is_met, target) = match target {
            Target::AtMost(most) => (figure <= most, format!("≤ {most}{unit}")),
            Target::Plain => (true, "-".into()),
            Target::AtLeast(least) => (figure >= least, format!("≥ {least}{unit}")),
        };
        println!(
            "{name:52} {figure:8.2}{unit:3} {target:9} {:7} {detail}",
            if target == "-" {
                ""
            } else if is_met {
                "met"
            } else {
                "MISSED"
            }
        );
        is_met
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let here =
        match ["HODEI_TEST_CLUSTER", "HODEI_SECOND_CLUSTER"].map(|name| std::env::var_os(name).is_some()) {
            [false, _] => Place::Alone,
            [true, false] => Place::Cluster,
            [true, true] => Place::SecondCluster,
        };
    let groups = [
        ("memory", Place::Alone, memory::measure().boxed_local()),
        ("call", Place::Alone, call::measure().boxed_local()),
        ("neighbour", Place::Alone, neighbour::measure().boxed_local()),
        ("swap", Place::Alone, swap::measure().boxed_local()),
        ("tenants", Place::Alone, tenants::measure().boxed_local()),
        ("growth", Place::Alone, growth::measure().boxed_local()),
        ("decision", Place::Alone, async { queue::decisions() }.boxed_local()),
        ("flood", Place::Cluster, flood::measure().boxed_local()),
        ("claim", Place::Cluster, claim::measure().boxed_local()),
        ("exec", Place::Cluster, exec::first_output().boxed_local()),
        ("claims", Place::Cluster, exec::claims().boxed_local()),
        ("takeover", Place::Cluster, takeover::measure().boxed_local()),
        ("scale", Place::Cluster, scale::measure().boxed_local()),
        ("queue", Place::Cluster, queue::releases().boxed_local()),
        ("admission", Place::SecondCluster, admission::measure().boxed_local()),
        ("cel", Place::SecondCluster, admission::cel().boxed_local()),
        ("creates", Place::SecondCluster, creates::measure().boxed_local()),
    ];
    if let Some(unknown) = chosen.iter().find(|word| groups.iter().all(|group| group.0 != *word)) {
        eprintln!(
            "there is no benchmark `{unknown}`; {}",
            hodei_k8s_core::text::suggest(unknown, groups.iter().map(|group| group.0))
        );
        return ExitCode::from(2);
    }
    let mut are_met = true;
    for (name, place, rows) in groups {
        if place == here && (chosen.is_empty() || chosen.iter().any(|word| word == name)) {
            rows.await.iter().for_each(|row| are_met &= row.print());
        }
    }
    if are_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
