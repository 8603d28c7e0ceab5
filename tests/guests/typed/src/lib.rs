//! A test plugin that edits the pod as a k8s-openapi value.

use hodei_plugin_sdk::{Context, Grants, Plugin, Pod, Result, export, k8s_openapi::api::core::v1::PodSpec};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Typed;

impl Plugin for Typed {
    fn grants(&self) -> Result<Grants> {
        Ok(Grants::new().containers("workingDir"))
    }

    fn customize(&self, _: &Context, pod: &Pod) -> Result {
        pod.edit("spec", |spec: &mut PodSpec| {
            spec.containers.iter_mut().for_each(|container| container.working_dir = Some("/work".into()));
        })
    }
}

export!(Typed: customize);
