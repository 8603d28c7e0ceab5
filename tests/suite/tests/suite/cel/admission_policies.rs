//! The API server as the oracle: each policy is run as its own, and through `render --pod`.

use hodei_k8s::{ProviderError, Renderer};
use hodei_k8s_core::{object::take, yaml};
use serde_json::{Value, json};

use super::applying;
use crate::support::*;

#[derive(Debug, PartialEq)]
enum Verdict {
    Pod(Value),
    Refused(String),
    Error,
}

fn documents(name: &str) -> Vec<Value> {
    let bytes = std::fs::read(source(&format!("tests/cases/cel/{name}.yaml"))).unwrap();
    yaml::documents(&bytes).unwrap().into_iter().map(|document| document.read().unwrap()).collect()
}

/// What the API server would store of `pod`, without what differs from one create to the next.
async fn stored(world: &World, pod: Value) -> Verdict {
    match world.call("POST", "pods?dryRun=All", pod).await {
        Ok(mut pod) => {
            // Their order means nothing, and `render` leaves the default ones to be added last.
            pod["spec"]["tolerations"].as_array_mut().unwrap().sort_by_key(Value::to_string);
            let own = |map: &str| {
                let keys = pod["metadata"][map].as_object().cloned().into_iter().flatten();
                keys.filter(|(key, _)| !key.contains("hodei.io/") && key != "case").collect::<Value>()
            };
            Verdict::Pod(json!([own("labels"), own("annotations"), pod["spec"].take()]))
        }
        Err(kube::Error::Api(status)) => match status.message.split_once(" denied request: ") {
            Some((policy, why)) if policy.contains("Validating") && !why.contains("resulted in error") => {
                Verdict::Refused(why.to_owned())
            }
            Some(_) => Verdict::Error,
            None => panic!("{}", status.message),
        },
        Err(other) => panic!("{other}"),
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn policies_give_the_verdicts_and_pods_that_the_api_server_gives() {
    let (world, mut cases) = (World::new().await, Vec::new());
    let mut objects = vec![
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "params"}, "data": {"most": "1"}}),
    ];
    for (number, mut spec) in documents("policies").into_iter().enumerate() {
        let [name, fails, show] = ["name", "fails", "show"].map(|field| take(&mut spec, &[field]));
        if let Some(show) = show {
            spec["validations"] =
                json!([{"expression": "false", "message": "not shown", "messageExpression": show}]);
        }
        let mut theirs = spec.clone();
        take(&mut theirs, &["params"]);
        objects.extend(world.admission_policy(
            &number.to_string(),
            theirs,
            json!({"case": number.to_string()}),
        ));
        cases.push((name.unwrap(), fails.is_some(), spec));
    }
    assert!(cases.len() >= 60);
    // Once the last of each kind works, they all do.
    let (last, is_last) = (json!({"case": "last"}), "has(object.spec.hostname)");
    let mutation = json!({"mutations": [applying("Object{spec: Object.spec{hostname: 'last'}}")]});
    objects.extend(world.admission_policy("last", mutation, last.clone()));
    objects.extend(world.admission_policy(
        "last",
        json!({"validations": [{"expression": format!("!{is_last}")}]}),
        last.clone(),
    ));
    world.apply(&objects).await;
    let probe = plain_pod("last", json!({"metadata": {"labels": last}}));
    until("the policies to apply", async || {
        let reply = world.call("POST", "pods?dryRun=All", probe.clone()).await;
        reply.is_err_and(|error| error.to_string().contains(is_last))
    })
    .await;

    let provider = json!({"namespace": world.namespace});
    let owner = tenant("default", json!({"grantable": {"cluster": ["namespace"]}}));
    let (mut differences, mut renderers) = (Vec::new(), Vec::new());
    for (number, (name, fails, settings)) in cases.into_iter().enumerate() {
        let renderer =
            Renderer::new(configuration(provider.clone(), &[owner.clone(), super::cel(settings)])).await;
        let mut errors = 0;
        for (index, pod) in documents("pods").into_iter().enumerate() {
            let metadata = json!({"name": format!("pod-{index}"), "namespace": world.namespace, "labels": {"case": number.to_string()}});
            let pod = merged(
                pod,
                json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"automountServiceAccountToken": false}}),
            );
            let theirs = stored(&world, pod.clone()).await;
            let rendered = match &renderer {
                Ok(renderer) => renderer.render_pod(pod, None).await.map(|it| it.pod),
                Err(error) => Err(ProviderError::InvalidConfig(vec![error.to_string()])),
            };
            let ours = match &rendered {
                Ok(pod) => {
                    stored(&world, merged(pod.clone(), json!({"metadata": {"labels": {"case": "none"}}})))
                        .await
                }
                Err(ProviderError::Rejected { message, .. }) => {
                    Verdict::Refused(message.replace(" (Forbidden)", ""))
                }
                Err(ProviderError::PluginFailed { .. } | ProviderError::InvalidConfig(_)) => Verdict::Error,
                Err(other) => panic!("{name}: {other}"),
            };
            errors += usize::from(ours == Verdict::Error || ours == Verdict::Refused("not shown".into()));
            match (theirs, ours) {
                (theirs, ours) if theirs == ours => {}
                (Verdict::Pod(theirs), Verdict::Pod(ours)) => {
                    differences.push(format!("{name}, pod {index}: {}", json_patch::diff(&theirs, &ours)))
                }
                (theirs, _) => {
                    differences.push(format!("{name}, pod {index}: {theirs:?}, but {:?}", rendered.map(drop)))
                }
            }
        }
        if fails != (errors == 3) {
            differences.push(format!("{name}: {errors} errors"));
        }
        // One is held, so that the plugin is compiled once.
        renderers.truncate(1);
        renderers.extend(renderer);
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
