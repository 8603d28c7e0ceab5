//! Merging patches and other tools' pod templates, and stock plugins that speak for every container.

mod every_container;
mod merging;
mod properties;
mod published;

use serde_json::{Value, json};

use crate::support::*;

/// Reads the inside of a YAML `{...}`.
#[track_caller]
fn yaml(fields: &str) -> Value {
    hodei_k8s_core::yaml::read(format!("{{{}}}", fields.replace('\n', " ")).as_bytes()).unwrap()
}

/// A `patch` with each of these settings, in this order.
fn patches(settings: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let plugin = |(at, settings)| {
        document("Plugin", &format!("p{at}"), json!({"source": "stock:patch", "settings": settings}))
    };
    settings.into_iter().enumerate().map(plugin).collect()
}

/// The settings of a patch of the worker's container.
fn of_worker(fields: &str) -> Value {
    yaml(&format!("pod: {{spec: {{containers: [{{name: worker, {fields}}}]}}}}"))
}

async fn rendered(documents: &[Value], fields: &str) -> Value {
    renderer(json!({}), documents).await.render(&request(yaml(fields))).await.unwrap().pod
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    hodei_k8s_core::object::items(list).find(|item| item["name"] == name).unwrap_or(&Value::Null)
}
