//! Changing plugins and tenants under a running provider.

mod failing;
mod files;
mod registry;
mod replay;
mod rollout;
mod update;

use hodei_k8s::{PluginStatus, Plugins, Renderer};
use serde_json::{Value, json};

use crate::support::*;

/// A `patch` plugin that sets the label `NAME` to `value`.
fn labeller(name: &str, tenant: &str, value: &str) -> Value {
    let settings = json!({"pod": {"metadata": {"labels": {name: value}}}});
    document("Plugin", name, json!({"source": "stock:patch", "tenant": tenant, "settings": settings}))
}

fn with(document: Value, spec: Value) -> Value {
    merged(document, json!({"spec": spec}))
}

async fn update(plugins: &Plugins, documents: &[Value]) {
    let new = configuration(json!({}), documents);
    plugins.update(|config| (config.tenants, config.plugins) = (new.tenants, new.plugins)).await.unwrap();
}

fn status(plugins: &Plugins, id: &str) -> PluginStatus {
    plugins.statuses().into_iter().find(|status| status.plugin.to_string() == id).unwrap()
}

/// The value of a label on the tenant's next pod, or why there would be no pod.
async fn label(renderer: &Renderer, tenant: &str, name: &str) -> String {
    match renderer.render(&request(json!({"tenant": tenant}))).await {
        Ok(rendered) => rendered.pod["metadata"]["labels"][name].as_str().unwrap_or("unset").to_owned(),
        Err(error) => error.to_string(),
    }
}
