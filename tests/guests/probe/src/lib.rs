//! A test plugin that does, and misdoes, what it is told.
//!
//! Its steps are a JSON list, in the request's annotation `probe/HOOK` or else in its settings. If
//! any step finds something out, `customize` and `place` reject the worker with the findings as JSON,
//! and `map_state` makes them the message.

mod abuse;
mod ask;

use std::time::Duration;

use hodei_plugin_sdk::{
    Context, Error, Grants, Placement, Plugin, Pod, Refinement, Result, Rule, State, Status, Value, cluster,
    export, json, key, warn,
};
use serde::Deserialize;

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Probe {
    write: Vec<String>,
    cluster: Vec<String>,
    #[schemars(with = "Vec<Value>")]
    configure: Vec<abuse::Abuse>,
    #[schemars(with = "Vec<Value>")]
    customize: Vec<Step>,
    #[schemars(with = "Vec<Value>")]
    place: Vec<Step>,
    #[schemars(with = "Vec<Value>")]
    map_state: Vec<Step>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Step {
    Set(String, Value),
    Remove(String),
    /// Adds this to the annotation `trace`, which so shows the order of the calls.
    Trace(String),
    /// Mounts a ConfigMap with this data at /probe.
    Mount(cluster::Entries),
    Event(String, String),
    Log(String),
    Reject(String),
    Defer(u64),
    Fail(String),
    Require(String, String),
    Tolerate(String),
    Priority(i32),
    PriorityClass(String),
    /// Stops here unless this state is proposed.
    When(State),
    State(State),
    Reason(String),
    Ask(ask::Question),
    Abuse(abuse::Abuse),
}

#[derive(Default)]
struct Work {
    found: Vec<Value>,
    placement: Placement,
    refinement: Refinement,
}

impl Work {
    fn of(hook: &str, given: &[Step], context: &Context, pod: &Pod, proposed: Option<State>) -> Result<Self> {
        let asked: Option<String> =
            pod.get(&format!("metadata.annotations{}", key(&format!("probe/{hook}"))))?;
        let steps = asked.map_or_else(|| Ok(given.to_vec()), |json| serde_json::from_str(&json))?;
        let mut work = Self::default();
        for step in steps {
            match step {
                Step::Set(path, value) => pod.set(&path, value)?,
                Step::Remove(path) => pod.remove(&path)?,
                Step::Trace(mark) => {
                    let path = "metadata.annotations[trace]";
                    pod.set(path, pod.get::<String>(path)?.unwrap_or_default() + &mark)?;
                }
                Step::Mount(data) => {
                    let name = cluster::create_config_map("probe", data)?;
                    pod.set("spec.volumes[probe].configMap.name", name)?;
                    pod.set("spec.containers[worker].volumeMounts[/probe].name", "probe")?;
                }
                Step::Event(reason, message) => cluster::create_event(&reason, &message)?,
                Step::Log(line) => warn!("{line}"),
                Step::Reject(why) => return Err(Error::reject(why)),
                Step::Defer(seconds) => return Err(Error::defer("not now", Duration::from_secs(seconds))),
                Step::Fail(why) => return Err(Error::fail(why)),
                Step::Require(label, value) => {
                    work.placement = work.placement.require([Rule::is_in(label, [value])])
                }
                Step::Tolerate(taint) => work.placement = work.placement.tolerate(taint),
                Step::Priority(number) => work.placement = work.placement.priority(number),
                Step::PriorityClass(name) => work.placement = work.placement.priority_class(name),
                Step::When(state) if proposed == Some(state) => {}
                Step::When(_) => break,
                Step::State(state) => work.refinement = work.refinement.state(state),
                Step::Reason(reason) => work.refinement = work.refinement.reason(reason),
                Step::Ask(question) => {
                    let answer = question.ask(context, pod);
                    work.found.push(answer.unwrap_or_else(|error| json!({"error": error.to_string()})));
                }
                Step::Abuse(abuse) => abuse.commit(Some(pod))?,
            }
        }
        Ok(work)
    }

    fn report(self) -> Result<Placement> {
        if self.found.is_empty() {
            Ok(self.placement)
        } else {
            Err(Error::reject(json!(self.found).to_string()))
        }
    }
}

impl Plugin for Probe {
    fn grants(&self) -> Result<Grants> {
        self.configure.iter().try_for_each(|abuse| abuse.clone().commit(None))?;
        Ok(self.cluster.iter().fold(self.write.iter().fold(Grants::new(), Grants::write), Grants::cluster))
    }

    fn customize(&self, context: &Context, pod: &Pod) -> Result {
        Work::of("customize", &self.customize, context, pod, None)?.report().map(drop)
    }

    fn place(&self, context: &Context, pod: &Pod) -> Result<Placement> {
        Work::of("place", &self.place, context, pod, None)?.report()
    }

    fn map_state(&self, context: &Context, pod: &Pod, proposed: &Status) -> Result<Option<Refinement>> {
        let Work { found, refinement, .. } =
            Work::of("mapState", &self.map_state, context, pod, Some(proposed.state))?;
        Ok(Some(if found.is_empty() { refinement } else { refinement.message(json!(found).to_string()) }))
    }
}

export!(Probe: customize, place, map_state);
