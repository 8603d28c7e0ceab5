use std::{fmt, time::Duration};

use crate::bindings::hodei::provider::call::{Deferral, Refusal};

/// The result of a hook, or of a call to the host.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a hook stops. `?` turns any error into a [failure](Self::fail).
#[derive(Debug)]
pub struct Error(pub(crate) Refusal);

impl Error {
    /// The worker must not be made. This is never skipped.
    pub fn reject(message: impl Into<String>) -> Self {
        Self(Refusal::Reject(message.into()))
    }

    /// The worker should be asked for again after `retry_after`.
    pub fn defer(message: impl Into<String>, retry_after: Duration) -> Self {
        let retry_after_seconds = retry_after.as_secs().try_into().unwrap_or(u32::MAX);
        Self(Refusal::Defer(Deferral { message: message.into(), retry_after_seconds }))
    }

    /// The plugin couldn't do its work, so its `onFailure` applies.
    pub fn fail(message: impl Into<String>) -> Self {
        Self(Refusal::Fail(message.into()))
    }

    pub(crate) fn into_message(self) -> String {
        self.to_string()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Refusal::Reject(message) | Refusal::Fail(message) | Refusal::Defer(Deferral { message, .. })) =
            &self.0;
        f.write_str(message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::fail(error.to_string())
    }
}
