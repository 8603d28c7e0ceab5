//! What serves doesn't depend on any machine's store.

use hodei_k8s::{ProviderError, RolloutPhase};

use super::*;

/// The plugin `default/p`, from a file of this test's own, which labels pods with `value`.
fn from_file(world: &World, value: &str, more: Value) -> [Value; 1] {
    let settings = json!({"pod": {"metadata": {"labels": {"p": value}}}});
    let spec =
        json!({"tenant": "default", "source": world.folder.path().join("p.wasm"), "settings": settings});
    [document("Plugin", "p", merged(spec, more))]
}

/// Other code that does the same: it ends in a custom section with this name.
fn write_code(world: &World, version: char) {
    let mut wasm = std::fs::read(built("plugins/patch.wasm")).unwrap();
    wasm.extend([0, 2, 1, version as u8]);
    std::fs::write(world.folder.path().join("p.wasm"), wasm).unwrap();
}

async fn label(provider: &KubernetesProvider) -> Result<Value, ProviderError> {
    Ok(provider.render(&request(json!({}))).await?.pod["metadata"]["labels"]["p"].take())
}

fn canary() -> Value {
    json!({"rollout": {"mode": "canary", "percent": 0}})
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_last_good_revision_serves_with_an_empty_store_though_its_file_has_changed() {
    let world = World::new().await;
    write_code(&world, '1');
    world.elsewhere(json!({}), &from_file(&world, "old", json!({}))).await.shutdown().await;

    write_code(&world, '2');
    let typo = world.elsewhere(json!({}), &from_file(&world, "new", json!({"settings": {"typo": 1}}))).await;
    assert_eq!(label(&typo).await.unwrap(), "old");
    typo.shutdown().await;

    let leader = world.elsewhere(json!({}), &from_file(&world, "new", canary())).await;
    assert_eq!(
        (label(&leader).await.unwrap(), phase(&leader.plugins())),
        (json!("old"), Some(RolloutPhase::Canary))
    );
    leader.plugins().roll_back(&"default/p".parse().unwrap()).await.unwrap();
    let new = world.elsewhere(json!({}), &from_file(&world, "new", canary())).await;
    assert_eq!(
        (label(&new).await.unwrap(), phase(&new.plugins())),
        (json!("old"), Some(RolloutPhase::RolledBack))
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn old_code_that_cannot_be_had_gives_a_retryable_error_and_no_canary_for_all() {
    let world = World::new().await;
    write_code(&world, '1');
    world.elsewhere(json!({}), &from_file(&world, "old", json!({}))).await.shutdown().await;
    let names = kubectl(&["-n", "hodei-system", "get", "configmaps", "-o", "name"], "").await;
    let code = names.lines().find(|name| name.contains(&format!("{}.code.", world.namespace))).unwrap();
    kubectl(&["-n", "hodei-system", "delete", code], "").await;

    write_code(&world, '2');
    let provider = world.elsewhere(json!({}), &from_file(&world, "new", canary())).await;
    let error = label(&provider).await.unwrap_err();
    assert!(error.is_retryable());
    assert_has(error, &["put that code back, or promote"]);
    provider.plugins().promote(&"default/p".parse().unwrap()).await.unwrap();
    assert_eq!(label(&provider).await.unwrap(), "new");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_rollback_takes_effect_from_any_machine_with_the_rights_and_fails_without() {
    let world = World::new().await;
    write_code(&world, '1');
    let provider = world.elsewhere(json!({}), &from_file(&world, "old", json!({}))).await;
    write_code(&world, '2');
    let new = from_file(&world, "new", json!({}));
    let plugins = world.config(json!({}), &new).plugins;
    provider.plugins().update(|config| config.plugins = plugins).await.unwrap();
    let hodei = async |verb, documents: &[Value]| {
        world.write_config(world.empty_store(), documents);
        run(&mut world.hodei(&["plugin", verb, "default/p"]), "").await
    };

    assert_has(hodei("rollback", &from_file(&world, "other", json!({}))).await.stderr, &["another document"]);
    // That machine has no copy of the code.
    let absent = from_file(&world, "new", json!({"source": "absent.wasm"}));
    for (verb, documents, expected) in
        [("rollback", &new, "old"), ("promote", &absent, "new"), ("rollback", &absent, "old")]
    {
        hodei(verb, documents).await.ok();
        until(verb, async || label(&provider).await.unwrap() == expected).await;
    }

    world.use_minimal_role().await;
    let refused = hodei("promote", &new).await;
    assert_eq!(refused.code, Some(1));
    assert_has(
        refused.stderr,
        &["no running provider uses this machine's store", "may not create configmaps"],
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_command_without_the_rights_reaches_a_provider_that_shares_its_store() {
    for is_alone in [false, true] {
        let world = World::new().await;
        if is_alone {
            world.use_minimal_role().await;
        }
        write_code(&world, '1');
        let provider = world.provider(json!({}), &from_file(&world, "old", json!({}))).await;
        let config = world.config(json!({}), &from_file(&world, "new", json!({})));
        provider.plugins().update(|own| own.plugins = config.plugins.clone()).await.unwrap();
        hodei_k8s::Plugins::attach(config)
            .await
            .unwrap()
            .roll_back(&"default/p".parse().unwrap())
            .await
            .unwrap();
        until("it to follow", async || label(&provider).await.unwrap() == "old").await;
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_history_of_the_first_release_is_carried_over_and_goes_with_its_plugin() {
    let world = World::new().await;
    let settings = world.with_standbys("15s").await;
    let control = settings["controlNamespace"].as_str().unwrap();
    let stored = std::fs::read_to_string(source("tests/cases/stored/0.1.0/config-maps.json")).unwrap();
    let entry =
        serde_json::from_str::<Value>(&stored).unwrap()["hodei-k8s.main.rollouts"]["acme.label.v1"].take();
    // No compiled code is kept there, so today's stock plugin stands in.
    let old =
        serde_json::from_str::<Value>(entry.as_str().unwrap()).unwrap()["history"]["current"]["code"].take();
    let code = hodei_k8s_core::value::Digest::of(std::fs::read(built("plugins/patch.wasm")).unwrap());
    let data = format!(
        "--from-literal=acme.label.v1={}",
        entry.as_str().unwrap().replace(old.as_str().unwrap(), &code.to_string())
    );
    kubectl(&["-n", control, "create", "configmap", "hodei-k8s.main.rollouts", &data], "").await;

    let typo = merged(stock("patch", "acme", json!({"typo": 1})), json!({"metadata": {"name": "label"}}));
    let documents = [tenant("acme", json!({})), typo];
    let names = async || kubectl(&["-n", control, "get", "configmaps", "-o", "name"], "").await;
    world.elsewhere(settings.clone(), &documents).await.shutdown().await;
    assert!(!names().await.contains(".rollouts"));
    let provider = world.elsewhere(settings.clone(), &documents).await;
    assert_eq!(
        provider.render(&request(json!({"tenant": "acme"}))).await.unwrap().pod["metadata"]["labels"]["version"],
        "one"
    );

    assert_has(names().await, &[".history.", ".code."]);
    provider.plugins().update(|config| config.plugins.clear()).await.unwrap();
    until("both to go", async || {
        let names = names().await;
        !names.contains(".history.") && !names.contains(".code.")
    })
    .await;
}
