//! A control plane, which repeats what got no answer and keeps the books.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    rc::Rc,
    time::{Duration, Instant},
};

use hodei_k8s::WorkerId;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{Pods, support::*};

const NONE: &Value = &Value::Null;
/// How many workers end before a request is repeated: enough for a restart, and for memory to have dropped some.
const REPEAT_AFTER: usize = 400;

fn brief() -> Value {
    json!({"sim.test/run-for-ms": "2500", "sim.test/exit-code": "0"})
}

pub struct Load {
    apis: Rc<RefCell<[Api; 2]>>,
    end: Instant,
    /// Until then callers ask only for what the first release promised.
    pub is_upgraded: Cell<bool>,
    /// How often each of the rarer things happened.
    tally: RefCell<BTreeMap<&'static str, usize>>,
    /// The reason for which each worker ended.
    ends: RefCell<HashMap<String, String>>,
    unanswered_claims: Cell<usize>,
    /// Requests that have ended, to be sent again much later.
    finished: RefCell<VecDeque<Value>>,
    repeats: Cell<usize>,
    /// For each worker whose destroy raced with its create, the pods' resource version once that was answered.
    cancels: RefCell<HashMap<String, u64>>,
}

impl Load {
    pub fn new(apis: Rc<RefCell<[Api; 2]>>, end: Instant) -> Self {
        Self {
            apis,
            end,
            is_upgraded: Cell::new(false),
            tally: RefCell::default(),
            ends: RefCell::default(),
            unanswered_claims: Cell::new(0),
            finished: RefCell::default(),
            repeats: Cell::new(0),
            cancels: RefCell::default(),
        }
    }

    pub fn is_over(&self) -> bool {
        Instant::now() >= self.end
    }

    /// `None` if it is worth repeating.
    async fn ask(&self, replica: usize, line: &str, body: &Value) -> Option<Value> {
        let request = self.apis.borrow()[replica].request(line, body);
        let reply = async { request.timeout(Duration::from_mins(1)).send().await?.text().await };
        let reply = reply.await.ok().map(|text| serde_json::from_str::<Value>(&text).unwrap_or_default());
        reply.filter(|reply| reply["kind"].is_null() || reply["retryable"] == false)
    }

    async fn insist(&self, line: &str, body: &Value) -> Value {
        soon(line, async {
            loop {
                match self.ask(fastrand::usize(..2), line, body).await {
                    Some(reply) => return reply,
                    None => sleep(Duration::from_millis(200)).await,
                }
            }
        })
        .await
    }

    async fn must(&self, line: &str, body: &Value) -> Value {
        let reply = self.insist(line, body).await;
        assert!(reply["kind"].is_null(), "{line}: {reply}");
        reply
    }

    pub async fn run(&self, world: &World) {
        while !self.is_over() {
            self.repeat().await;
            let is_upgraded = self.is_upgraded.get();
            let (tenant, id) = match fastrand::u8(..16) {
                _ if !is_upgraded => ("default", Some(self.create(false).await)),
                0..3 => ("default", self.claim().await),
                3..6 => ("default", Some(self.race(world).await)),
                6 => ("queued", Some(self.queue().await)),
                7 => ("queued", Some(self.admit(world).await)),
                _ => ("default", Some(self.create(true).await)),
            };
            let Some(id) = id else { continue };
            let reason = self.ending(tenant, &id, is_upgraded).await;
            if tenant == "queued" {
                assert!(
                    matches!(&*reason, "Completed" | "NodeLost" | "Disrupted"),
                    "queued job {id} ended as {reason}"
                );
                // Another tool removes its own pods.
                until("a deletion", async || {
                    world
                        .call(
                            "DELETE",
                            &format!("pods?labelSelector=hodei.io/admitted,hodei.io/worker-id%3D{id}"),
                            Value::Null,
                        )
                        .await
                        .is_ok()
                })
                .await;
            }
            assert_eq!(
                self.ends.borrow_mut().insert(id.clone(), reason),
                None,
                "worker {id} was handed out twice"
            );
            sleep(Duration::from_millis(fastrand::u64(..1000))).await;
        }
    }

    fn count(&self, what: &'static str) {
        *self.tally.borrow_mut().entry(what).or_default() += 1;
    }

    async fn queue(&self) -> String {
        let request =
            json!({"id": WorkerId::random(), "image": "busybox", "queue": true, "annotations": brief()});
        let worker = self.must("POST queued/workers", &request).await;
        self.count(if worker["reason"] == "Queued" {
            "jobs that waited in the queue"
        } else {
            "jobs that might have"
        });
        worker["id"].as_str().unwrap().to_owned()
    }

    /// A pod of another tool's, which comes through the webhook and the queue.
    async fn admit(&self, world: &World) -> String {
        let name = format!("other-{}", WorkerId::random());
        let pod = plain_pod(
            &name,
            json!({"metadata": {"labels": {"hodei.io/tenant": "queued"}, "annotations": brief()}}),
        );
        let mut made = Value::Null;
        until("a pod to be admitted", async || {
            let _ = world.call("POST", "pods", pod.clone()).await;
            made = world.call("GET", &format!("pods/{name}"), Value::Null).await.unwrap_or_default();
            made.is_object()
        })
        .await;
        self.count("admitted pods");
        let id = made["metadata"]["labels"]["hodei.io/worker-id"]
            .as_str()
            .expect("it skipped the webhook")
            .to_owned();
        // Only a watch tells a replica of such a pod.
        for replica in 0..2 {
            until("a replica to hear of it", async || {
                self.ask(replica, &format!("GET queued/workers/{id}"), NONE)
                    .await
                    .is_some_and(|it| it["kind"].is_null())
            })
            .await;
        }
        id
    }

    /// Runs commands in one real container, which the first release made. Each gives all of its output, or no exit code.
    pub async fn run_commands(&self) {
        let id = WorkerId::random();
        let path = format!("real/workers/{id}");
        self.must(
            "POST real/workers",
            &json!({"id": id, "image": "busybox:1.35", "command": ["sleep", "86400"]}),
        )
        .await;
        let command = json!({"command": ["sh", "-c", "head -c 30000 /dev/zero; sleep 1; head -c 30000 /dev/zero; exit 7"]});
        while !self.is_over() {
            sleep(Duration::from_millis(200)).await;
            if !self.is_upgraded.get() {
                continue;
            }
            let request =
                self.apis.borrow()[fastrand::usize(..2)].request(&format!("POST {path}/exec"), &command);
            let text = async { request.timeout(Duration::from_mins(1)).send().await?.text().await }.await;
            let lines: Vec<Value> =
                text.unwrap_or_default().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
            let Some(code) = lines.last().and_then(|last| last["exitCode"].as_i64()) else {
                self.count("commands that were cut");
                continue;
            };
            let bytes = lines
                .iter()
                .filter_map(|line| line["stdout"].as_str())
                .map(|text| text.trim_end_matches('=').len() * 3 / 4);
            assert_eq!((code, bytes.sum::<usize>()), (7, 60_000));
            self.count("commands");
        }
        self.must(&format!("DELETE {path}"), NONE).await;
    }

    async fn create(&self, is_repeated: bool) -> String {
        let (id, is_destroyed) = (WorkerId::random(), fastrand::bool());
        let script = json!({"sim.test/run-for-ms": if is_destroyed { "600000" } else { "500" }, "sim.test/exit-code": fastrand::u8(..2).to_string()});
        let request = json!({"id": id, "image": "busybox", "token": "t", "annotations": script});
        self.must("POST default/workers", &request).await;
        self.finished.borrow_mut().extend(is_repeated.then_some(request));
        if is_destroyed {
            sleep(Duration::from_millis(fastrand::u64(..500))).await;
            self.must(&format!("DELETE default/workers/{id}"), NONE).await;
        }
        id.to_string()
    }

    /// Sends an old request again. It must give the outcome that it had.
    async fn repeat(&self) {
        let is_due = self.finished.borrow().len() > REPEAT_AFTER;
        let Some(request) = is_due.then(|| self.finished.borrow_mut().pop_front()).flatten() else { return };
        let Some(reason) = self.ends.borrow().get(request["id"].as_str().unwrap()).cloned() else { return };
        let reply = self.must("POST default/workers", &request).await;
        assert_eq!((&reply["state"], &reply["reason"]), (&json!("Terminated"), &json!(reason)), "{reply}");
        self.repeats.set(self.repeats.get() + 1);
    }

    /// A create and its destroy, in either order and on any replicas.
    async fn race(&self, world: &World) -> String {
        let id = WorkerId::random().to_string();
        // A pod with no Secret is held back in another way.
        let request = json!({"id": id, "image": "busybox", "token": fastrand::bool().then_some("t")});
        let create = async {
            sleep(Duration::from_millis(fastrand::u64(..1000))).await;
            self.must("POST default/workers", &request).await;
        };
        let destroy = async {
            sleep(Duration::from_millis(fastrand::u64(..300))).await;
            self.must(&format!("DELETE default/workers/{id}"), NONE).await;
            let mut version = None;
            until("the API server", async || {
                let list = world.call("GET", "pods?limit=1", Value::Null).await.unwrap_or_default();
                version = list["metadata"]["resourceVersion"].as_str().map(|text| text.parse().unwrap());
                version.is_some()
            })
            .await;
            self.cancels.borrow_mut().insert(id.clone(), version.unwrap());
        };
        tokio::join!(create, destroy);
        self.finished.borrow_mut().push_back(request);
        id
    }

    async fn claim(&self) -> Option<String> {
        // Their agents register.
        for worker in
            self.must("GET default/workers?pool=builders&state=Ready", NONE).await["items"].as_array()?
        {
            self.ask(
                fastrand::usize(..2),
                &format!("POST default/workers/{}/idle", worker["id"].as_str()?),
                NONE,
            )
            .await;
        }
        let name = WorkerId::random();
        let line = format!("POST default/pools/builders/claims?id={name}");
        let claim = self.ask(fastrand::usize(..2), &line, NONE).await;
        self.unanswered_claims.set(self.unanswered_claims.get() + usize::from(claim.is_none()));
        if let Some(claim) = &claim {
            assert_eq!(&self.must(&line, NONE).await, claim, "a repeated claim");
        }
        self.must(&format!("DELETE default/pools/builders/claims/{name}"), NONE).await;
        claim
            .map(|claim| claim["worker"]["workerId"].as_str().unwrap_or_else(|| panic!("{claim}")).to_owned())
    }

    /// On which both replicas agree. The first release didn't record every ending, so a replica that is newer may not know it.
    async fn ending(&self, tenant: &str, id: &str, is_recorded: bool) -> String {
        let (line, mut reasons) =
            (format!("GET {tenant}/workers/{id}?until=Terminated&wait=5s"), HashSet::new());
        for replica in 0..2 {
            until(&line, async || {
                let reply = self.ask(replica, &line, NONE).await.unwrap_or_default();
                reasons.extend(
                    (reply["state"] == "Terminated").then(|| reply["reason"].as_str().unwrap().to_owned()),
                );
                let is_unknown = reply["kind"] == "NotFound";
                assert!(!(is_unknown && is_recorded), "replica {replica} doesn't know worker {id}");
                is_unknown || reply["state"] == "Terminated"
            })
            .await;
        }
        assert_eq!(reasons.len(), 1, "worker {id} ended as {reasons:?}");
        reasons.into_iter().collect()
    }

    pub fn assert_accounted_for(&self, pods: &HashMap<String, Pods>) {
        let (ends, mut counts) = (self.ends.borrow(), BTreeMap::<_, usize>::new());
        ends.values().for_each(|reason| *counts.entry(reason.as_str()).or_default() += 1);
        println!("workers: {}; {} requests were repeated later", json!(counts), self.repeats.get());
        println!("{} claims got no answer, and were released by id", self.unanswered_claims.get());
        let tally = self.tally.borrow();
        println!("{}", json!(*tally));
        assert!(
            ["commands", "admitted pods", "jobs that waited in the queue"]
                .iter()
                .all(|what| tally.contains_key(what))
        );
        let doubled: Vec<_> = pods.iter().filter(|(_, pods)| pods.values().flatten().count() > 1).collect();
        assert!(doubled.is_empty(), "these ran twice: {doubled:?}");
        let cancels = self.cancels.borrow();
        let began_after = |id, answered| {
            pods.get(id).is_some_and(|pods| pods.values().flatten().any(|began| began > answered))
        };
        let late: Vec<_> = cancels.iter().filter(|(id, answered)| began_after(*id, *answered)).collect();
        println!(
            "{} destroys raced with their creates, and {} of those had a pod",
            cancels.len(),
            cancels.keys().filter(|id| pods.contains_key(*id)).count()
        );
        assert!(late.is_empty(), "these began after their destroy was answered: {late:?}");
        assert!(counts.contains_key("Completed") && !counts.contains_key("Gone"));
    }
}
