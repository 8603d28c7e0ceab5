//! Lines for the host's log, which shows them under the plugin's name.

use crate::bindings::hodei::provider::log::{Level, write};

/// Logs a detail.
pub fn debug(message: impl AsRef<str>) {
    write(Level::Debug, message.as_ref());
}

/// Logs something of note.
pub fn info(message: impl AsRef<str>) {
    write(Level::Info, message.as_ref());
}

/// Logs something that may be wrong.
pub fn warn(message: impl AsRef<str>) {
    write(Level::Warn, message.as_ref());
}

/// Logs something that is wrong.
pub fn error(message: impl AsRef<str>) {
    write(Level::Error, message.as_ref());
}
