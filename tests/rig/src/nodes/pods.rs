//! The writes that a node makes to pods.

use k8s_openapi::api::core::v1::{Pod, PodStatus};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

fn api_of(client: &Client, pod: &Pod) -> Api<Pod> {
    Api::namespaced(client.clone(), &pod.namespace().unwrap_or_default())
}

pub(super) fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// Whether a write failed only because its object has changed or gone since it was read.
pub(super) fn is_outdated(error: &kube::Error) -> bool {
    has_code(error, 404) || has_code(error, 409)
}

pub(super) fn bound_to(node: &str) -> String {
    format!("spec.nodeName={node}")
}

pub(super) async fn list(client: &Client, node: &str) -> kube::Result<Vec<Pod>> {
    Ok(Api::all(client.clone()).list(&ListParams::default().fields(&bound_to(node))).await?.items)
}

/// Fails with a conflict if the pod has changed since it was read.
pub(super) async fn write_status(client: &Client, pod: &Pod, status: &PodStatus) -> kube::Result<()> {
    let patch = json!({"metadata": {"resourceVersion": pod.resource_version()}, "status": status});
    api_of(client, pod).patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    Ok(())
}

/// Writes the status that `decide` gives, if any, and decides afresh after each conflict.
pub(super) async fn update_status(
    client: &Client,
    mut pod: Pod,
    decide: impl Fn(&Pod) -> Option<PodStatus>,
) -> kube::Result<()> {
    while let Some(status) = decide(&pod) {
        match write_status(client, &pod, &status).await {
            Err(error) if is_outdated(&error) => {}
            done => return done,
        }
        match api_of(client, &pod).get_opt(&pod.name_any()).await? {
            Some(newer) if newer.uid() == pod.uid() => pod = newer,
            _ => break,
        }
    }
    Ok(())
}

/// Deletes this very pod, with no grace period.
pub(super) async fn remove(client: &Client, pod: &Pod) -> kube::Result<()> {
    let this_pod = Preconditions { uid: pod.uid(), resource_version: None };
    let at_once = DeleteParams::default().grace_period(0).preconditions(this_pod);
    match api_of(client, pod).delete(&pod.name_any(), &at_once).await {
        Err(error) if !is_outdated(&error) => Err(error),
        _ => Ok(()),
    }
}

/// Whether the pod is still to start, and a variable of its comes from a Secret that can't be found.
pub(super) async fn lacks_secret(client: &Client, pod: &Pod) -> bool {
    let is_waiting = pod.metadata.deletion_timestamp.is_none() && !super::status::is_running(pod);
    let variables = pod.spec.iter().flat_map(|spec| &spec.containers).flat_map(|it| it.env.iter().flatten());
    let secret = variables.filter_map(|it| it.value_from.as_ref()?.secret_key_ref.as_ref()).next();
    let Some(secret) = secret.filter(|_| is_waiting) else { return false };
    let secrets = Api::<k8s_openapi::api::core::v1::Secret>::namespaced(
        client.clone(),
        &pod.namespace().unwrap_or_default(),
    );
    secrets.get_metadata(&secret.name).await.is_err()
}
