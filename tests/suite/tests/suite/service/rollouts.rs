use hodei_k8s::RolloutPhase;
use hodei_test_rig::{Fault, FaultProxy, Rule};

use super::*;

/// A canary that labels pods with `value`.
fn version(value: &str) -> [Value; 1] {
    let plugin = stock("patch", "default", json!({"pod": {"metadata": {"labels": {"version": value}}}}));
    [merged(
        plugin,
        json!({"spec": {"rollout": {"mode": "canary", "percent": 100, "promoteAfter": 2, "goodAfter": "0s"}}}),
    )]
}

async fn ask_for(provider: &KubernetesProvider, value: &str) {
    let settings = version(value)[0]["spec"]["settings"].clone();
    provider.plugins().update(|config| config.plugins[0].settings = settings).await.unwrap();
}

/// Whether the entries that replicas share name `revision`.
async fn is_published(settings: &Value, revision: &str) -> bool {
    let control = settings["controlNamespace"].as_str().unwrap();
    let get = ["-n", control, "get", "configmaps", "-l", "hodei.io/history-of"];
    kubectl(&[&get[..], &["-o", "jsonpath={.items[*].data}"]].concat(), "").await.contains(revision)
}

fn candidate(provider: &KubernetesProvider) -> String {
    provider.plugins().statuses().remove(0).rollout.unwrap().candidate
}

/// A leader that has written its first entry, and a standby behind a proxy.
struct Pair {
    leader: KubernetesProvider,
    standby: KubernetesProvider,
    proxy: FaultProxy,
    settings: Value,
}

impl Pair {
    async fn start(world: &World) -> Self {
        let (settings, (proxy, through)) = (world.with_standbys("1h").await, world.proxy().await);
        let leader = replica(world, &settings, &version("1")).await;
        await_lead(&leader).await;
        let patient = merged(through, json!({"api": {"retryFor": "2m"}}));
        let standby = replica(world, &merged(settings.clone(), patient), &version("1")).await;
        let revision = leader.plugins().statuses().remove(0).revision.unwrap();
        until("the first entry", async || is_published(&settings, &revision).await).await;
        Self { leader, standby, proxy, settings }
    }

    /// Holds up the write of the standby's `verdict` on `value`, until the leader has opened that trial too.
    async fn overtake<T>(&self, value: &str, verdict: impl Future<Output = T>, meanwhile: impl Future) -> T {
        ask_for(&self.standby, value).await;
        let faults = || self.proxy.fault_counts().values().sum::<usize>();
        let (before, candidate) = (faults(), candidate(&self.standby));
        self.proxy.add_rule(Rule::always(Fault::ServerError).method("PUT").path(".history."));
        let overtake = async {
            until("the standby's write", async || faults() > before).await;
            ask_for(&self.leader, value).await;
            until("the leader's write", async || is_published(&self.settings, &candidate).await).await;
            meanwhile.await;
            self.proxy.heal();
        };
        tokio::join!(verdict, overtake).0
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_standbys_verdict_stands_though_the_leader_writes_first() {
    let world = World::simulated(1).await;
    let pair = Pair::start(&world).await;
    let (plugins, plugin) = (pair.standby.plugins(), "default/patch".parse().unwrap());
    for (value, verdict) in [("2", None), ("3", Some(RolloutPhase::RolledBack))] {
        let decide = async {
            if verdict.is_some() { plugins.roll_back(&plugin).await } else { plugins.promote(&plugin).await }
        };
        pair.overtake(value, decide, async {}).await.unwrap();
        assert_eq!(phase(&pair.standby.plugins()), verdict);
        until("the leader to follow", async || phase(&pair.leader.plugins()) == verdict).await;
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_verdict_stands_though_its_plugin_stops_loading_before_it_is_written() {
    let world = World::simulated(1).await;
    let pair = Pair::start(&world).await;
    let (plugins, plugin) = (pair.standby.plugins(), "default/patch".parse().unwrap());
    let spoil = plugins.update(|config| config.plugins[0].settings = json!({"pdo": {}}));
    pair.overtake("2", plugins.roll_back(&plugin), spoil).await.unwrap();
    until("the leader to follow", async || phase(&pair.leader.plugins()) == Some(RolloutPhase::RolledBack))
        .await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_verdict_on_an_older_document_is_refused() {
    let world = World::simulated(1).await;
    let pair = Pair::start(&world).await;
    ask_for(&pair.standby, "1").await;
    ask_for(&pair.leader, "2").await;
    assert_has(
        pair.standby.plugins().promote(&"default/patch".parse().unwrap()).await.unwrap_err(),
        &["another document"],
    );
    assert!(is_published(&pair.settings, &candidate(&pair.leader)).await);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_promotion_that_changed_nothing_is_no_verdict_on_a_later_rollout() {
    let world = World::simulated(1).await;
    let settings = world.with_standbys("1h").await;
    let plain = ["patch", "second"].map(|name| {
        let plugin = stock("patch", "default", json!({"pod": {"metadata": {"labels": {name: "1"}}}}));
        merged(plugin, json!({"metadata": {"name": name}}))
    });
    let leader = replica(&world, &settings, &plain).await;
    await_lead(&leader).await;
    let standby = replica(&world, &settings, &plain).await;
    let plugins = standby.plugins();
    plugins.promote(&"default/patch".parse().unwrap()).await.unwrap();

    let canary = world.config(settings.clone(), &version("2")).plugins.remove(0);
    plugins.update(|config| config.plugins[0] = canary).await.unwrap();
    // This returns only once the standby has written all that it has to.
    plugins.promote(&"default/second".parse().unwrap()).await.unwrap();
    assert!(!is_published(&settings, &candidate(&standby)).await);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn every_replica_follows_one_rollout_and_so_does_a_new_one() {
    let world = World::simulated(1).await;
    let settings = world.with_standbys("15s").await;
    let leader = replica(&world, &settings, &version("1")).await;
    await_lead(&leader).await;
    let standby = replica(&world, &settings, &version("1")).await;
    let roll = async |value| {
        ask_for(&leader, value).await;
        ask_for(&standby, value).await;
    };
    roll("2").await;
    assert_eq!(phase(&standby.plugins()), Some(RolloutPhase::Canary));
    until("the leader's verdict to reach the standby", async || {
        ready(&standby, &shell("")).await;
        phase(&standby.plugins()).is_none()
    })
    .await;

    roll("3").await;
    standby.plugins().roll_back(&"default/patch".parse().unwrap()).await.unwrap();
    until("the leader to follow", async || phase(&leader.plugins()) == Some(RolloutPhase::RolledBack)).await;
    let new = replica(&world, &settings, &version("3")).await;
    assert_eq!(new.render(&shell("")).await.unwrap().pod["metadata"]["labels"]["version"], "2");
}
