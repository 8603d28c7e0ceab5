//! Gives workers named sizes, and the next size up after they run out of memory.

use hodei_plugin_sdk::{Context, Error, Grants, Plugin, Pod, Refinement, Result, State, Status, export};
use schemars::JsonSchema;
use serde::Deserialize;

/// Holds the size that set the worker's memory.
const ANNOTATION: &str = "size-class";
const OUT_OF_MEMORY: &str = "OutOfMemory";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SizeClass {
    /// The sizes, smallest first.
    sizes: Vec<Size>,
    /// The request's label that names one, if not `size`.
    label: Option<String>,
    /// The size of a request that names none. If unset, such a request is left alone.
    default: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Size {
    /// What requests call it.
    name: String,
    /// Request and limit, such as 512Mi.
    memory: String,
    /// Request and limit, such as 500m.
    cpu: Option<String>,
    /// Ephemeral storage.
    disk: Option<String>,
}

impl Size {
    fn amounts(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let all = [
            ("memory", Some(&self.memory)),
            ("cpu", self.cpu.as_ref()),
            ("ephemeral-storage", self.disk.as_ref()),
        ];
        all.into_iter().filter_map(|(name, amount)| Some((name, amount?)))
    }

    /// Ends a failed worker's message, which is all that its retry is told.
    fn mark(&self) -> String {
        format!(" (size {})", self.name)
    }
}

/// For the usual units. The guard judges whether it is a quantity at all.
fn bytes(amount: &str) -> Option<f64> {
    let (number, unit) = amount.split_at(amount.find(char::is_alphabetic)?);
    let power = "kmgt".find(unit.chars().next()?.to_ascii_lowercase())? as i32 + 1;
    Some(number.parse::<f64>().ok()? * if unit.ends_with('i') { 1024f64 } else { 1000.0 }.powi(power))
}

impl SizeClass {
    fn index(&self, name: &str) -> Result<usize, String> {
        self.sizes.iter().position(|size| size.name == name).ok_or_else(|| {
            let names: Vec<_> = self.sizes.iter().map(|size| size.name.as_str()).collect();
            format!("there is no size `{name}`; use one of {}", names.join(", "))
        })
    }
}

impl Plugin for SizeClass {
    fn grants(&self) -> Result<Grants> {
        if self.sizes.is_empty()
            || self.sizes.iter().enumerate().any(|(at, size)| self.index(&size.name) != Ok(at))
        {
            return Err(Error::fail("settings: give one or more `sizes`, each with a name of its own"));
        }
        let memories: Vec<_> = self.sizes.iter().filter_map(|size| bytes(&size.memory)).collect();
        if !memories.is_sorted() {
            return Err(Error::fail("settings: list the `sizes` by memory, smallest first"));
        }
        self.default
            .iter()
            .try_for_each(|name| self.index(name).map(drop))
            .map_err(|why| Error::fail(format!("settings: default: {why}")))?;
        let mut names: Vec<_> = self.sizes.iter().flat_map(Size::amounts).map(|(name, _)| name).collect();
        names.sort_unstable();
        names.dedup();
        let fields = names
            .iter()
            .flat_map(|name| ["requests", "limits"].map(|side| format!("resources.{side}[{name}]")));
        Ok(fields.fold(Grants::new().annotation(ANNOTATION), |grants, field| grants.worker(&field)))
    }

    fn customize(&self, context: &Context, pod: &Pod) -> Result {
        let Some(name) = pod.label(self.label.as_deref().unwrap_or("size"))?.or(self.default.clone()) else {
            return Ok(());
        };
        let mut index = self.index(&name).map_err(Error::reject)?;
        if let Some(previous) = context.previous_outcome()? {
            let last =
                self.sizes.iter().position(|size| previous.message.ends_with(&size.mark())).unwrap_or(index);
            index = (last + usize::from(previous.reason == OUT_OF_MEMORY)).clamp(index, self.sizes.len() - 1);
        }
        let (size, worker) = (&self.sizes[index], pod.worker());
        for (name, amount) in size.amounts() {
            let [request, limit] = worker.resource(name);
            if !(pod.is_requested(&request)? || pod.is_requested(&limit)?) {
                worker.set_resource(name, amount)?;
                if name == "memory" {
                    pod.set_annotation(ANNOTATION, &size.name)?;
                }
            }
        }
        Ok(())
    }

    fn map_state(&self, _: &Context, pod: &Pod, proposed: &Status) -> Result<Option<Refinement>> {
        let Some(index) = pod.annotation(ANNOTATION)?.and_then(|name| self.index(&name).ok()) else {
            return Ok(None);
        };
        let is_out_of_memory = proposed.reason.as_deref() == Some(OUT_OF_MEMORY);
        // A Job and Airflow retry any failure.
        let is_retried = proposed.retryable == Some(true)
            || (proposed.reason.as_deref() != Some("Completed") && pod.label("hodei.io/admitted")?.is_some());
        if proposed.state != State::Terminated || !(is_out_of_memory || is_retried) {
            return Ok(None);
        }
        let mark = self.sizes[index].mark();
        let refinement =
            Refinement::new().message(proposed.message.trim_end_matches(&mark).to_owned() + &mark);
        Ok(Some(if is_out_of_memory {
            refinement.retryable(index + 1 < self.sizes.len())
        } else {
            refinement
        }))
    }
}

export!(SizeClass: customize, map_state);
