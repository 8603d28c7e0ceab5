//! Two processes share a leader and a quota without being told to.

use futures::future::join_all;

use super::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn two_processes_and_a_command_share_one_quota() {
    let world = World::simulated(1).await;
    let tenants = [tenant("default", json!({"quota": {"workers": 10}}))];
    let all = [
        world.provider(json!({}), &tenants).await,
        world.provider(json!({}), &tenants).await,
        KubernetesProvider::attach(world.config(json!({}), &tenants)).await.unwrap(),
    ];
    assert_eq!(all.each_ref().map(KubernetesProvider::is_leader), [true, false, false]);
    let create = async |provider: &KubernetesProvider| provider.create_worker(&request(json!({}))).await;
    let made = join_all(all.iter().cycle().take(60).map(create)).await.into_iter().flatten().count();
    assert_eq!((made, world.list("pods").await.len()), (10, 10));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn two_processes_with_different_templates_do_not_fight_over_a_pool() {
    let world = World::simulated(1).await;
    let (proxy, through) = world.proxy().await;
    let version = |image: &str| {
        world.config(through.clone(), &[pool(json!({"warm": 3, "template": {"image": image}}))])
    };
    let old = host(version("old")).await;
    await_warm(&old, 3).await;
    let new = host(version("new")).await;
    let bids = count(&proxy, "GET", "/leases");
    until("the new one to have bid for a while", async || count(&proxy, "GET", "/leases") > bids + 6).await;
    assert_eq!((new.is_leader(), count(&proxy, "POST", "/pods")), (false, 3));

    old.shutdown().await;
    until("three new workers", async || {
        world.list("pods").await.iter().map(|pod| &pod["spec"]["containers"][0]["image"]).eq(["new"; 3])
    })
    .await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn providers_with_one_id_and_different_namespaces_each_lead() {
    let (one, other) = (World::new().await, World::new().await);
    let providers = [one.provider(json!({}), &[]).await, other.provider(json!({}), &[]).await];
    assert!(providers.iter().all(|provider| provider.is_leader() && provider.why_alone().is_none()));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn without_the_rights_it_runs_alone_and_says_so() {
    let world = World::simulated(1).await;
    world.use_minimal_role().await;
    let log = Log::capture();
    let provider = world.provider(json!({"tokenDelivery": "env"}), &[]).await;
    assert!(provider.is_leader());
    assert_has(log.text(), &["runs alone", "deploy/standbys.yaml"]);
    assert_has(run(&mut world.hodei(&["doctor"]), "").await.stdout, &["warn  several processes", "leases"]);

    let spec = job("0");
    provider.destroy_worker(&provider.handle(spec.id)).await.unwrap();
    assert_eq!(verdict(&outcome(&provider, &spec).await), ("Destroyed", false));
    assert_has(log.text(), &["only this process knows"]);
}
