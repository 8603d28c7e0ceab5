//! A user with rights in one namespace, and a provider with a Role in each.

use hodei_k8s::{KubernetesProvider, ProviderError, WorkerProvider};

use super::*;

pub async fn acme(world: World) -> (Department, KubernetesProvider) {
    let department = Department::new(world, None).await;
    let limits = json!({"resources": {"cpu": 2}, "images": ["docker.io/library/*"]});
    let acme = tenant(
        "acme",
        json!({"namespace": department.home, "limits": limits, "quota": {"workers": 3, "tenants": 2, "plugins": 3}}),
    );
    apply(&department.control, &acme).await;
    let rule = with_spec(labelling("rule", "operator"), json!({"tenant": "acme", "enforce": true}));
    apply(&department.control, &rule).await;
    let provider =
        KubernetesProvider::start(department.config(json!({}), &[tenant("other", json!({}))])).await.unwrap();
    await_reason(&department.control, &acme, "Ready").await;
    (department, provider)
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn each_overreach_is_refused_and_the_resource_says_why() {
    let (department, provider) = acme(World::simulated(1).await).await;
    let home = &department.home;
    let plugin = |spec: Value| with_spec(labelling("p", "v"), spec);
    for (document, reason, why) in [
        (tenant("acme", json!({"quota": {"workers": 99}})), "Refused", "another tenant has this name"),
        (tenant("other", json!({})), "Refused", "another tenant has this name"),
        (tenant("t", json!({"parent": "other"})), "Refused", "only be a child of acme"),
        (tenant("t", json!({"namespace": "kube-system"})), "Refused", "only the operator"),
        (tenant("t", json!({"limits": {"secrets": ["theirs"]}})), "InDoubt", "limits.secrets"),
        (tenant("t", json!({"grantable": {"cluster": ["logs"]}})), "InDoubt", "grantable"),
        (tenant("t", json!({"limits": {"resources": {"memory": "1gb"}}})), "InDoubt", "did you mean 1Gi?"),
        (
            tenant("t", json!({"limits": {"resources": {"cpu": 3}}})),
            "InDoubt",
            "goes beyond what tenant acme allows",
        ),
        (plugin(json!({"tenant": "other"})), "Refused", "can only belong to acme"),
        (labelling("rule", "user"), "Refused", "the operator defines"),
        (plugin(json!({"source": "/etc/passwd"})), "NotLoaded", "only the operator can name a file"),
        (plugin(json!({"source": "oci://registry.invalid/p:1"})), "NotLoaded", "no `limits.registries`"),
        (plugin(json!({"source": "configmap:absent/code"})), "NotLoaded", "no such ConfigMap"),
        (plugin(json!({"trusted": true})), "NotLoaded", "only the operator can set it"),
    ] {
        assert_has(&department.ask(home, &document, reason).await["conditions"][0]["message"], &[why]);
    }
    until("an Event", async || {
        department.as_user(home, &["describe", "plugin/p"], "").await.ok().contains("Warning")
    })
    .await;
    assert_has(provider.create_worker(&request(json!({"tenant": "t"}))).await.unwrap_err(), &["is in doubt"]);
    // A plugin that never loaded isn't just left out, and other tenants go on.
    assert!(matches!(
        provider.render(&request(json!({"tenant": "acme"}))).await,
        Err(ProviderError::PluginFailed { .. })
    ));
    provider.create_worker(&request(json!({"tenant": "other"}))).await.unwrap();

    department.ask(home, &tenant("u", json!({})), "Ready").await;
    department.as_user(home, &["apply", "-f", "-"], &tenant("v", json!({})).to_string()).await.ok();
    until("one tenant too many", async || {
        get(home, "tenants").await.to_string().contains("quota of 2 tenants")
    })
    .await;
    let apply = async |namespace: &str, document: Value| {
        department.as_user(namespace, &["apply", "-f", "-"], &document.to_string()).await.stderr
    };
    assert_has(apply(&department.control, tenant("acme", json!({}))).await, &["forbidden"]);
    assert_has(apply(home, tenant("w", json!({"limts": {}}))).await, &["unknown field"]);
    assert_has(
        apply(home, tenant("w", json!({"limits": {"podSecurity": "open"}}))).await,
        &["Unsupported value"],
    );
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_provider_with_an_empty_store_serves_the_last_good_revision_from_the_status() {
    let (department, first) = acme(World::simulated(1).await).await;
    let home = &department.home;
    let good = department.ask(home, &labelling("p", "good"), "Serving").await;
    let broken = with_spec(labelling("p", "bad"), json!({"settings": {"typo": 1}}));
    assert_eq!(department.ask(home, &broken, "KeepingLastGood").await["revision"], good["revision"]);
    first.shutdown().await;

    let store = tempfile::tempdir().unwrap();
    let second =
        KubernetesProvider::start(department.config(json!({"storeDir": store.path().join("store")}), &[]))
            .await
            .unwrap();
    let rendered = second.render(&request(json!({"tenant": "acme"}))).await.unwrap();
    assert_eq!(rendered.pod["metadata"]["labels"]["p"], "good");
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn files_win_a_clash_and_a_provider_resource_counts_without_them() {
    let department = Department::new(World::simulated(1).await, None).await;
    let (control, namespace) = (&department.control, &department.world.namespace);
    let settings = |value: &str| json!({"namespace": namespace, "baseLabels": {"from": value}});
    let documents = [tenant("both", json!({})), document("Provider", "main", settings("resource"))];
    for document in documents.iter().chain([&document("Provider", "default", settings("resource"))]) {
        apply(control, document).await;
    }
    let config = department.config(json!({}), &documents[..1]);
    let provider = KubernetesProvider::start(config.clone()).await.unwrap();
    for document in &documents {
        assert_has(&await_reason(control, document, "Refused").await, &["a file defines"]);
    }
    provider.shutdown().await;

    let provider = KubernetesProvider::start(config.provider).await.unwrap();
    assert_eq!(
        provider.render(&request(json!({"tenant": "both"}))).await.unwrap().pod["metadata"]["labels"]["from"],
        "resource"
    );
    // A flag wins over the resource too.
    let kubeconfig = department.world.kubeconfig.to_str().unwrap();
    let mut list = command(
        built("hodei-k8s"),
        &["list", "--kubeconfig", kubeconfig, "--control-namespace", control, "-n", "kube-public"],
    );
    assert_has(run(&mut list, "").await.stderr, &["namespace kube-public"]);
    let changed = document("Provider", "default", settings("later"));
    await_reason(control, &changed, "Ready").await;
    apply(control, &changed).await;
    await_reason(control, &changed, "RestartNeeded").await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_tenant_without_its_parent_takes_no_workers_and_keeps_those_it_has() {
    let (department, provider) = acme(World::simulated(1).await).await;
    let (control, home) = (&department.control, &department.home);
    let ml = tenant("ml", json!({}));
    department.ask(home, &ml, "Ready").await;
    let worker = ready(&provider, &request(json!({"tenant": "ml"}))).await;
    for (parent, why) in [("missing", "there is no tenant `missing`"), ("acme", "cycle")] {
        let acme = tenant("acme", json!({"namespace": home, "parent": parent}));
        apply(control, &acme).await;
        assert_has(&await_reason(control, &acme, "InDoubt").await, &[why]);
        assert_has(
            provider.create_worker(&request(json!({"tenant": "ml"}))).await.unwrap_err(),
            &["is in doubt"],
        );
    }
    let moved = tenant("acme", json!({"namespace": home, "parent": "other"}));
    apply(control, &moved).await;
    assert_eq!(await_reason(home, &ml, "Ready").await["path"], "other/acme/ml");
    until("its worker to count above", async || {
        provider.tenant(&"other".parse().unwrap()).usage().unwrap()["workers"]["used"] == 1.0
    })
    .await;

    kubectl(&["-n", control, "delete", "tenant/acme"], "").await;
    await_reason(home, &ml, "Orphaned").await;
    assert!(matches!(
        provider.create_worker(&request(json!({"tenant": "ml"}))).await,
        Err(ProviderError::UnknownTenant(_))
    ));
    reach(&provider, &worker, "Ready").await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_delegate_sees_its_plugin_fail_and_rolls_it_back_and_forth_with_kubectl() {
    let (department, provider) = acme(World::simulated(1).await).await;
    let (home, worker) = (&department.home, || request(json!({"tenant": "acme"})));
    department.ask(home, &labelling("p", "good"), "Serving").await;
    let bad = with_spec(labelling("p", "bad"), json!({"settings": {"pod": {"spec": {"hostPID": true}}}}));
    let revision = department.ask(home, &bad, "Serving").await["revision"].take();
    for _ in 0..5 {
        assert!(matches!(provider.create_worker(&worker()).await, Err(ProviderError::Violations(_))));
    }
    assert_has(await_reason(home, &bad, "BreaksLimits").await, &["for tenant acme", "spec.hostPID"]);

    let annotate = async |verdict: String| {
        department
            .as_user(
                home,
                &["annotate", "--overwrite", "plugin/p", &format!("hodei.io/verdict={verdict}")],
                "",
            )
            .await
            .ok();
    };
    annotate("rollback:typo".into()).await;
    until("both Events", async || {
        let described = department.as_user(home, &["describe", "plugin/p"], "").await.ok();
        described.contains("VerdictRefused") && described.matches("BreaksLimits").count() > 1
    })
    .await;
    annotate(format!("rollback:{}", revision.as_str().unwrap())).await;
    await_reason(home, &bad, "RolledBack").await;
    assert_eq!(provider.render(&worker()).await.unwrap().pod["metadata"]["labels"]["p"], "good");
    annotate(format!("promote:{}", revision.as_str().unwrap())).await;
    until("the promotion", async || get(home, "plugin/p").await["status"]["revision"] == revision).await;
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_delegate_sees_the_quota_use_and_workers_of_their_own_tree_and_no_other() {
    let (department, provider) = acme(World::simulated(1).await).await;
    let (world, home) = (&department.world, &department.home);
    let status = department.ask(home, &tenant("ml", json!({"quota": {"workers": 9}})), "Ready").await;
    assert_has(&status["conditions"][0]["message"], &["9 workers is above tenant acme's 3, which binds"]);
    let worker = ready(&provider, &request(json!({"tenant": "ml"}))).await.worker_id;
    ready(&provider, &request(json!({"tenant": "other"}))).await;
    let reports = async |arguments: &[&str]| {
        department.as_user(home, &[&["get", "tenantusages"], arguments].concat(), "").await.ok()
    };
    until("the reports", async || {
        let table = reports(&[]).await;
        table.contains("1/3") && table.contains("1/9") && table.lines().count() == 3
    })
    .await;
    assert_has(reports(&["ml", "-o", "yaml"]).await, &[&worker.to_string(), "which binds"]);

    let served = world.serve_with_authentication(&[]).await;
    let token = kubectl(&["-n", home, "create", "token", "lead", "--audience=hodei"], "").await;
    let api = Api { token: Some(token.trim().into()), ..served.api.clone() };
    let tenants = api.ok("GET /v1/overview", Value::Null).await["tenants"].take();
    assert_eq!(tenants.as_array().unwrap().iter().map(|it| &it["name"]).collect::<Vec<_>>(), ["acme", "ml"]);
    assert_eq!(api.ok("GET /v1/workers", Value::Null).await["total"], 1);
    api.ok(&format!("GET ml/workers/{worker}/history"), Value::Null).await;
    for line in [
        "GET other/workers".into(),
        format!("DELETE ml/workers/{worker}"),
        format!("GET ml/workers/{worker}/logs"),
    ] {
        assert_eq!(api.refusal(&line, Value::Null).await, "403 Forbidden", "{line}");
    }

    department.as_user(home, &["delete", "tenant/ml"], "").await.ok();
    until("its report to go", async || reports(&["-o", "name"]).await.lines().count() == 1).await;
}
