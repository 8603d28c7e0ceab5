//! WASI, for languages whose runtimes can't do without it. Nothing is opened: no file, socket or variable.

use std::time::Duration;

use hodei_k8s_core::text;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{HostWallClock, WasiCtx, WasiCtxView, WasiView, p2::pipe::MemoryOutputPipe};

use super::{
    State,
    hodei::provider::log::{Host, Level},
};

/// The most that is kept of what one call prints. Writing more is an error for the guest.
const MAX_OUTPUT: usize = 64 << 10;

pub(super) struct Wasi {
    context: WasiCtx,
    table: ResourceTable,
    output: MemoryOutputPipe,
}

/// The call's own time, so that a replay sees the same.
struct Stopped(Duration);

impl HostWallClock for Stopped {
    fn resolution(&self) -> Duration {
        Duration::from_millis(1)
    }

    fn now(&self) -> Duration {
        self.0
    }
}

impl WasiView for State {
    /// Made at its first use, so that other plugins don't pay for it.
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let wasi = self.wasi.get_or_insert_with(|| {
            let now =
                self.scope.as_ref().and_then(|scope| scope.call.context.now.as_duration().try_into().ok());
            let (limits, output, mut table) =
                (&self.runtime.limits, MemoryOutputPipe::new(MAX_OUTPUT), ResourceTable::new());
            table.set_max_capacity(limits.handles);
            let context = WasiCtx::builder()
                .stdout(output.clone())
                .stderr(output.clone())
                .wall_clock(Stopped(now.unwrap_or_default()))
                .max_random_size(limits.value_size as u64)
                .allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false)
                .build();
            Box::new(Wasi { context, table, output })
        });
        WasiCtxView { ctx: &mut wasi.context, table: &mut wasi.table }
    }
}

impl State {
    /// Logs what the guest printed. If it trapped, its last words say why.
    pub fn log_output(&mut self, has_trapped: bool) {
        let Some(wasi) = self.wasi.take() else { return };
        let output = wasi.output.contents();
        let output = String::from_utf8_lossy(&output);
        let lines = output.lines().filter(|line| !line.trim().is_empty());
        lines.for_each(|line| _ = self.write(Level::Info, line.to_owned()));
        if has_trapped && !output.trim().is_empty() {
            let last =
                &output[output.ceil_char_boundary(output.len().saturating_sub(text::MAX_MESSAGE / 2))..];
            self.panic.get_or_insert_with(|| format!("trapped after printing: {}", text::message(last)));
        }
    }
}
