//! Whether a request can be met, and how long its start takes.

use hodei_k8s::{Feasibility, WorkerProvider};
use serde_json::json;

use crate::support::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn an_assessment_goes_by_the_guard_the_quota_the_nodes_and_measured_starts() {
    let world = World::simulated(1).await;
    let tenants = [tenant("small", json!({"quota": {"workers": 1}, "limits": {"images": ["busybox"]}}))];
    let provider = world.provider(json!({}), &tenants).await;
    let assess =
        async |fields| provider.assess(&request(merged(json!({"tenant": "small"}), fields))).await.unwrap();
    until("its node", async || assess(json!({})).await.feasibility == Feasibility::Now).await;
    assert_eq!(assess(json!({})).await.start_time(), None);
    assert_eq!(assess(json!({"resources": {"cpu": 100_000}})).await.feasibility, Feasibility::NoNode);
    let forbidden = assess(json!({"image": "alpine"})).await;
    assert_eq!((forbidden.feasibility, forbidden.can_be_met()), (Feasibility::Never, false));
    assert_has(forbidden.message, &["`limits.images`"]);

    // Its node waits for its Secret, so it is seen before it starts.
    let worker = ready(&provider, &request(json!({"tenant": "small", "token": "t"}))).await;
    let full = assess(json!({})).await;
    assert_eq!(
        (full.feasibility, full.measured_starts, full.start_time().is_some()),
        (Feasibility::Later, 1, true)
    );
    assert_has(full.message, &["quota"]);

    let served = world.serve(&["--no-authentication"]).await;
    assert_eq!(served.api.ok("POST small/assess", json!({"image": "busybox"})).await["feasibility"], "Later");
    assert_eq!(
        served.api.refusal("POST nobody/assess", json!({"image": "busybox"})).await,
        "404 UnknownTenant"
    );
    assert_eq!(world.list("pods").await.len(), 1);
    provider.destroy_worker(&worker).await.unwrap();
}
