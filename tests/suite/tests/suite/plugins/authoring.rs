//! From nothing to a tested plugin.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::support::*;

#[tokio::test]
#[ignore = "needs ./x test"]
async fn accepting_rewrites_only_what_is_expected() {
    let folder = TempDir::new().unwrap();
    let settings = "settings:\n  pod: {metadata: {labels: {a: b}}} # why\n";
    let (stale, fresh) = (
        "expect:\n  fields:\n    metadata.labels[a]: old\n",
        "expect:\n  fields:\n    metadata.labels[a]: \"b\"\n",
    );
    let file = |first: &str, second: &str| {
        format!("# First\n{first}\n# Kept\n{settings}---\n{settings}{second}\n# Last\n").replace('\n', "\r\n")
    };
    fs::write(folder.path().join("c.yaml"), file(stale, "")).unwrap();
    let test = async |more: &[&str]| {
        hodei_in(
            folder.path(),
            &[&["plugin", "test", "--source", "stock:patch", "--cases", "."], more].concat(),
        )
        .await
    };

    let failed = test(&[]).await;
    assert_eq!(failed.code, Some(1));
    assert_has(
        failed.stdout,
        &[
            "FAILED   ./c.yaml:2",
            "- metadata.labels[a]: \"old\"\n    + metadata.labels[a]: \"b\"",
            "no `expect`",
        ],
    );
    test(&["--accept"]).await.ok();
    assert_eq!(fs::read_to_string(folder.path().join("c.yaml")).unwrap(), file(fresh, fresh));
    test(&[]).await.ok();
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_missing_tool_is_named_with_the_command_that_installs_it() {
    let folder = TempDir::new().unwrap();
    for (language, advice) in
        [("rust", "rustup"), ("python", "pip install componentize-py"), ("js", "npm install --global")]
    {
        hodei_in(folder.path(), &["plugin", "new", language, "--lang", language]).await.ok();
        let mut build = command(built("hodei-k8s"), &["plugin", "build", language]);
        assert_has(
            run(build.current_dir(&folder).env_clear().env("PATH", "/absent").env("HOME", folder.path()), "")
                .await
                .stderr,
            &["is missing", advice],
        );
    }
    assert_has(hodei_in(folder.path(), &["plugin", "new", "rust"]).await.stderr, &["isn't empty"]);
    assert_has(hodei_in(folder.path(), &["plugin", "build"]).await.stderr, &["hodei-k8s plugin new"]);
}

#[tokio::test]
#[ignore = "needs ./x test"]
async fn a_typed_edit_loses_no_unknown_field() {
    let novel = json!({"pod": {"spec": {"novel": 1, "containers": [{"name": "worker", "novel": 2}]}}});
    let documents = [
        document("Plugin", "a", json!({"source": "stock:patch", "settings": novel})),
        document(
            "Plugin",
            "b",
            json!({"source": built("test-guests/typed.wasm"), "grants": {"write": ["spec"]}}),
        ),
    ];
    let spec = &renderer(json!({}), &documents).await.render(&request(json!({}))).await.unwrap().pod["spec"];
    assert_eq!(
        [&spec["novel"], &spec["containers"][0]["novel"], &spec["containers"][0]["workingDir"]],
        [&json!(1), &json!(2), &json!("/work")]
    );
}

mod containers {
    use super::*;
    use crate::docs::blocks;

    /// Runs the page's blocks in order: a `rust` one is the plugin's source, a `yaml` one the file that it names.
    #[tokio::test]
    #[ignore = "needs ./x test"]
    async fn the_tutorial_ends_in_a_real_pod() {
        let (world, page) = (World::new().await, fs::read_to_string(source("docs/tutorial.md")).unwrap());
        let mut script = String::new();
        for (language, block) in blocks(&page) {
            let name = block.lines().next().unwrap().trim_start_matches(['#', '/', ' ']);
            script += &if language == "sh" {
                block.to_owned()
            } else {
                format!("cat >{name} <<'END'\n{block}END\n")
            };
        }
        let mut shell = command(
            "sh",
            &["-ec", &format!("exec 2>&1\n{script}\nwc -l <src/lib.rs; wc -c <team-label.wasm")],
        );
        shell
            .current_dir(&world.folder)
            .env("PATH", format!("{}:{}", built("").display(), std::env::var("PATH").unwrap()));
        shell.env("HODEI_K8S_KUBECONFIG", &world.kubeconfig).env("HODEI_K8S_NAMESPACE", &world.namespace);
        // The cluster has no network. The build is kept between runs, since it is most of this test's time.
        shell.env("CARGO_NET_OFFLINE", "true").env("CARGO_TARGET_DIR", built("../tutorial"));
        let output = shell.output();
        let output = Ran::from(tokio::time::timeout(PATIENCE * 6, output).await.unwrap().unwrap()).ok();
        assert_has(
            &output,
            &[
                "Passed: 3 cases",
                "+ spec.containers[worker].resources.limits[memory]",
                "my team is platform",
                "Terminated (Completed)",
            ],
        );
        let [bytes, lines] =
            [0, 1].map(|back| output.lines().nth_back(back).unwrap().trim().parse::<usize>().unwrap());
        assert!(lines < 30 && bytes < 150_000, "{lines} lines, {bytes} bytes");
    }
}
