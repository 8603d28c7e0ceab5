//! Pods recorded on a real cluster.

use std::{fs, path::Path};

use super::*;

#[test]
fn each_recording_gives_its_expected_status() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/cases/status");
    let read =
        |name: String| Some(serde_json::from_slice::<Value>(&fs::read(folder.join(name)).ok()?).unwrap());
    let table = fs::read_to_string(folder.join("expected.tsv")).unwrap();
    let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split('\t').collect()).collect();
    assert!(rows.len() > 1);
    let mut wrong = Vec::new();
    for row in &rows[1..] {
        let mut case = Case { pod: read(format!("{}.pod.json", row[0])).unwrap(), ..unscheduled() };
        let events = read(format!("{}.events.json", row[0])).unwrap_or_default();
        crate::object::items(&events["items"])
            .for_each(|event| PodEvent::read(event).add_to(&mut case.events));
        let status = json!(case.verdict(&ResolvedTimeouts::default(), Some(row[1].parse().unwrap())).status);
        for (field, expected) in rows[0].iter().zip(row).skip(2) {
            if *expected != "-" && status[field].to_string().trim_matches('"') != *expected {
                wrong.push(format!("{} at {}: {field} should be {expected} in {status}", row[0], row[1]));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
