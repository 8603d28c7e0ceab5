//! What only a kubelet shows of merged pods.

use hodei_k8s::{Reason, WorkerProvider};
use serde_json::{Value, json};

use crate::support::*;

fn patch(name: &str, container: Value) -> Value {
    document(
        "Plugin",
        name,
        json!({"source": "stock:patch", "settings": {"pod": {"spec": {"containers": [container]}}}}),
    )
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn variables_expand_as_their_authors_meant() {
    let world = World::new().await;
    let (variable, own_name) = (
        |name, value| json!({"name": name, "value": value}),
        json!({"fieldRef": {"fieldPath": "metadata.name"}}),
    );
    let later = json!([variable("HOST", "db"), variable("URL", "pg://$(HOST)"), {"name": "WHO", "valueFrom": own_name}]);
    let documents = [
        patch("a", json!({"name": "worker", "env": [variable("URL", "none"), variable("WHO", "nobody")]})),
        patch("b", json!({"name": "worker", "env": later})),
        stock("proxy-ca", "default", json!({"httpsProxy": "http://proxy.example:3128"})),
    ];
    let provider = world.provider(json!({}), &documents).await;
    let spec = shell("echo $URL $WHO $KUBERNETES_SERVICE_HOST $NO_PROXY");
    assert_eq!(verdict(&outcome(&provider, &spec).await).0, "Completed");
    let line = provider.get_worker_logs(&provider.handle(spec.id), None).await.unwrap().remove(0).message;
    let words: Vec<_> = line.split(' ').collect();
    assert_eq!(words[..2], ["pg://db", &pod_name(spec.id)]);
    assert!(words[3].split(',').any(|host| host == words[2]), "{line}");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_container_that_never_starts_is_named_while_the_worker_runs() {
    let world = World::new().await;
    let absent = patch("db", json!({"name": "db", "image": "absent:1", "imagePullPolicy": "Never"}));
    let provider = world.provider(json!({}), &[absent]).await;
    let worker = provider.create_worker(&shell("trap exit TERM; sleep 600 & wait")).await.unwrap();
    let named = provider.wait_until(&worker, |status| status.reason == Some(Reason::SidecarFailed));
    assert_has(
        soon("the reason", named).await.unwrap().explanation(),
        &["container `db` can't get its image"],
    );
    provider.destroy_worker(&worker).await.unwrap();
}
