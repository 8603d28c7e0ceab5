//! Logs go to standard error. Only this project's crates are heard: an HTTP library's debug lines may hold credentials.

use std::{
    fs::File,
    io::{self, IsTerminal},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::Arc,
};

use tracing_subscriber::{
    EnvFilter,
    filter::{Targets, filter_fn},
    fmt::writer::BoxMakeWriter,
    prelude::*,
};

use crate::{
    failure::{Failure, Result},
    spinner::{Spinners, Stderr},
};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Opens the audit log to append to it. `-` is standard output.
pub fn open_audit_log(path: &Path) -> Result<BoxMakeWriter> {
    if path == "-" {
        return Ok(BoxMakeWriter::new(io::stdout));
    }
    let file = File::options().append(true).create(true).mode(0o600).open(path);
    let file =
        file.map_err(|error| Failure::said(format!("--audit-log: can't write {}: {error}", path.display())))?;
    Ok(BoxMakeWriter::new(Arc::new(file)))
}

/// A `service` logs what it does, with times. A command only says what its own output doesn't.
pub fn start(verbose: bool, service: Option<LogFormat>, audit_log: Option<BoxMakeWriter>) {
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
    let audit_log = audit_log.map(|writer| {
        let lines = tracing_subscriber::fmt::layer()
            .json()
            .flatten_event(true)
            .with_current_span(false)
            .with_span_list(false);
        let entries = Targets::new().with_target(hodei_k8s::AUDIT_TARGET, tracing::Level::INFO);
        lines.with_level(false).with_target(false).with_writer(writer).with_filter(entries)
    });
    tracing_subscriber::registry()
        .with(logs.with_filter(EnvFilter::new(filter)))
        .with(steps)
        .with(audit_log)
        .init();
}
