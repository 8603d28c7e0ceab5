//! The benchmarks' plugin: it adds a label and rewrites the image.

use hodei_plugin_sdk::{Context, Grants, Plugin, Pod, Result, export};

const LABEL: &str = "metadata.labels[team]";
const IMAGE: &str = "spec.containers[worker].image";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Relabel {
    team: String,
}

impl Plugin for Relabel {
    fn grants(&self) -> Result<Grants> {
        Ok(Grants::new().write(LABEL).write(IMAGE))
    }

    fn customize(&self, _: &Context, pod: &Pod) -> Result {
        pod.set(LABEL, &self.team)?;
        pod.set(IMAGE, format!("mirror.example/{}", pod.get::<String>(IMAGE)?.unwrap_or_default()))
    }
}

export!(Relabel: customize);
