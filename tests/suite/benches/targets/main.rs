//! Measures each row beside its baseline, prints it beside its target, and fails if one is missed.

mod memory;
mod neighbour;
mod swap;
mod tenants;
mod timing;

use std::process::ExitCode;

/// A figure that should be at most `target`.
struct Row {
    name: &'static str,
    figure: f64,
    target: f64,
    unit: &'static str,
    detail: String,
}

#[tokio::main]
async fn main() -> ExitCode {
    let mut rows = vec![memory::measure().await, neighbour::measure().await];
    rows.extend(swap::measure().await);
    rows.extend(tenants::measure().await);
    for Row { name, figure, target, unit, detail } in &rows {
        let verdict = if figure <= target { "met" } else { "MISSED" };
        println!("{name:44} {figure:6.2}{unit:3} target ≤ {target}{unit:3} {verdict:7} {detail}");
    }
    if rows.iter().all(|row| row.figure <= row.target) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
