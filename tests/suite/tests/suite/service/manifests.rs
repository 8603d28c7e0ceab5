//! The files in `deploy/` that nothing else runs.

use std::fs;

use hodei_k8s_core::{admission::Webhooks, yaml};

use super::*;

fn read(file: &str) -> Value {
    yaml::read(&fs::read(source(file)).unwrap()).unwrap()
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_plain_manifests_follow_from_the_chart_and_are_valid() {
    let template =
        ["template", "hodei-k8s", "deploy/chart", "-n", "hodei-system", "--set=tls.secretName=hodei-k8s-tls"];
    let rendered = run(&mut helm(&template), "").await.ok();
    let lines = rendered.lines().filter(|line| !line.is_empty() && !line.starts_with("# Source"));
    let text: String = ["# Generated from the chart: HODEI_ACCEPT=1 ./x test plain_manifests"]
        .into_iter()
        .chain(lines)
        .map(|line| format!("{line}\n"))
        .collect();
    let file = source("deploy/server/manifests.yaml");
    if std::env::var_os("HODEI_ACCEPT").is_some() {
        fs::write(&file, &text).unwrap();
    }
    assert!(
        fs::read_to_string(file).unwrap() == text,
        "manifests.yaml is out of date: run the command at its top"
    );
    World::new().await;
    kubectl(&["apply", "--dry-run=server", "-k", source("deploy/server").to_str().unwrap()], "").await;
    let anyone = run(
        helm(&template).arg(r#"--set-json=callers=[{"name": "a", "namespace": "b", "tenants": []}]"#),
        "",
    )
    .await;
    assert_has(anyone.stderr, &["allTenants"]);
    assert_has(&text, &["policyTypes: [Ingress]", "fsGroup"]);
    for open_shift in ["--api-versions=security.openshift.io/v1", "--set=provider.assignedUsers=true"] {
        let text = run(helm(&template).arg(open_shift), "").await.ok();
        assert!(text.contains("runAsNonRoot") && !text.contains("65532"), "{open_shift}");
    }
    for unasked in ["hodei.io]", "Egress", "configmaps], verbs: [create, get, list, watch]"] {
        assert!(!text.contains(unasked), "{unasked}");
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_chart_and_the_command_configure_the_same_webhooks() {
    let world = World::new().await;
    world.write_config(json!({}), &[]);
    world.make_certificate("tls").await;
    fs::write(world.folder.path().join("secret"), "one\ntwo").unwrap();
    let printed = world.webhook_manifests("https://host", ["tls.crt", "secret"]).await["items"].take();
    if std::env::var_os("HODEI_ACCEPT").is_some() {
        let kinds = Webhooks::matches().map(|(kind, matches)| (kind, Value::from_iter(matches)));
        fs::write(source("deploy/chart/webhook-matches.json"), format!("{:#}\n", Value::from_iter(kinds)))
            .unwrap();
    }
    let admission = json!({"enabled": true, "secrets": ["one", "two"], "namespaceLabels": {"kubernetes.io/metadata.name": world.namespace}});
    let render = async |tls: Value| {
        let values = json!({"admission": admission, "tls": tls}).to_string();
        let text =
            run(&mut helm(&["template", "hodei", "deploy/chart", "-n", "hodei-system", "-f", "-"]), &values)
                .await
                .ok();
        yaml::documents(text.as_bytes()).unwrap().iter().map(|it| it.read().unwrap()).collect::<Vec<Value>>()
    };
    let (own, managed) = (render(json!({})).await, render(json!({"certManager": {"enabled": true}})).await);
    let secret = own.iter().find(|it| it["metadata"]["name"] == "hodei-tls").unwrap();
    for expected in printed.as_array().unwrap() {
        let [own, managed] =
            [&own, &managed].map(|all| all.iter().find(|it| it["kind"] == expected["kind"]).unwrap());
        assert_eq!(
            managed["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
            "hodei-system/hodei"
        );
        let count = |it: &Value| it["webhooks"].as_array().unwrap().len();
        assert_eq!(count(own), count(expected));
        for at in 0..count(own) {
            let mut webhook = own["webhooks"][at].clone();
            let client = std::mem::replace(
                &mut webhook["clientConfig"],
                expected["webhooks"][at]["clientConfig"].clone(),
            );
            assert_eq!(webhook, expected["webhooks"][at], "run: HODEI_ACCEPT=1 ./x test same_webhooks");
            assert_eq!(
                webhook["clientConfig"]["url"],
                format!("https://host{}", client["service"]["path"].as_str().unwrap())
            );
            assert_eq!(client["caBundle"], secret["data"]["ca.crt"]);
        }
    }
    assert!(managed.iter().any(|it| it["kind"] == "Certificate" && it["spec"]["secretName"] == "hodei-tls"));
    assert!(managed.iter().all(|it| it["metadata"]["name"] != "hodei-tls"));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn argo_cd_is_told_the_health_of_the_latest_generation() {
    let checks = read("deploy/argocd-health.yaml");
    let script = checks["data"]["resource.customizations.health.hodei.io_WorkerPool"].as_str().unwrap();
    for (status, health) in [
        ("nil", "Progressing"),
        ("{observedGeneration = 1, conditions = {{status = 'True'}}}", "Progressing"),
        ("{observedGeneration = 2, conditions = {{status = 'True'}}}", "Healthy"),
        ("{observedGeneration = 2, conditions = {{status = 'False'}}}", "Degraded"),
    ] {
        let program = format!(
            "obj = {{metadata = {{generation = 2}}, status = {status}}}\nprint((function() {script} end)().status)"
        );
        assert_eq!(run(&mut command("lua", &["-"]), &program).await.ok().trim(), health);
    }
}

mod promtool {
    use super::*;

    #[tokio::test]
    #[ignore = "needs ./x test"]
    async fn alerts_and_dashboard_are_valid_and_use_metrics_that_exist() {
        let (mut rules, dashboard) =
            (read("deploy/monitoring/alerts.yaml"), read("deploy/monitoring/dashboard.json"));
        let queries = dashboard["panels"].as_array().unwrap().iter().enumerate().map(|(at, panel)| {
        json!({"record": format!("panel{at}"), "expr": panel["targets"][0]["expr"].as_str().unwrap().replace("$__rate_interval", "5m")})
    });
        rules["groups"][0]["rules"].as_array_mut().unwrap().extend(queries);
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("rules.yaml"), rules.to_string()).unwrap();
        run(command("promtool", &["check", "rules", "rules.yaml"]).current_dir(&folder), "").await.ok();

        // A metric is printed only once it has a value, so the code is asked for the names.
        let code = ["runtime/metrics.rs", "provider/health.rs"]
            .map(|file| fs::read_to_string(source("host/provider/src").join(file)).unwrap())
            .concat();
        let text = rules.to_string();
        for rest in text.split("hodei_k8s_").skip(1) {
            let name = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap();
            let name = name.trim_end_matches("_total").trim_end_matches("_bucket");
            assert!(code.contains(&format!("\"{name}\",")), "there is no metric {name}");
        }
    }
}
