//! Lines for the host's log, which shows them under the plugin's name: `info!("chose {size}")`.

/// Logs a detail, formatted as by `format!`.
#[macro_export]
macro_rules! debug {
    ($($text:tt)+) => { $crate::glue::log($crate::glue::Level::Debug, &format!($($text)+)) };
}

/// Logs something of note.
#[macro_export]
macro_rules! info {
    ($($text:tt)+) => { $crate::glue::log($crate::glue::Level::Info, &format!($($text)+)) };
}

/// Logs something that may be wrong.
#[macro_export]
macro_rules! warn {
    ($($text:tt)+) => { $crate::glue::log($crate::glue::Level::Warn, &format!($($text)+)) };
}

/// Logs something that is wrong.
#[macro_export]
macro_rules! error {
    ($($text:tt)+) => { $crate::glue::log($crate::glue::Level::Error, &format!($($text)+)) };
}
