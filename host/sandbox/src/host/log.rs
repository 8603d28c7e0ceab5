//! The `log` interface. The caller's span names the plugin, the tenant and the worker.

use std::cmp::Ordering;

use hodei_k8s_core::text;
use wasmtime::Result;

use super::{
    State,
    hodei::provider::log::{self, Level},
};

const TARGET: &str = "hodei_k8s::plugin";

impl log::Host for State {
    fn write(&mut self, level: Level, message: String) -> Result<()> {
        let limit = self.runtime.limits.log_lines;
        let plugin = self.scope.as_ref().map(|scope| tracing::field::display(&scope.call.writer.id));
        match (self.log_lines.cmp(&limit), level) {
            (Ordering::Greater, _) => return Ok(()),
            (Ordering::Equal, _) => {
                tracing::warn!(target: TARGET, plugin, "lines past `sandbox.logLines` ({limit}) are dropped")
            }
            (_, Level::Debug) => tracing::debug!(target: TARGET, plugin, "{}", text::message(&message)),
            (_, Level::Info) => tracing::info!(target: TARGET, plugin, "{}", text::message(&message)),
            (_, Level::Warn) => tracing::warn!(target: TARGET, plugin, "{}", text::message(&message)),
            (_, Level::Error) => tracing::error!(target: TARGET, plugin, "{}", text::message(&message)),
        }
        self.log_lines += 1;
        Ok(())
    }

    fn panicked(&mut self, message: String) -> Result<()> {
        self.panic = Some(text::message(&message));
        Ok(())
    }
}
