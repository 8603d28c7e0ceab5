//! Loading: what is refused, the child process, and the cache.

use std::fs;

use hodei_k8s::{Configuration, Plugin, PluginSource, Renderer};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::handwritten::{GIVE_BACK, guest, with_file};
use crate::support::*;

#[tokio::test]
async fn what_is_no_plugin_is_refused_with_the_reason() {
    let (folder, good) = (TempDir::new().unwrap(), guest("", GIVE_BACK));
    for (wasm, provider, reason) in [
        (&b"#!/bin/sh"[..], json!({}), "this isn't WebAssembly"),
        (&[], json!({}), "this isn't WebAssembly"),
        (&good[..100], json!({}), "it isn't a plugin"),
        (&wat::parse_str("(module)").unwrap(), json!({}), "no `setup`"),
        (&wat::parse_str("(component)").unwrap(), json!({}), "no `setup`"),
        (&good, json!({"sandbox": {"moduleSize": 100}}), "`sandbox.moduleSize`"),
    ] {
        assert_has(
            load_error(with_file(folder.path(), wasm, provider)).await,
            &["hodei.yaml:", "guest.wasm", reason],
        );
    }
}

#[tokio::test]
async fn a_damaged_cache_entry_is_rebuilt_and_a_whole_one_needs_no_compiler() {
    let (folder, wasm) = (TempDir::new().unwrap(), guest("", GIVE_BACK));
    let cache = folder.path().join("cache");
    let config =
        |compiler: Value| with_file(folder.path(), &wasm, json!({"storeDir": cache, "compiler": compiler}));
    let absent = json!(folder.path().join("absent"));

    Renderer::new(config(Value::Null)).await.unwrap();
    Renderer::new(config(absent.clone())).await.unwrap();

    let entry = fs::read_dir(cache.join("compiled")).unwrap().next().unwrap().unwrap().path();
    let mut bytes = fs::read(&entry).unwrap();
    bytes[5000] ^= 1;
    fs::write(&entry, bytes).unwrap();
    assert_has(load_error(config(absent.clone())).await, &["can't run the compiler"]);
    Renderer::new(config(Value::Null)).await.unwrap().render(&request(json!({}))).await.unwrap();
    Renderer::new(config(absent)).await.unwrap();
}

fn upload(cache: &TempDir, wasm: &[u8], provider: Value) -> Configuration {
    let mut config = configuration(merged(json!({"storeDir": cache.path()}), provider), &[]);
    config.plugins.push(Plugin::new("upload".parse().unwrap(), PluginSource::Upload(wasm.into())));
    config
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn an_upload_compiles_only_in_a_child_and_within_its_limits() {
    let (cache, compiler) = (TempDir::new().unwrap(), built("hodei-k8s"));
    let small = guest("", GIVE_BACK);
    assert_has(load_error(upload(&cache, &small, json!({}))).await, &["only in a child process"]);
    let renderer = Renderer::new(upload(&cache, &small, json!({"compiler": compiler}))).await.unwrap();
    renderer.render(&request(json!({}))).await.unwrap();

    let costly =
        guest("", &"(if (local.get 0) (then (loop (br_if 0 (call $new (local.get 1))))))".repeat(100_000));
    for (sandbox, limit) in [
        (json!({"compileTime": "200ms"}), "`sandbox.compileTime`"),
        (json!({"compileMemory": "48Mi"}), "`sandbox.compileMemory`"),
    ] {
        let error =
            load_error(upload(&cache, &costly, json!({"compiler": compiler, "sandbox": sandbox}))).await;
        assert_has(error, &["plugin upload", limit]);
    }
}
