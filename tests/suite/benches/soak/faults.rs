//! Two replicas, and what is done to them. One is never killed, so that a leak has time to show.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

use hodei_test_rig::{FaultProxy, Rates};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::*;

const SPELL: Duration = Duration::from_secs(8);
const OPTIONS: &[&str] = &["--no-authentication"];

pub struct Faults<'a> {
    world: &'a World,
    proxy: FaultProxy,
    settings: Value,
    pub steady: Served,
    victim: Served,
    pub apis: Rc<RefCell<[Api; 2]>>,
    pub counts: BTreeMap<&'static str, usize>,
    turns: Vec<&'static str>,
}

/// The workers that the tenant `queued` may have at once.
pub const QUOTA: usize = 3;

/// Only the tenant `real` has real containers.
fn documents(world: &World, version: usize) -> [Value; 5] {
    let simulated =
        json!({"nodeSelector": world.nodes().node_selector(), "tolerations": [world.nodes().toleration()]});
    let patch = stock(
        "patch",
        "default",
        json!({"pod": {"metadata": {"labels": {"version": format!("v{version}")}}}}),
    );
    [
        tenant("default", json!({"quota": {"workers": 500}, "defaults": simulated})),
        patch,
        tenant("queued", json!({"quota": {"workers": QUOTA}, "defaults": simulated})),
        tenant("real", json!({})),
        pool(json!({"warm": 6, "disruption": {"budgets": [{"workers": "50%"}]}})),
    ]
}

impl<'a> Faults<'a> {
    pub async fn start(world: &'a World) -> Self {
        let (proxy, through) = world.proxy().await;
        let brief = json!({"ttlSecondsAfterFinished": 10, "retention": {"time": "90s"}, "timeouts": {"nodeLost": "5s"}});
        let settings =
            merged(merged(merged(world.with_standbys("6s").await, through), brief), world.empty_store());
        let settings = merged(settings, json!({"nodeSelector": null, "tolerations": null}));
        world.write_config(settings.clone(), &documents(world, 0));
        let first = format!(
            "exec '{}' \"$@\" -c hodei.yaml",
            std::env::var("HODEI_FIRST_RELEASE").expect("run this through ./x soak")
        );
        let (victim, steady) =
            (world.serve_under(&first, OPTIONS).await, world.serve_under(&first, OPTIONS).await);
        let apis = Rc::new([victim.api.clone(), steady.api.clone()].into());
        Self { world, proxy, settings, steady, victim, apis, counts: BTreeMap::new(), turns: Vec::new() }
    }

    /// Replaces the first release's replicas one after the other. The second also serves the webhook.
    pub async fn upgrade(&mut self) {
        sleep(SPELL * 2).await;
        self.settings["admission"] = json!({});
        self.world.write_config(self.settings.clone(), &documents(self.world, 0));
        for (at, old) in [&mut self.victim, &mut self.steady].into_iter().enumerate() {
            let new =
                if at == 0 { self.world.serve(OPTIONS).await } else { self.world.serve_webhook(&[]).await };
            self.apis.borrow_mut()[at] = new.api.clone();
            old.signal(Signal::TERM);
            assert_eq!(old.exit_code().await, Some(0));
            *old = new;
            sleep(SPELL).await;
        }
        self.world.register(&self.steady, "enforce").await;
    }

    /// Each kind has its turn in every round, in random order.
    pub async fn next(&mut self) {
        if self.turns.is_empty() {
            self.turns = vec![
                "swap",
                "cut watches",
                "lossy network",
                "lose a node",
                "kill",
                "freeze",
                "restart the API server",
            ];
            fastrand::shuffle(&mut self.turns);
        }
        let fault = self.turns.pop().unwrap();
        *self.counts.entry(fault).or_default() += 1;
        match fault {
            "swap" => {
                _ = self.world.write_config(self.settings.clone(), &documents(self.world, self.counts[fault]))
            }
            "cut watches" => self.proxy.cut_streams(),
            "lossy network" => {
                self.proxy.set_rates(Rates {
                    drop_request: 0.05,
                    drop_reply: 0.05,
                    server_error: 0.05,
                    ..Rates::default()
                });
                sleep(SPELL).await;
                self.proxy.heal();
            }
            "lose a node" => {
                let node = fastrand::choice(self.world.nodes().names()).unwrap();
                self.world.nodes().lose(&node).await.unwrap();
                sleep(SPELL).await;
                self.world.nodes().revive(&node).await.unwrap();
            }
            "kill" => {
                assert!(!self.victim.log().contains("panicked"));
                self.victim.signal(Signal::KILL);
                if self.counts[fault].is_multiple_of(2) {
                    self.wipe_store();
                }
                self.victim = self.world.serve(OPTIONS).await;
                self.apis.borrow_mut()[0] = self.victim.api.clone();
                // Whatever its store has, it serves the last good revision.
                let reply = self.victim.api.call("POST default/render", json!({"image": "a"})).await;
                assert!(reply.1["pod"]["metadata"]["labels"]["version"].is_string(), "{reply:?}");
            }
            "freeze" => {
                self.steady.signal(Signal::STOP);
                sleep(SPELL).await;
                self.steady.signal(Signal::CONT);
            }
            _ => cluster_ctl(&["restart-apiserver"]).await,
        }
        sleep(SPELL).await;
    }

    /// Also has the plugin's document go wrong until the next swap, so that only its history can serve.
    fn wipe_store(&mut self) {
        *self.counts.entry("wipe the store").or_default() += 1;
        let mut documents = documents(self.world, 0);
        documents[1]["spec"]["settings"]["typo"] = true.into();
        self.world.write_config(self.settings.clone(), &documents);
        for shelf in std::fs::read_dir(self.settings["storeDir"].as_str().unwrap()).unwrap().flatten() {
            std::fs::read_dir(shelf.path())
                .unwrap()
                .flatten()
                .for_each(|file| _ = std::fs::remove_file(file.path()));
        }
    }

    pub fn remove_pool(&self) {
        self.world.write_config(self.settings.clone(), &documents(self.world, 0)[..4]);
    }
}
