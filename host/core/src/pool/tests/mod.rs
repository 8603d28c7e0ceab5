mod budgets;
mod planning;
mod pod_patches;
mod simulation;

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::{
    config::{Cause, WorkerPool},
    tenant::Usage,
    testing::yaml,
    value::WorkerId,
};

/// A Monday.
const NOON: &str = "2026-06-01T12:00:00Z";

fn noon() -> Timestamp {
    NOON.parse().unwrap()
}

fn id(number: usize) -> WorkerId {
    format!("00000000-0000-4000-8000-{number:012}").parse().unwrap()
}

fn pool(fields: &str) -> WorkerPool {
    yaml(&format!("template: {{image: busybox}}, {fields}"))
}

/// A pod that asks for one core, with more in its `spec`.
fn pod(mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "worker", "resources": {"requests": {"cpu": "1"}}}]);
    json!({"spec": spec})
}

fn info(name: &str, cores: u32, spec: Value) -> NodeInfo {
    NodeInfo::read(
        &json!({
            "metadata": {"name": name, "labels": {"name": name}},
            "spec": spec,
            "status": {
                "allocatable": {"cpu": cores.to_string(), "pods": "110"},
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        }),
        &Default::default(),
    )
}

/// One pool on some nodes.
struct Stage {
    now: Timestamp,
    pool: WorkerPool,
    members: Vec<Member>,
    nodes: Vec<NodeInfo>,
    other_pods: BTreeMap<String, OtherPods>,
    backoff: Option<StartBackoff>,
    needs: NodeRequirements,
    made: usize,
}

impl Stage {
    /// Nodes `a`, `b` and `c`, with room for 100 workers each.
    fn new(fields: &str) -> Self {
        let names = ["a", "b", "c"];
        Self {
            now: noon(),
            pool: pool(fields),
            members: Vec::new(),
            nodes: names.map(|name| info(name, 100, json!({}))).into(),
            other_pods: names.map(|name| (name.to_owned(), OtherPods::default())).into(),
            backoff: None,
            needs: NodeRequirements::of(&pod(json!({})), &Default::default()),
            made: 0,
        }
    }

    fn add(&mut self, phase: Phase, node: &str, created: Timestamp) -> &mut Member {
        self.members.push(Member {
            is_healthy: phase != Phase::Starting,
            node: Some(node.to_owned()),
            usage: Usage::of(&pod(json!({})), &Default::default()),
            drifted: Some(Vec::new()),
            ..Member::pending(id(self.made), self.pool.id(), phase, None, created)
        });
        self.made += 1;
        self.members.last_mut().unwrap()
    }

    /// Adds workers that have been idle for an hour.
    fn idle(mut self, count: usize, node: &str) -> Self {
        let since = self.now - Duration::from_hours(1);
        (0..count).for_each(|_| _ = self.add(Phase::Idle(since), node, since));
        self
    }

    fn drifted(mut self) -> Self {
        self.members.iter_mut().for_each(|member| member.drifted = Some(vec!["spec.image".into()]));
        self
    }

    fn plan(&self) -> Plan {
        let state =
            PoolState { pool: &self.pool, backoff: self.backoff.clone(), needs: Some(self.needs.clone()) };
        plan(&PlanInput {
            now: self.now,
            pools: vec![state],
            members: self.members.clone(),
            nodes: self.nodes.iter().map(|info| (info.name.as_str(), info)).collect(),
            other_pods: self.other_pods.clone(),
            ..PlanInput::default()
        })
    }

    fn member(&mut self, id: WorkerId) -> &mut Member {
        self.members.iter_mut().find(|member| member.id == id).unwrap()
    }

    /// Does what the executor would. A new worker lands on `node`, unless it is sent to another.
    fn apply(&mut self, action: Action, node: &str) {
        match action {
            Action::Create { replaces, node: target, .. } => {
                self.add(Phase::Starting, target.as_deref().unwrap_or(node), self.now).replaces = replaces;
            }
            Action::Drain(id, drain) => self.member(id).drain = Some(drain),
            Action::Restore(id, _) => self.member(id).drain = None,
            Action::Evict(id) => self.member(id).phase = Phase::Going,
            Action::Abandon(id, _) => self.members.retain(|member| member.id != id),
        }
    }

    /// Carries out one plan, and returns it in short, such as `Drain 0 Drifted, Create`.
    fn step(&mut self) -> String {
        let number = |id: &WorkerId| id.to_string()[24..].parse::<usize>().unwrap();
        let short = |action: &Action| match action {
            Action::Create { node: Some(node), .. } => format!("Create on {node}"),
            Action::Create { .. } => "Create".to_owned(),
            Action::Drain(id, drain) => format!("Drain {} {}", number(id), drain.cause),
            Action::Restore(id, _) => format!("Restore {}", number(id)),
            Action::Evict(id) => format!("Evict {}", number(id)),
            Action::Abandon(id, outcome) => format!("Abandon {} {}", number(id), outcome.reason),
        };
        let actions = self.plan().actions;
        let text = actions.iter().map(short).collect::<Vec<_>>().join(", ");
        actions.into_iter().for_each(|action| self.apply(action, "c"));
        text
    }

    fn register(&mut self, id: WorkerId) {
        let now = self.now;
        let member = self.member(id);
        (member.phase, member.is_healthy) = (Phase::Idle(now), true);
    }

    fn drains(&self, cause: Cause) -> usize {
        let is_such = |action: &&Action| matches!(action, Action::Drain(_, drain) if drain.cause == cause);
        self.plan().actions.iter().filter(is_such).count()
    }

    fn holds(&self) -> String {
        self.plan().holds.iter().map(|hold| hold.by.as_str()).collect::<Vec<_>>().join("; ")
    }
}
