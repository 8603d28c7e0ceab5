//! One tenant can't stall the service, exhaust it, or reach what isn't theirs.

mod exhaustion;
mod reach;

use hodei_k8s::WorkerProvider;
use serde_json::{Value, json};

use crate::support::*;
