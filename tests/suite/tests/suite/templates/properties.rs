//! Seeded random patches, judged by kubectl and by the API server.

use fastrand::Rng;
use hodei_k8s::ProviderError;
use hodei_k8s_core::object::items;

use super::*;

/// Some of `keys` in any order, with `item` of each. An item may be a deletion, and the list a replacement.
fn list(
    random: &mut Rng,
    (key, keys): (&str, &[&str]),
    mut item: impl FnMut(&mut Rng, &str) -> Value,
) -> Value {
    let count = random.usize(1..=keys.len());
    let mut chosen = random.choose_multiple(keys, count);
    random.shuffle(&mut chosen);
    let entry = |name: &&str| {
        merged(
            if random.u8(..7) == 0 { yaml("$patch: delete") } else { item(random, name) },
            json!({key: name}),
        )
    };
    chosen.into_iter().map(entry).collect()
}

fn pick(random: &mut Rng, choices: &[&str]) -> Value {
    yaml(random.choice(choices).unwrap())
}

/// A patch on which kubectl and we should agree. Variables refer only to those earlier in the alphabet.
fn plain_patch(random: &mut Rng) -> Value {
    let variable = |random: &mut Rng, name: &str| {
        let earlier = ["A", "B", "C"].into_iter().filter(|other| *other < name && random.bool());
        json!({"value": earlier.map(|other| format!("$({other})")).collect::<String>() + &random.u32(..).to_string()})
    };
    let env = list(random, ("name", &["A", "B", "C", "D"]), variable);
    let volume = |random: &mut Rng, _: &str| {
        pick(random, &["emptyDir: {medium: Memory}", "emptyDir: {sizeLimit: 1Gi}"])
    };
    let mut volumes = list(random, ("name", &["a", "b", "c"]), volume);
    if random.u8(..4) == 0 {
        volumes = items(&volumes)
            .filter(|it| it["$patch"].is_null())
            .cloned()
            .chain([yaml("$patch: replace")])
            .collect();
    }
    let selector = pick(random, &["a: x", "b: x, c: z", "a: null, b: z", "$patch: replace, d: x"]);
    let context =
        pick(random, &["runAsUser: 1", "runAsGroup: 2, runAsUser: null", "$patch: replace, runAsGroup: 3"]);
    let worker = json!({"name": "worker", "env": env, "securityContext": context});
    json!({"spec": {"volumes": volumes, "nodeSelector": selector, "containers": [worker]}})
}

/// The pod without the order of its keyed lists, or what is empty.
fn unordered(value: &Value) -> Value {
    let fields: Vec<_> = match value {
        Value::Array(list) if list.iter().all(Value::is_object) => {
            list.iter().map(|item| (item["name"].as_str().unwrap(), item)).collect()
        }
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.as_str(), value)).collect(),
        _ => return value.clone(),
    };
    fields
        .into_iter()
        .map(|(name, value)| (name, unordered(value)))
        .filter(|(_, value)| *value != json!({}))
        .collect()
}

/// Each variable with one that it refers to, and sees.
fn expansions(pod: &Value) -> Vec<(String, String)> {
    let env: Vec<_> = items(&pod["spec"]["containers"][0]["env"]).collect();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let pairs = (0..env.len()).flat_map(|user| (0..user).map(move |used| (user, used)));
    let refers = |(user, used): &(usize, usize)| {
        text(&env[*user]["value"]).contains(&format!("$({})", text(&env[*used]["name"])))
    };
    pairs.filter(refers).map(|(user, used)| (text(&env[user]["name"]), text(&env[used]["name"]))).collect()
}

async fn with_patches(renderer: &hodei_k8s::Renderer, pods: &[Value]) {
    let plugins = configuration(json!({}), &patches(pods.iter().map(|pod| json!({"pod": pod})))).plugins;
    renderer.plugins().update(|config| config.plugins = plugins).await.unwrap();
    assert!(renderer.plugins().statuses().iter().all(|status| status.problem.is_none()), "{}", json!(pods));
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_merge_gives_what_kubectl_gives() {
    let (mut random, renderer, spec) =
        (Rng::with_seed(1), renderer(json!({}), &[]).await, request(json!({})));
    // kubectl leaves a directive in a part that the pod lacks, so the first patch gives it every part.
    let first = yaml(
        "spec: {volumes: [{name: z, emptyDir: {medium: Memory}}], nodeSelector: {z: z},
        containers: [{name: worker, securityContext: {runAsNonRoot: true}}]}",
    );
    with_patches(&renderer, std::slice::from_ref(&first)).await;
    let (base, mut expanded) = (renderer.render(&spec).await.unwrap().pod, 0);
    for _ in 0..30 {
        let all = [first.clone(), plain_patch(&mut random), plain_patch(&mut random)];
        let mut theirs = base.clone();
        for patch in all[1..].iter().map(Value::to_string) {
            let arguments = ["patch", "--local", "-f", "-", "-o", "json", "-p", &patch];
            theirs = serde_json::from_str(&kubectl(&arguments, &theirs.to_string()).await).unwrap();
        }
        with_patches(&renderer, &all).await;
        let ours = renderer.render(&spec).await.unwrap().pod;
        assert_eq!(unordered(&ours["spec"]), unordered(&theirs["spec"]), "{}", json!(all));
        assert!(expansions(&theirs).iter().all(|pair| expansions(&ours).contains(pair)), "{}", json!(all));
        expanded += expansions(&theirs).len();
    }
    assert!(expanded > 10, "{expanded}");
}

/// A patch that is valid by itself, and likely to clash with another.
#[rustfmt::skip]
fn clashing_patch(random: &mut Rng) -> Value {
    let sources = ["value: a", "valueFrom: {fieldRef: {fieldPath: metadata.name}}", "valueFrom: {resourceFieldRef: {resource: limits.cpu}}"];
    let kinds = ["emptyDir: {}", "downwardAPI: {defaultMode: 0440}", "projected: {sources: []}"];
    let actions = ["exec: {command: [a]}", "httpGet: {port: 80}", "tcpSocket: {port: 80}", "grpc: {port: 80}"];
    let worker = json!({
        "name": "worker",
        "env": list(random, ("name", &["A", "B"]), |random, _| pick(random, &sources)),
        "volumeMounts": list(random, ("mountPath", &["/a"]), |random, _| pick(random, &["name: a, subPath: a", "name: b, subPathExpr: b"])),
        "livenessProbe": pick(random, &actions),
        "lifecycle": {"preStop": pick(random, &actions[..2])},
        "ports": [pick(random, &["name: a, containerPort: 1", "name: a, containerPort: 2", "name: b, containerPort: 1"])],
        "resources": pick(random, &["requests: {cpu: 2}", "limits: {cpu: 1}", "limits: {a.example/b: 1}", "requests: {a.example/b: 2}, limits: {a.example/b: 2}"]),
        "securityContext": {"seccompProfile": pick(random, &["type: RuntimeDefault", "type: Localhost, localhostProfile: a"])},
    });
    let spread = json!({"topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway", "maxSkew": random.u8(1..4)});
    let volumes = list(random, ("name", &["a", "b"]), |random, _| pick(random, &kinds));
    json!({"spec": {"containers": [worker], "volumes": volumes, "topologySpreadConstraints": [spread]}})
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn the_api_server_takes_what_render_takes() {
    let (world, mut random, mut accepted) = (World::new().await, Rng::with_seed(1), 0);
    let renderer = renderer(json!({"namespace": world.namespace}), &[]).await;
    for _ in 0..80 {
        let all = [(); 3].map(|()| clashing_patch(&mut random));
        with_patches(&renderer, &all).await;
        let fields = pick(
            &mut random,
            &["", "resources: {limits: {cpu: 500m}}", "resources: {requests: {cpu: 3}}", "env: {A: a}"],
        );
        match renderer.render(&request(fields)).await {
            Err(error @ ProviderError::Violations(_)) => assert_has(error, &["the pod has no volume"]),
            result => {
                let reply =
                    world.call("POST", "pods?dryRun=All&fieldValidation=Strict", result.unwrap().pod).await;
                reply.unwrap_or_else(|error| panic!("{error} for {}", json!(all)));
                accepted += 1;
            }
        }
    }
    assert!(accepted > 40, "{accepted}");
}
