//! Data goes to standard output, progress to standard error. Other people's text stays text on a terminal.

use std::{
    borrow::Cow,
    fmt::Display,
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use anstyle::AnsiColor;
use hodei_k8s::{
    HealthStatus, KubernetesProvider, LogEntry, ProviderError, Requested, WorkerProvider, WorkerState,
    WorkerStatus,
};
use hodei_k8s_core::{text, value::duration};
use jiff::Timestamp;
use serde::Serialize;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::{
    failure::{Failure, Result},
    spinner::aside,
};

/// What a shell reports of a program that SIGPIPE ended.
const OUTPUT_CLOSED: u8 = 141;
const MAX_SHOWN: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

#[derive(clap::Args)]
pub struct Output {
    /// Print data in this format
    #[arg(short = 'o', long = "output")]
    pub format: Option<Format>,
}

impl Output {
    /// Prints `data` if a format was asked for, and else the text for people.
    pub fn print(&self, data: &impl Serialize, for_people: impl FnOnce() -> String) -> Result {
        self.format.map_or_else(|| line(for_people()), |format| format.print(data))
    }
}

impl Format {
    pub fn text(self, data: &impl Serialize) -> Result<String> {
        let text = match self {
            Self::Json => serde_json::to_string_pretty(data).map_err(io::Error::other),
            Self::Yaml => serde_saphyr::to_string(data).map_err(io::Error::other),
        };
        // Such characters are only ever within quotes, where both formats read this escape.
        Ok(escaped(text.map_err(Failure::Output)?.trim_end_matches('\n')).into_owned())
    }

    pub fn print(self, data: &impl Serialize) -> Result {
        line(self.text(data)?)
    }
}

/// `text` with whatever a terminal would act on, tabs and newlines aside, spelt out.
fn escaped(text: &str) -> Cow<'_, str> {
    let is_harmful = |c: char| text::is_control(c) && c != '\t' && c != '\n';
    if !text.contains(is_harmful) {
        return text.into();
    }
    text.chars().map(|c| if is_harmful(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

pub fn line(text: impl AsRef<str>) -> Result {
    aside(|| writeln!(io::stdout(), "{}", escaped(text.as_ref()))).map_err(Failure::Output)
}

/// A worker's log on standard error, where standard output is kept for data.
pub fn log_entry_aside(entry: &LogEntry) {
    let _ = aside(|| {
        write!(io::stderr(), "{}{}", escaped(&entry.message), if entry.partial { "" } else { "\n" })
    });
}

/// A pipe gets a worker's log as it was written.
pub fn log_entry(entry: &LogEntry, prefix: &str) -> Result {
    if entry.gap {
        progress(AnsiColor::Yellow, "warning:", &entry.message);
        return Ok(());
    }
    let mut stdout = io::stdout();
    let message = if stdout.is_terminal() {
        escaped(entry.message.trim_end_matches('\r'))
    } else {
        (&*entry.message).into()
    };
    aside(|| write!(stdout, "{prefix}{message}{}", if entry.partial { "" } else { "\n" }))
        .map_err(Failure::Output)
}

/// Passes a command's bytes on: unchanged to a pipe, and as text to a terminal.
pub struct Relay<W> {
    writer: W,
    /// For a terminal, the beginning of a character whose end has yet to come.
    partial: Option<Vec<u8>>,
}

impl<W: AsyncWrite + Unpin> Relay<W> {
    pub fn new(writer: W, is_terminal: bool) -> Self {
        Self { writer, partial: is_terminal.then(Vec::new) }
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result {
        let text = self.partial.as_mut().map(|partial| {
            partial.extend_from_slice(bytes);
            let unfinished = partial.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
            let whole: Vec<_> = partial.drain(..partial.len() - unfinished).collect();
            escaped(&String::from_utf8_lossy(&whole).replace("\r\n", "\n")).into_owned()
        });
        self.writer
            .write_all(text.as_ref().map_or(bytes, String::as_bytes))
            .await
            .map_err(Failure::Output)?;
        self.writer.flush().await.map_err(Failure::Output)
    }
}

/// A line on standard error. Nothing depends on its being seen.
pub fn progress(colour: AnsiColor, head: &str, message: impl Display) {
    let style = colour.on_default().bold();
    let _ =
        aside(|| writeln!(anstream::stderr(), "{style}{head}{style:#} {}", escaped(&message.to_string())));
}

/// A namespace that can't be read must not pass for an empty one.
pub async fn warn_of_health(provider: &impl WorkerProvider) -> Result {
    if let HealthStatus::Degraded(reasons) | HealthStatus::Unhealthy(reasons) =
        provider.health_check().await?
    {
        reasons.iter().for_each(|reason| progress(AnsiColor::Yellow, "warning:", reason));
    }
    Ok(())
}

/// No command releases a queued job by itself.
pub async fn warn_without_leader(provider: &KubernetesProvider) {
    if provider.has_leader().await != Ok(true) {
        let doubt = provider.why_alone().map_or("no provider is running".into(), |why| {
            format!("no provider is known to be running ({why})")
        });
        progress(
            AnsiColor::Yellow,
            "warning:",
            format_args!("{doubt}, and only one releases queued jobs: start `hodei-k8s serve`"),
        );
    }
}

/// The state with its reason, such as `Terminated (OutOfMemory)`.
pub fn headline(status: &WorkerStatus) -> String {
    let state = status.state.name();
    status.reason.as_ref().map_or_else(|| state.to_owned(), |reason| format!("{state} ({reason})"))
}

pub fn status_progress(status: &WorkerStatus) {
    let (colour, message) = match &status.state {
        WorkerState::Terminated(outcome) if outcome.is_failure() => (AnsiColor::Red, status.explanation()),
        WorkerState::Terminated(_) | WorkerState::Ready => (AnsiColor::Green, status.message.clone()),
        _ if status.reason.is_some() => (AnsiColor::Yellow, status.explanation()),
        _ => (AnsiColor::Cyan, status.message.clone()),
    };
    progress(colour, &format!("{}:", headline(status)), message);
}

/// Rows in columns, as kubectl prints them.
pub fn table<'a>(
    head: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item: Into<Vec<String>>>,
) -> String {
    let head: Vec<_> = head.into_iter().map(str::to_owned).collect();
    let rows: Vec<Vec<_>> = [head].into_iter().chain(rows.into_iter().map(Into::into)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let row = |row: &Vec<String>| {
        let cells: String =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}   ")).collect();
        cells.trim_end().to_owned()
    };
    rows.iter().map(row).collect::<Vec<_>>().join("\n")
}

/// Such as `cpu=500m,memory=256Mi`.
pub fn requests(Requested { cpu_millis, memory_bytes, gpus, .. }: Requested) -> String {
    let gpus = if gpus > 0 { format!(",gpus={gpus}") } else { String::new() };
    format!("cpu={cpu_millis}m,memory={}Mi{gpus}", memory_bytes.div_ceil(1 << 20))
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub fn age(since: Timestamp) -> String {
    let seconds = Timestamp::now().duration_since(since).as_secs().max(0).unsigned_abs();
    let step = if seconds < 600 {
        1
    } else if seconds < 36_000 {
        60
    } else {
        3600
    };
    duration::print(std::time::Duration::from_secs(seconds / step * step))
}

pub fn report(failure: Failure) -> ExitCode {
    let messages = match failure {
        Failure::Exit(code) => return code.into(),
        Failure::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => return OUTPUT_CLOSED.into(),
        Failure::Provider(ProviderError::InvalidConfig(problems)) => problems,
        Failure::File(error) => error.to_string().lines().map(str::to_owned).collect(),
        other => vec![other.to_string()],
    };
    for message in messages.iter().take(MAX_SHOWN) {
        progress(AnsiColor::Red, "error:", message);
    }
    if messages.len() > MAX_SHOWN {
        progress(AnsiColor::Red, "error:", format_args!("there are {} more", messages.len() - MAX_SHOWN));
    }
    ExitCode::FAILURE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_holds_no_control_character_and_reads_back_the_same() {
        let data = serde_json::json!({"a": "x\u{1b}[2J\u{9b}\u{202e}\ny\n", "b": ["yes", "1.10", "080", ""]});
        for format in [Format::Json, Format::Yaml] {
            let text = format.text(&data).unwrap() + "\n";
            assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{text}");
            assert_eq!(
                hodei_k8s_core::yaml::read::<serde_json::Value>(text.as_bytes()).unwrap(),
                data,
                "{text}"
            );
        }
    }
}
