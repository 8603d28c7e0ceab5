//! Logs go to standard error. Only this project's crates are heard: an HTTP library's debug lines may hold credentials.

use std::io::IsTerminal;

use tracing_subscriber::{EnvFilter, filter::filter_fn, prelude::*};

use crate::spinner::{Spinners, Stderr};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// A `service` logs what it does, with times. A command only says what its own output doesn't.
pub fn start(verbose: bool, service: Option<LogFormat>) {
    let filter = match service {
        _ if verbose => "hodei_k8s=debug",
        Some(_) => "hodei_k8s=info",
        None => {
            "hodei_k8s=warn,hodei_k8s::plugin=info,hodei_k8s::policy::files=info,hodei_k8s::workers::create::waiting=info,\
            hodei_k8s::plugins=off,hodei_k8s::policy=off,hodei_k8s::rollout::history_store=off,hodei_k8s::pools=off"
        }
    };
    let logs = tracing_subscriber::fmt::layer()
        .with_writer(|| Stderr)
        .with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .with_target(false)
        .log_internal_errors(false);
    let logs = match service {
        Some(LogFormat::Json) => logs.json().flatten_event(true).with_span_list(false).boxed(),
        Some(LogFormat::Text) => logs.boxed(),
        None => logs.without_time().boxed(),
    };
    let steps = service
        .is_none()
        .then(|| Spinners.with_filter(filter_fn(|about| about.is_span() && about.name() == "step")));
    tracing_subscriber::registry().with(logs.with_filter(EnvFilter::new(filter))).with(steps).init();
}
