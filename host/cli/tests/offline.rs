//! The command with no cluster and no plugin.

use std::{fs, net::TcpListener, path::Path, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

const WORKER: (&str, &str) = ("w.yaml", "image: busybox:1.35\n");

/// Runs in a folder with these files, and returns the exit code, stdout and stderr.
fn hodei(files: &[(&str, &str)], variables: &[(&str, &str)], line: &str) -> (i32, String, String) {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_hodei-k8s"));
    command.current_dir(&folder).env_clear().env("HOME", folder.path()).envs(variables.iter().copied());
    let output = command.args(line.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn document(kind: &str, spec: &str) -> String {
    format!("apiVersion: hodei.io/v1alpha1\nkind: {kind}\nmetadata: {{name: acme}}\nspec: {spec}\n")
}

#[test]
fn each_mistake_gets_one_clear_message() {
    let plugin = |source: &str| document("Plugin", &format!("{{source: {source}}}"));
    let (tenant, none) = (document("Tenant", "{}"), String::new());
    for (config, worker, line, message) in [
        (&none, WORKER.1, "render -f absent.yaml", "can't read absent.yaml: No such file"),
        (&none, WORKER.1, "render -c absent.yaml -f w.yaml", "can't read absent.yaml: No such file"),
        (
            &plugin("./absent.wasm"),
            WORKER.1,
            "check -c c.yaml",
            "c.yaml:1: plugin acme: can't read ./absent.wasm",
        ),
        (
            &plugin("./w.yaml"),
            WORKER.1,
            "check -c c.yaml",
            "c.yaml:1: plugin acme: ./w.yaml: it isn't a plugin",
        ),
        (
            &document("Tenant", "{limts: {}}"),
            "",
            "check -c c.yaml",
            "c.yaml:4:8: spec: unknown field `limts`; did you mean `limits`?",
        ),
        (&none, "imgae: a", "render -f w.yaml", "w.yaml:1:1: unknown field `imgae`; did you mean `image`?"),
        (&none, "image: a\nresources: {memory: 512m}", "render -f w.yaml", "did you mean 512Mi?"),
        (
            &tenant,
            "{image: a, tenant: acne}",
            "render -c c.yaml -f w.yaml",
            "w.yaml: tenant: there is no tenant `acne`; did you mean `acme`?",
        ),
        (&none, WORKER.1, "run -f w.yaml --kubeconfig absent", "can't read kubeconfig absent"),
        (&none, WORKER.1, "explain --pod w.yaml", "w.yaml:1:1: this is no Pod"),
    ] {
        let (code, stdout, stderr) = hodei(&[("c.yaml", config), ("w.yaml", worker)], &[], line);
        assert_eq!((code, stdout.as_str(), stderr.lines().count()), (1, "", 1), "{line}: {stderr}");
        assert!(stderr.starts_with("error: ") && stderr.contains(message), "{line}: {stderr}");
    }
}

#[test]
fn an_unreachable_cluster_gets_one_clear_message() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{closed}")}}],
        "users": [{"name": "a", "user": {"token": "s3cr3t"}}],
    });
    let files = [WORKER, ("k", &kubeconfig.to_string())];
    let (code, _, stderr) = hodei(&files, &[], "run -f w.yaml --kubeconfig k");
    assert_eq!((code, stderr.lines().count()), (1, 1), "{stderr}");
    assert!(stderr.contains("can't reach the cluster") && stderr.contains("Connection refused"), "{stderr}");
    assert!(hodei(&files, &[], "list --kubeconfig k --context b").2.contains("has no context `b`"));
}

#[test]
fn a_flag_wins_over_a_variable_and_that_over_the_file() {
    let files = [WORKER, ("c.yaml", &document("Provider", "{namespace: file}"))];
    let variable = [("HODEI_K8S_NAMESPACE", "variable")];
    for (variables, flags, namespace) in [
        (&[][..], "", "hodei-workers"),
        (&variable, "", "variable"),
        (&[], " -c c.yaml", "file"),
        (&variable, " -c c.yaml", "variable"),
        (&variable, " -c c.yaml -n flag", "flag"),
    ] {
        let (_, stdout, _) = hodei(&files, variables, &format!("render -f w.yaml -o json{flags}"));
        assert_eq!(serde_json::from_str::<Value>(&stdout).unwrap()["metadata"]["namespace"], namespace);
    }
}

#[test]
fn render_never_prints_a_secret() {
    let worker = ("w.yaml", "{image: a, env: {HODEI_OTP_TOKEN: s3cr3t}, secretEnv: {DB: s3cr3t}}");
    for delivery in ["env", "secret"] {
        let config = document("Provider", &format!("{{tokenDelivery: {delivery}}}"));
        let (_, stdout, _) = hodei(&[worker, ("c.yaml", &config)], &[], "render -c c.yaml -f w.yaml");
        assert!(stdout.contains("HODEI_OTP_TOKEN") && !stdout.contains("s3cr3t"), "{stdout}");
    }
}

#[test]
fn explain_gives_each_recording_its_expected_result() {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/cases/status");
    let read = |name: String| fs::read_to_string(cases.join(name));
    let table = read("expected.tsv".into()).unwrap();
    for row in table.lines().skip(1) {
        let [case, now, state, reason, ..] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let (pod, events) = (read(format!("{case}.pod.json")).unwrap(), read(format!("{case}.events.json")));
        let files = [("p", &*pod), ("e", events.as_deref().unwrap_or("{kind: List, items: []}"))];
        let (_, stdout, stderr) =
            hodei(&files, &[], &format!("explain --pod p --events e --now {now} -o json"));
        let status: Value = serde_json::from_str(&stdout).expect(&stderr);
        assert!(
            status["state"] == state && (reason == "-" || status["reason"] == reason),
            "{case}: {status}"
        );
    }
}

#[test]
fn check_warns_of_defaults_that_break_the_limits() {
    for spec in [
        "{defaults: {serviceAccount: a}}",
        "{defaults: {resources: {cpu: 4}}, limits: {resources: {cpu: 1}}}",
    ] {
        let (code, _, stderr) = hodei(&[("c.yaml", &document("Tenant", spec))], &[], "check -c c.yaml");
        assert!(code == 0 && stderr.starts_with("warning: tenant acme: spec."), "{stderr}");
    }
}
