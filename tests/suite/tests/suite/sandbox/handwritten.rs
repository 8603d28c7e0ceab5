//! Guests in WebAssembly text, for what no SDK lets a plugin do.

use std::path::Path;

use hodei_k8s::Configuration;
use serde_json::{Value, json};
use tempfile::TempDir;
use wit_component::{StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use crate::support::*;

const WORLD: &str = "package test:guest;
    interface hoard { resource thing; }
    world guest {
        include hodei:provider/host@0.1.0;
        import clock: func() -> u64;
        import wasi:cli/environment@0.2.0;
        import wasi:clocks/monotonic-clock@0.2.0;
        import wasi:filesystem/preopens@0.2.0;
        import wasi:random/random@0.2.0;
        export hodei:provider/setup@0.1.0;
        export hodei:provider/customize@0.1.0;
        export hoard;
    }
    package wasi:cli@0.2.0 { interface environment { get-environment: func() -> list<tuple<string, string>>; } }
    package wasi:io@0.2.0 { interface poll { resource pollable { block: func(); } } }
    package wasi:random@0.2.0 { interface random { get-random-bytes: func(len: u64) -> list<u8>; } }
    package wasi:clocks@0.2.0 {
        interface monotonic-clock { use wasi:io/poll@0.2.0.{pollable}; subscribe-duration: func(when: u64) -> pollable; }
    }
    package wasi:filesystem@0.2.0 {
        interface types { resource descriptor; }
        interface preopens { use types.{descriptor}; get-directories: func() -> list<tuple<descriptor, string>>; }
    }";

/// Returns the borrowed handles, as a well-behaved guest must.
pub const GIVE_BACK: &str = "(call $drop-context (local.get 0)) (call $drop-draft (local.get 1))";

/// A plugin that asks for no grant, and whose `customize` runs `body`.
pub fn guest(imports: &str, body: &str) -> Vec<u8> {
    guest_of(&std::fs::read_to_string(source("wit/plugin.wit")).unwrap(), imports, body)
}

/// As [`guest`], built against this copy of the contract.
pub fn guest_of(contract: &str, imports: &str, body: &str) -> Vec<u8> {
    let mut wasm = wat::parse_str(format!(
        r#"(module
        (import "hodei:provider/call@0.1.0" "[resource-drop]context" (func $drop-context (param i32)))
        (import "hodei:provider/pod@0.1.0" "[resource-drop]draft" (func $drop-draft (param i32)))
        (import "hodei:provider/pod@0.1.0" "[method]draft.get" (func $get (param i32 i32 i32 i32)))
        (import "[export]test:guest/hoard" "[resource-new]thing" (func $new (param i32) (result i32)))
        {imports}
        (memory (export "memory") 1)
        (table $table 1 funcref)
        (data (i32.const 16) "{{}}")
        (data (i32.const 48) "\00\00\00\00\10\00\00\00\02\00\00\00")
        (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (i32.const 1024))
        (func (export "hodei:provider/setup@0.1.0#describe") (result i32) (i32.const 52))
        (func (export "hodei:provider/setup@0.1.0#configure") (param i32 i32) (result i32) (i32.const 48))
        (func (export "hodei:provider/customize@0.1.0#customize") (param i32 i32) (result i32)
            {body} (i32.const 128)))"#
    ))
    .unwrap();
    let mut resolve = Resolve::new();
    resolve.push_str("plugin.wit", contract).unwrap();
    let package = resolve.push_str("guest.wit", WORLD).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    embed_component_metadata(&mut wasm, &resolve, world, StringEncoding::UTF8).unwrap();
    wasm
}

/// A configuration whose one plugin, `guest`, is this file.
pub fn with_file(folder: &Path, wasm: &[u8], provider: Value) -> Configuration {
    let path = folder.join("guest.wasm");
    std::fs::write(&path, wasm).unwrap();
    configuration(provider, &[document("Plugin", "guest", json!({"source": path}))])
}

#[tokio::test]
async fn a_guest_that_misuses_handles_or_tables_is_stopped() {
    let folder = TempDir::new().unwrap();
    let read = |handle: &str| format!("(call $get {handle} (i32.const 0) (i32.const 0) (i32.const 256))");
    for (body, failure) in [
        (format!("{} {GIVE_BACK}", read("(local.get 1)")), None),
        (String::new(), Some("it kept a handle")),
        (format!("{GIVE_BACK} {}", read("(local.get 1)")), Some("unknown handle")),
        (read("(i32.const 77)"), Some("unknown handle")),
        ("(loop (drop (call $new (i32.const 0))) (br 0))".into(), Some("`sandbox.handles`")),
        (
            "(loop (drop (table.grow $table (ref.null func) (i32.const 999))) (br 0))".into(),
            Some("`sandbox.tableElements`"),
        ),
        ("unreachable".into(), Some("it trapped")),
    ] {
        let renderer =
            hodei_k8s::Renderer::new(with_file(folder.path(), &guest("", &body), json!({}))).await.unwrap();
        match (renderer.render(&request(json!({}))).await, failure) {
            (Ok(_), None) => {}
            (Err(error), Some(failure)) => assert_has(error, &["plugin guest failed", failure]),
            (result, _) => panic!("{body}: {result:?}"),
        }
    }
}

#[tokio::test]
async fn a_guest_that_imports_more_than_the_contract_does_not_load() {
    let wasm = guest(r#"(import "$root" "clock" (func $clock (result i64)))"#, "(drop (call $clock))");
    let folder = TempDir::new().unwrap();
    let error = load_error(with_file(folder.path(), &wasm, json!({}))).await;
    assert_has(error, &["plugin guest", "imports what this host doesn't offer", "clock"]);
}
