//! The web page, in real Chromium against the real service.

use super::{webdriver::Browser, *};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

async fn assert_policy_held(browser: &Browser) {
    let errors = browser.ask("/se/log", json!({"type": "browser"})).await;
    let is_from_script = |error: &&Value| error["source"] != "network";
    assert_eq!(errors.as_array().unwrap().iter().find(is_from_script), None);
    assert_eq!(browser.evaluate("document.images.length").await, 0);
}

mod containers {
    use super::*;

    #[tokio::test]
    #[ignore = "needs ./x test"]
    async fn somebody_on_call_finds_out_why_a_job_failed_with_the_keyboard_alone() {
        let world = World::new().await;
        let patch = |value| json!({"pod": {"spec": {"containers": [{"name": "worker", "env": [{"name": "FROM", "value": value}]}]}}});
        let documents = |plugin| {
            [
                tenant(
                    "acme",
                    json!({"quota": {"workers": 1}, "limits": {"images": ["docker.io/library/*"]}}),
                ),
                tenant("ml", json!({"parent": "acme", "quota": {"workers": 5}})),
                plugin,
            ]
        };
        world.write_config(json!({}), &documents(stock("patch", "acme", patch("one"))));
        let (mut served, browser) = tokio::join!(world.serve(OPEN), Browser::start());
        let (api, page) = (served.api.clone(), format!("{}/ui/", served.api.url));
        browser.open(&page).await;
        browser.shows(&["Healthy", "No worker is stuck", "No job waits", "above tenant acme's 1"]).await;

        let script = format!("echo '{MARKUP}'; echo the answer > /dev/termination-log; exit 3");
        let failing = |more| merged(merged(worker(), json!({"command": ["sh", "-c", script]})), more);
        let first = api.ok("POST ml/workers", failing(json!({}))).await;
        api.ok(&format!("GET {}?stopped=true&wait=2m", path("ml", &first)), NONE).await;
        let retry = failing(
            json!({"attempt": 2, "previousWorker": first["id"], "labels": {"job": "nightly"}, "queue": true}),
        );
        let second = api.ok("POST ml/workers", retry).await;
        api.ok(&format!("GET {}?stopped=true&wait=2m", path("ml", &second)), NONE).await;
        let shadow =
            merged(stock("patch", "acme", patch("two")), json!({"spec": {"rollout": {"mode": "shadow"}}}));
        world.write_config(json!({}), &documents(shadow));
        until("the shadow", async || {
            api.ok("GET /v1/plugins", NONE).await["plugins"][0]["rollout"].is_object()
        })
        .await;
        for _ in 0..2 {
            api.ok(
                "POST acme/workers",
                merged(worker(), json!({"command": ["sleep", "600"], "queue": true})),
            )
            .await;
        }
        browser.shows(&["1 of 1", "Failed", "for the quota of tenant acme"]).await;

        browser.choose("Failed").await;
        browser.shows(&["1 to 2 of 2"]).await;
        browser.press("/NIGHT").await;
        browser.shows(&["1 to 1 of 1"]).await;
        assert_eq!(browser.evaluate("location.search").await, "?search=NIGHT&reason=Failed");
        let [first, second] = [&first, &second].map(|worker| &worker["id"].as_str().unwrap()[..8]);
        browser.choose(second).await;
        let story = [
            "read its logs",
            "Its process started",
            "It ended: Failed",
            "the answer",
            "acme/patch@",
            first,
            MARKUP,
        ];
        browser.shows(&story).await;
        browser.ask("/refresh", json!({})).await;
        browser.shows(&story).await;
        browser.ask("/window/rect", json!({"width": 360, "height": 700})).await;
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth").await, true);

        browser.choose("Plugins").await;
        browser.shows(&["acme/patch", "Serving", "Shadow", "env[FROM].value changes", "Nothing yet"]).await;
        browser.choose("Try it").await;
        browser.shows(&["Nothing is created"]).await;
        browser.choose("Try it").await;
        browser.shows(&["+ spec.containers[worker].env[FROM].value: \"one\""]).await;
        browser.evaluate("document.querySelector('textarea').select()").await;
        browser.press("{kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: other.example/a}]}}\u{e004}\n").await;
        browser.shows(&["Refused", "limits.images"]).await;
        assert_policy_held(&browser).await;

        // To the browser, another name for the same port is another site.
        browser.open(&format!("{}/healthz", api.url.replace("127.0.0.1", "localhost"))).await;
        let forged = merged(worker(), json!({"queue": true}));
        let options = json!({"method": "POST", "mode": "no-cors", "body": forged.to_string()});
        let sent = browser
            .evaluate(&format!("fetch('{}/v1/tenants/acme/workers', {options}).then(it => it.type)", api.url))
            .await;
        assert_eq!(
            (sent, api.refusal(&format!("GET {}", path("acme", &forged)), NONE).await),
            (json!("opaque"), "404 NotFound".into())
        );

        browser.open(&page).await;
        browser.shows(&["1 of 1"]).await;
        served.signal(rustix::process::Signal::KILL);
        served.exit_code().await;
        browser.shows(&["Disconnected", "may be out of date", "1 of 1"]).await;
    }
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_viewer_signs_in_and_sees_only_their_own_tenants() {
    let world = World::simulated(1).await;
    let settings = world.with_standbys("15s").await;
    let control = settings["controlNamespace"].as_str().unwrap().to_owned();
    world.write_config(
        settings,
        &[tenant("acme", json!({})), tenant("rival", json!({})), stock("patch", "rival", json!({"pod": {}}))],
    );
    let (served, browser) = tokio::join!(world.serve_with_authentication(&[]), Browser::start());
    let (viewer, rival) = (
        served.caller((&control, "viewer"), "acme", &["workers"]).await,
        served.caller((&control, "rival"), "rival", USUAL_RIGHTS).await,
    );
    let (own, theirs) =
        (viewer.ok("POST acme/workers", worker()).await, rival.ok("POST rival/workers", worker()).await);
    let page = format!("{}/ui", served.api.url);

    browser.open(&page).await;
    browser.shows(&["Paste a Kubernetes token"]).await;
    browser.press("stale\n").await;
    browser.shows(&["get a new one"]).await;
    browser.evaluate(&format!("document.querySelector('input').value = {}", json!(viewer.token))).await;
    browser.choose("Sign in").await;
    assert!(!browser.shows(&["acme", "ask for the right to get /v1/status"]).await.contains("rival"));
    browser.choose("Workers").await;
    browser.shows(&[&own["id"].as_str().unwrap()[..8], "1 to 1 of 1"]).await;
    browser.choose("Plugins").await;
    browser.shows(&["No plugin applies"]).await;
    browser.open(&format!("{page}/workers/rival/{}", theirs["id"].as_str().unwrap())).await;
    browser.shows(&["Forbidden", "bind a role"]).await;
    assert_policy_held(&browser).await;
}
