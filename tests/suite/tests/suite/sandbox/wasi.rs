//! WASI is linked with nothing opened, and a guest needs no more of the contract than it uses.

use serde_json::json;
use tempfile::TempDir;

use super::handwritten::{GIVE_BACK, guest, guest_of, with_file};
use crate::support::*;

async fn failure(wasm: &[u8], sandbox: serde_json::Value) -> Option<String> {
    let folder = TempDir::new().unwrap();
    let renderer =
        hodei_k8s::Renderer::new(with_file(folder.path(), wasm, json!({"sandbox": sandbox}))).await.unwrap();
    renderer.render(&request(json!({}))).await.err().map(|error| error.to_string())
}

#[tokio::test]
async fn there_is_no_variable_and_no_folder() {
    for (interface, function) in
        [("cli/environment", "get-environment"), ("filesystem/preopens", "get-directories")]
    {
        let import = format!(r#"(import "wasi:{interface}@0.2.0" "{function}" (func $list (param i32)))"#);
        let body = format!(
            "(i32.store (i32.const 260) (i32.const 9)) (call $list (i32.const 256)) (if (i32.load (i32.const 260)) (then unreachable)) {GIVE_BACK}"
        );
        assert_eq!(failure(&guest(&import, &body), json!({})).await, None, "{function}");
    }
}

#[tokio::test]
async fn sleeping_hoarding_and_asking_for_much_are_stopped() {
    let imports = r#"
        (import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration" (func $timer (param i64) (result i32)))
        (import "wasi:io/poll@0.2.0" "[method]pollable.block" (func $block (param i32)))
        (import "wasi:random/random@0.2.0" "get-random-bytes" (func $random (param i64 i32)))"#;
    for (body, message) in [
        ("(call $block (call $timer (i64.const 3600000000000)))", "`sandbox.time`"),
        ("(loop (drop (call $timer (i64.const 1))) (br 0))", "`sandbox.handles`"),
        ("(call $random (i64.const 60000000) (i32.const 256))", "exceeds limit"),
    ] {
        assert_has(failure(&guest(imports, body), json!({"time": "2s"})).await.unwrap(), &[message]);
    }
}

/// As if the contract had since gained hooks, interfaces and methods.
#[tokio::test]
async fn a_guest_built_against_a_smaller_contract_still_works() {
    let smaller = "package hodei:provider@0.1.0;
        interface pod { resource draft { get: func(path: string) -> result<option<string>, string>; } }
        interface call {
            resource context;
            record deferral { message: string, retry-after-seconds: u32 }
            variant refusal { reject(string), defer(deferral), fail(string) }
        }
        interface setup { describe: func() -> string; configure: func(settings: string) -> result<string, string>; }
        interface customize {
            use pod.{draft};
            use call.{context, refusal};
            customize: func(context: borrow<context>, pod: borrow<draft>) -> result<_, refusal>;
        }
        world host { import pod; import call; }";
    // It rejects the worker with the pod's own JSON as its reason.
    let body = format!(
        "(call $get (local.get 1) (i32.const 0) (i32.const 0) (i32.const 256)) {GIVE_BACK}
         (i32.store8 (i32.const 128) (i32.const 1)) (i64.store (i32.const 136) (i64.load (i32.const 264)))"
    );
    assert_has(
        failure(&guest_of(smaller, "", &body), json!({})).await.unwrap(),
        &["refused the worker", "busybox:1.35"],
    );
}
