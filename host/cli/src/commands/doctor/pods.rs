//! Has the API server judge a tenant's pod. That covers its namespace, its service account and admission.

use hodei_k8s::{
    ClusterErrorKind, Configuration, KubernetesProvider, Name, ProviderError, WorkerId, WorkerSpec,
};

use serde_json::json;

use super::{Finding, Level};

/// Requests that the tenant may well take, the likeliest first.
fn requests(config: &Configuration, tenant: &Name, image: Option<&str>) -> Vec<WorkerSpec> {
    let patterns = config.lineage(tenant).flat_map(|tenant| tenant.limits.images.iter().flatten());
    let allowed =
        patterns.filter(|pattern| !pattern.starts_with('!')).map(|pattern| pattern.replace('*', "probe"));
    let pools = config.pools.iter().filter(|pool| pool.tenant == *tenant && image.is_none());
    let mut all: Vec<_> = pools.map(|pool| pool.template.request(WorkerId::random(), tenant)).collect();
    for image in image.map(str::to_owned).into_iter().chain(allowed).chain(["busybox".into()]) {
        let mut plain = WorkerSpec::new(image);
        plain.tenant = tenant.clone();
        // A quota may ask that it state some.
        let mut sized = plain.clone();
        sized.resources =
            serde_json::from_value(json!({"cpu": "100m", "memory": "64Mi"})).unwrap_or_default();
        all.extend([plain, sized]);
    }
    all
}

pub(super) async fn examine(
    provider: &KubernetesProvider,
    (config, tenant): (&Configuration, &Name),
    image: Option<&str>,
) -> Finding {
    let (check, mut first) = (format!("a pod of tenant {tenant}"), None);
    let mut refused_plain = None;
    for request in requests(config, tenant, image) {
        let pod = match provider.render(&request).await {
            Ok(rendered) => rendered.pod,
            Err(error) => {
                let is_choice =
                    matches!(error, ProviderError::Rejected { .. } | ProviderError::Deferred { .. });
                let result = if is_choice { Level::Warning } else { Level::Failed };
                first.get_or_insert(Finding { result, ..Finding::new(&check, Err(error.to_string())) });
                continue;
            }
        };
        let namespace: Name =
            serde_json::from_value(pod["metadata"]["namespace"].clone()).unwrap_or_default();
        let account = pod["spec"]["serviceAccountName"].as_str().unwrap_or_default();
        let error = match provider.dry_run(&request).await {
            Err(ProviderError::Cluster(error)) => error,
            Err(error) => return Finding::new(check, Err(error.to_string())),
            Ok(()) => {
                let taken = format!("namespace {namespace} takes it, with service account {account}");
                let Some(why) = refused_plain else { return Finding::new(check, Ok(taken)) };
                let message = format!("{taken}, but only if its request states resources: {why}");
                return Finding { result: Level::Warning, ..Finding::new(check, Ok(message)) };
            }
        };
        let mut finding = Finding::new(&check, Err(error.to_string()));
        match error.kind() {
            ClusterErrorKind::Namespace => finding
                .fix
                .push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})),
            ClusterErrorKind::Quota => finding.result = Level::Warning,
            _ => {}
        }
        if matches!(error.kind(), ClusterErrorKind::Namespace | ClusterErrorKind::ServiceAccount) {
            let metadata = json!({"name": account, "namespace": namespace});
            finding.fix.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata, "automountServiceAccountToken": false}));
        }
        if error.kind() != ClusterErrorKind::LimitRange {
            return finding;
        }
        refused_plain.get_or_insert(error);
        first = Some(finding);
    }
    first.unwrap_or_else(|| Finding::new(check, Err("no request was tried".into())))
}
