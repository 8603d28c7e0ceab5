//! Swaps by watching files, as editors and the kubelet write them.

use std::{fs, os::unix::fs::symlink, path::Path};

use hodei_k8s::WorkerProvider;
use tempfile::TempDir;

use super::*;

async fn watching(path: &Path) -> Renderer {
    let renderer = Renderer::new(hodei_k8s::load(path).unwrap()).await.unwrap();
    renderer.plugins().watch(path);
    renderer
}

async fn await_label(renderer: &Renderer, tenant: &str, value: &str) {
    until(value, async || label(renderer, tenant, "p").await == value).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_rename_and_a_config_maps_switch_of_links_are_followed() {
    let folder = TempDir::new().unwrap();
    let publish = |version: &str| {
        let data = folder.path().join(format!("..{version}"));
        fs::create_dir(&data).unwrap();
        write_config(&data, json!({}), &[labeller("p", "default", version)]);
        symlink(&data, folder.path().join("..next")).unwrap();
        fs::rename(folder.path().join("..next"), folder.path().join("..data")).unwrap();
    };
    publish("1");
    symlink("..data/hodei.yaml", folder.path().join("hodei.yaml")).unwrap();
    let renderer = watching(folder.path()).await;
    publish("2");
    await_label(&renderer, "default", "2").await;
    write_config(&folder.path().join("..2"), json!({}), &[labeller("p", "default", "3")]);
    await_label(&renderer, "default", "3").await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_wasm_file_is_swapped_only_once_it_is_whole() {
    let folder = TempDir::new().unwrap();
    let (file, mut wasm) = (folder.path().join("p.wasm"), fs::read(built("plugins/patch.wasm")).unwrap());
    fs::write(&file, &wasm).unwrap();
    let renderer = watching(&write_config(
        folder.path(),
        json!({}),
        &[with(labeller("p", "default", "1"), json!({"source": "p.wasm"}))],
    ))
    .await;
    let plugins = renderer.plugins();
    let first = status(&plugins, "default/p").revision;

    fs::write(&file, &wasm[..wasm.len() / 2]).unwrap();
    soon("the problem", plugins.wait_until(|all| all[0].problem.is_some())).await;
    assert_eq!(label(&renderer, "default", "p").await, "1");
    // An empty custom section.
    wasm.extend([0, 2, 1, b'x']);
    fs::write(&file, &wasm).unwrap();
    soon("the swap", plugins.wait_until(|all| all[0].problem.is_none() && all[0].previous == first)).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_wrong_file_or_document_keeps_its_last_good_content_while_others_change() {
    let world = World::simulated(1).await;
    let folder = world.folder.path().join("config");
    fs::create_dir(&folder).unwrap();
    fs::rename(
        world.write_config(json!({}), &[tenant("a", json!({})), tenant("b", json!({}))]),
        folder.join("main.yaml"),
    )
    .unwrap();
    let write = |name: &str, text: &str| fs::write(folder.join(name), text).unwrap();
    let good = labeller("p", "a", "good").to_string();
    write("a.yaml", &good);
    let provider = hodei_k8s::KubernetesProvider::start(hodei_k8s::load(&folder).unwrap()).await.unwrap();
    provider.plugins().watch(&folder);
    let label = async |tenant| {
        provider.render(&request(json!({"tenant": tenant}))).await.unwrap().pod["metadata"]["labels"]["p"]
            .take()
    };

    let misspelt = with(labeller("p", "a", "bad"), json!({"ordr": 1})).to_string();
    let cases = [
        (&*good, "Healthy"),
        (&good[..40], "not valid YAML"),
        ("", "the file is empty"),
        (&misspelt, "did you mean `order`?"),
    ];
    for (index, (text, health)) in cases.into_iter().enumerate() {
        write("a.yaml", text);
        write("b.yaml", &labeller("p", "b", &index.to_string()).to_string());
        until("the other file's change", async || label("b").await.as_str() == Some(&index.to_string()))
            .await;
        assert_eq!(label("a").await, "good");
        until(health, async || format!("{:?}", provider.health_check().await).contains(health)).await;
        assert_eq!(provider.metrics().contains("hodei_k8s_config_problems{"), index == 1 || index == 2);
    }
    fs::remove_file(folder.join("a.yaml")).unwrap();
    until("its removal", async || label("a").await.is_null()).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_file_takes_effect_only_once_its_writer_has_closed_it() {
    use std::io::Write;

    let folder = TempDir::new().unwrap();
    write_config(folder.path(), json!({}), &[tenant("a", json!({})), tenant("b", json!({}))]);
    let [slow, other] = ["slow.yaml", "other.yaml"].map(|name| folder.path().join(name));
    fs::write(&slow, labeller("p", "a", "old").to_string()).unwrap();
    let renderer = watching(folder.path()).await;
    let change_other = async |value| {
        fs::write(&other, labeller("p", "b", value).to_string()).unwrap();
        await_label(&renderer, "b", value).await;
    };
    change_other("1").await;

    // What it has written so far is valid, and lacks the plugin.
    let mut writer = fs::File::create(&slow).unwrap();
    writeln!(writer, "{}\n---", tenant("c", json!({}))).unwrap();
    change_other("2").await;
    assert_eq!(label(&renderer, "a", "p").await, "old");
    writeln!(writer, "{}", labeller("p", "a", "new")).unwrap();
    drop(writer);
    await_label(&renderer, "a", "new").await;
}
