//! `stock:cel`.

mod admission_policies;
mod loading;
mod rules;

use serde_json::{Value, json};

use crate::support::*;

fn cel(settings: Value) -> Value {
    stock("cel", "default", settings)
}

fn applying(expression: &str) -> Value {
    json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}})
}

fn patching(expression: &str) -> Value {
    json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}})
}
