//! Compiling in a process of its own, since Cranelift can be neither cancelled nor limited.

use std::{
    io::{self, Read, Write},
    path::Path,
    process::{ExitCode, Stdio},
};

use hodei_k8s_core::{config::SandboxLimits, text};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
};
use wasmtime::Engine;

use crate::{LoadError, engine};

/// The hidden subcommand of `hodei-k8s` that calls [`serve_child`].
pub const CHILD_COMMAND: &str = "compile-plugin";
/// The child's exit code for a module that it read and refused.
const INVALID: u8 = 65;
/// Native code may be this many times `sandbox.moduleSize`.
const MAX_GROWTH: u64 = 16;

pub(super) async fn compile(
    binary: &Path,
    wasm: &[u8],
    limits: &SandboxLimits,
) -> Result<Vec<u8>, LoadError> {
    let broken = |error: io::Error| {
        LoadError::Compile(format!("can't run the compiler {}: {error}", binary.display()))
    };
    let mut child = Command::new(binary)
        .args([
            CHILD_COMMAND,
            &limits.compile_memory.to_string(),
            &(limits.compile_time.as_secs() + 1).to_string(),
        ])
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(broken)?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async move {
        // A child that dies closes the pipe, and its status says why.
        let _ = stdin?.write_all(wasm).await;
        Some(())
    };
    let most = (limits.module_size as u64).saturating_mul(MAX_GROWTH);
    let (_, native, complaint) = tokio::join!(feed, drain(stdout, most), drain(stderr, 4096));
    let status = child.wait().await.map_err(broken)?;
    let complaint = text::message(&String::from_utf8_lossy(&complaint));
    if native.len() as u64 == most {
        Err(LoadError::Compile(format!("its native code is over {MAX_GROWTH} times `sandbox.moduleSize`")))
    } else if status.success() {
        Ok(native)
    } else if status.code() == Some(INVALID.into()) {
        Err(LoadError::NotAPlugin(complaint))
    } else {
        Err(LoadError::Compile(format!(
            "the compiler died ({status}), most likely at `sandbox.compileMemory` ({} bytes): {complaint}",
            limits.compile_memory
        )))
    }
}

async fn drain(pipe: Option<impl AsyncReadExt + Unpin>, limit: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        // What was read is checked by whoever uses it.
        let _ = pipe.take(limit).read_to_end(&mut bytes).await;
    }
    bytes
}

/// The child's whole work: limits itself, then compiles standard input to standard output.
pub fn serve_child(memory: u64, seconds: u64) -> ExitCode {
    let mut wasm = Vec::new();
    let ready = limit_self(memory, seconds).and_then(|()| io::stdin().read_to_end(&mut wasm));
    let engine = ready
        .map_err(|error| error.to_string())
        .and_then(|_| Engine::new(&engine::compile_config()).map_err(|error| error.to_string()));
    let (code, complaint) = match engine.map(|engine| super::precompile(&engine, &wasm)) {
        Ok(Ok(native)) => match io::stdout().write_all(&native).and_then(|()| io::stdout().flush()) {
            Ok(()) => return ExitCode::SUCCESS,
            Err(error) => (1, error.to_string()),
        },
        Ok(Err(why)) => (INVALID, why),
        Err(why) => (1, why),
    };
    let _ = writeln!(io::stderr(), "{complaint}");
    code.into()
}

/// The limit on processor time holds even if the parent is gone.
#[cfg(unix)]
fn limit_self(memory: u64, seconds: u64) -> io::Result<()> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    // macOS takes no limit on memory.
    let memory = cfg!(target_os = "linux").then_some((Resource::Data, memory));
    for (resource, limit) in [(Resource::Core, 0), (Resource::Cpu, seconds)].into_iter().chain(memory) {
        let limit = Some(limit.min(getrlimit(resource).maximum.unwrap_or(u64::MAX)));
        setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    Ok(())
}

#[cfg(not(unix))]
fn limit_self(_: u64, _: u64) -> io::Result<()> {
    Ok(())
}
