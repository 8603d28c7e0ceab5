//! Keeps `deploy/` in step with the types, and with itself.

use std::{fs, path::PathBuf};

use hodei_k8s_core::{resource::definitions, yaml};
use serde_json::Value;

fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../deploy", name].iter().collect()
}

fn documents(name: &str) -> Vec<Value> {
    let text = fs::read_to_string(path(name)).unwrap();
    text.split("\n---\n").map(|document| yaml::read(document.as_bytes()).unwrap()).collect()
}

#[test]
fn the_definitions_follow_from_the_types() {
    let file = "resources/definitions.yaml";
    if std::env::var_os("HODEI_ACCEPT").is_some() {
        let texts = definitions().map(|definition| serde_saphyr::to_string(&definition).unwrap());
        let head = "# Generated: HODEI_ACCEPT=1 cargo test --test deploy\n";
        fs::write(path(file), head.to_owned() + &texts.join("---\n")).unwrap();
    }
    assert!(documents(file) == definitions(), "{file} is out of date: run the command at its top");
}

#[test]
fn a_namespace_that_the_provider_makes_gives_it_the_usual_rights() {
    assert_eq!(documents("hierarchy.yaml")[2]["rules"], documents("role.yaml")[0]["rules"]);
}
