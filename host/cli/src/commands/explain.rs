use std::path::{Path, PathBuf};

use hodei_k8s::WorkerStatus;
use hodei_k8s_core::yaml::{self, Node, ReadError};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodStatus;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    failure::Result,
    input::{self, WorkerName},
    options::Global,
    output::{self, Output},
};

/// Say why a worker is pending or why it died, and what to do next
///
/// It works for a live worker, for one that has ended while its Event remains, and with no cluster for what
/// `kubectl get -o json` printed.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hodei-k8s explain 7c9e6679-7425-40de-944b-e07fc1f90ae7
  hodei-k8s explain --pod pod.json --events events.json --now 2026-01-01T12:00:00Z")]
pub struct Explain {
    /// The worker's id, or its pod's name
    #[arg(required_unless_present = "pod", conflicts_with_all = ["pod", "events", "now"])]
    id: Option<WorkerName>,
    /// A file with the pod; `-` reads standard input
    #[arg(long, value_name = "FILE")]
    pod: Option<PathBuf>,
    /// A file with its Events
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// The time at which to judge it, if not the present
    #[arg(long, value_name = "TIME")]
    now: Option<Timestamp>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Explained<'a> {
    #[serde(flatten)]
    status: &'a WorkerStatus,
    explanation: String,
}

impl Explain {
    pub async fn run(self, global: &Global) -> Result {
        let status = match self.id {
            Some(id) => {
                let provider = global.provider().await?;
                provider.worker(&id.resolve(&provider)?).await?.status
            }
            None => {
                let pod = input::read(self.pod.as_deref().unwrap_or(Path::new("-")), |bytes| {
                    yaml::read_with(bytes, read_pod)
                })?;
                let events = self.events.map(|path| input::read(&path, read_events)).transpose()?;
                let now = self.now.unwrap_or_else(Timestamp::now);
                global.renderer().await?.classify(pod, &events.unwrap_or_default(), now).await
            }
        };
        let explained = Explained { status: &status, explanation: status.explanation() };
        self.output.print(&explained, || format!("{}: {}", output::headline(&status), explained.explanation))
    }
}

/// The items of a list from the API itself have no `kind`.
fn read_object(node: &Node, kind: &str) -> std::result::Result<Value, ReadError> {
    let object: Value = node.read()?;
    if object["metadata"].is_object() && (object["kind"] == kind || object["kind"].is_null()) {
        return Ok(object);
    }
    Err(node
        .error(format!("this is no {kind}: give what `kubectl get {}s -o json` prints", kind.to_lowercase())))
}

fn read_pod(document: &Node) -> std::result::Result<Value, ReadError> {
    let pod = read_object(document, "Pod")?;
    // The classifier takes what it can from any JSON, so a quoted exit code would pass for none.
    document.salvage_field::<PodStatus>("status").whole()?;
    Option::<PodStatus>::deserialize(&pod["status"]).map_err(|_| {
        document
            .blame("status: a value has the wrong type, such as a number in quotes: give what kubectl prints")
    })?;
    let has_container = pod["spec"]["containers"][0]["name"].is_string();
    has_container
        .then_some(pod)
        .ok_or_else(|| document.error("this pod has no container: give what kubectl prints"))
}

fn read_events(bytes: &[u8]) -> std::result::Result<Vec<Value>, ReadError> {
    yaml::documents(bytes)?.iter().map(|event| read_object(event, "Event")).collect()
}
