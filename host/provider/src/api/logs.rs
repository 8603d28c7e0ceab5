use hodei_k8s_cluster::LogLine;
use hodei_k8s_core::status::record::SOURCE;
use jiff::Timestamp;
use serde::Serialize;

/// A line of a worker's log. One of more than 64 KiB comes as several entries.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct LogEntry {
    /// When it was written.
    #[schemars(with = "String")]
    pub timestamp: Timestamp,
    /// Its level, as far as its first words tell.
    pub level: LogLevel,
    /// Its text, without the newline. It may hold control characters; invalid UTF-8 is replaced.
    pub message: String,
    /// The container that wrote it, or `hodei-k8s` for a gap.
    pub source: String,
    /// Whether the line goes on in the next entry.
    pub partial: bool,
    /// Whether this is no line of the log, but the provider's note that lines are missing here, or may be.
    pub gap: bool,
}

impl LogEntry {
    pub(crate) fn new(LogLine { time, text, partial, is_gap }: LogLine, container: &str) -> Self {
        if is_gap {
            return Self::gap(time, &text);
        }
        Self {
            timestamp: time,
            level: LogLevel::of(&text),
            message: text,
            source: container.to_owned(),
            partial,
            gap: false,
        }
    }

    pub(crate) fn gap(timestamp: Timestamp, why: &str) -> Self {
        Self {
            timestamp,
            level: LogLevel::Warn,
            message: why.to_owned(),
            source: SOURCE.to_owned(),
            partial: false,
            gap: true,
        }
    }
}

/// How serious a line is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LogLevel {
    /// It says `DEBUG` or `TRACE`.
    Debug,
    /// It says `INFO`, or nothing.
    Info,
    /// It says `WARN` or `WARNING`.
    Warn,
    /// It says `ERROR` or `FATAL`.
    Error,
}

impl LogLevel {
    /// A level counts if it is in capitals, begins the line, or follows the word `level`.
    fn of(line: &str) -> Self {
        let words = line[..line.floor_char_boundary(100)].split(|c: char| !c.is_ascii_alphanumeric());
        let mut before = "level";
        for word in words.filter(|word| !word.is_empty()) {
            let counts = before == "level" || word.bytes().all(|byte| byte.is_ascii_uppercase());
            match word.to_ascii_lowercase().as_str() {
                "debug" | "trace" if counts => return Self::Debug,
                "info" if counts => return Self::Info,
                "warn" | "warning" if counts => return Self::Warn,
                "error" | "fatal" if counts => return Self::Error,
                _ => before = word,
            }
        }
        Self::Info
    }
}

/// Which part of a worker's logs to read.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LogOptions {
    /// The container, if not `worker`.
    pub container: Option<String>,
    /// Only this many of the lines written so far.
    pub tail: Option<u32>,
    /// Only lines from this time on.
    pub since: Option<Timestamp>,
    /// Wait for the container to start, and go on until it ends.
    pub follow: bool,
}

#[cfg(test)]
mod tests {
    use super::LogLevel::{self, *};

    #[test]
    fn a_level_is_read_only_where_loggers_put_one() {
        for (line, level) in [
            ("error: no such file", Error),
            ("2026-01-01T00:00:00Z  WARN disk", Warn),
            (r#"{"ts":1,"level":"debug","msg":"ERROR"}"#, Debug),
            ("finished with no error", Info),
        ] {
            assert_eq!(LogLevel::of(line), level, "{line}");
        }
    }
}
