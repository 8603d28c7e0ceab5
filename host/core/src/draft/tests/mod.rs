mod properties;

use serde_json::json;

use super::*;
use crate::testing::{World, assert_has, patch, path, writer, yaml};

const ALL: &[&str] = &["metadata", "spec"];

fn base() -> Draft {
    let draft = World::new("", &[]).draft("env: {A: a, B: b}, labels: {job: x}, args: [x], maxLifetime: 60s");
    patch(
        draft,
        "earlier",
        "spec: {containers: [{name: side, image: side}], volumes: [{name: v, emptyDir: {}}]}",
    )
}

fn editor(grants: &[&str]) -> Editor {
    base().edit(Arc::new(writer("p", grants)), 0)
}

/// Reads what is at `at`, changes it and writes it back whole.
fn rewrite(grants: &[&str], at: &str, change: impl FnOnce(&mut Value)) -> Result<(), EditError> {
    let mut value = base().get(&path(at)).unwrap().clone();
    change(&mut value);
    editor(grants).set(&path(at), value)
}

fn denied(at: &str) -> Result<(), EditError> {
    Err(EditError::Denied { path: path(at) })
}

#[test]
fn replacing_a_parent_is_judged_by_the_leaves_that_change() {
    let grant = &["spec.containers[*].image"];
    assert_eq!(rewrite(grant, "", |pod| pod["spec"]["containers"][0]["image"] = "other".into()), Ok(()));
    assert_eq!(rewrite(&[], "", |_| {}), Ok(()));
    assert_eq!(rewrite(grant, "spec", |spec| spec["hostPID"] = true.into()), denied("spec.hostPID"));
    assert_eq!(
        rewrite(grant, "spec", |spec| spec["volumes"] = json!([])),
        denied("spec.volumes[v].emptyDir")
    );
    let reverse = |list: &mut Value| list.as_array_mut().unwrap().reverse();
    assert_eq!(rewrite(grant, "spec.containers", reverse), denied("spec.containers"));
    assert_eq!(
        editor(grant).set(&path("spec.containers[new].image"), "x".into()),
        denied("spec.containers[new].name")
    );
    assert_has(denied("spec.hostPID").unwrap_err(), "needs the grant `write: [spec.hostPID]`");
}

#[test]
fn the_worker_cannot_be_renamed_or_duplicated() {
    let twin = |list: &mut Value| list[1]["name"] = "worker".into();
    for (result, why) in [
        (editor(ALL).set(&path("spec.containers[worker].name"), "x".into()), "can't be changed"),
        (rewrite(ALL, "spec.containers[worker]", |worker| worker["name"] = "x".into()), "can't be changed"),
        (rewrite(ALL, "spec.containers", |list| list[0]["name"] = "x".into()), "identity"),
        (rewrite(ALL, "spec.containers", twin), "two items have the name `worker`"),
        (editor(ALL).set(&path("spec.initContainers[worker].image"), "x".into()), "identity"),
        (editor(ALL).append(&path("spec.containers"), json!({"name": "worker"})), "without keys"),
    ] {
        assert_has(result.unwrap_err(), why);
    }
}

#[test]
fn no_grant_covers_the_identity() {
    for at in [
        "kind",
        "metadata.name",
        "metadata.namespace",
        "metadata.finalizers",
        "metadata.ownerReferences",
        "metadata.labels[app]",
        "metadata.labels[hodei.io/tenant]",
        "metadata.annotations[hodei.io/outcome]",
        "spec.restartPolicy",
        "spec.nodeName",
        "spec.containers[worker].restartPolicy",
        "spec.containers[worker].env[HODEI_OTP_TOKEN].value",
        "spec.containers[worker].env[HODEI_WORKER_ID].value",
        "status.phase",
    ] {
        assert_eq!(editor(ALL).set(&path(at), "x".into()), Err(EditError::Identity { path: path(at) }));
    }
    for at in ["", "metadata.labels", "spec.containers[worker]", "spec.containers[worker].env"] {
        assert_has(editor(ALL).set(&path(at), Value::Null).unwrap_err(), "identity");
    }
}

#[test]
fn a_deadline_can_only_be_lowered() {
    let (mut editor, deadline) = (editor(ALL), path("spec.activeDeadlineSeconds"));
    assert_eq!(editor.set(&deadline, 30.into()), Ok(()));
    for value in [json!(31), json!(-1), json!("31"), json!("5s"), json!(1e9), json!({}), json!(null)] {
        assert_has(editor.set(&deadline, value).unwrap_err(), "can only be lowered");
    }
}

#[test]
fn an_unknown_field_needs_a_grant_that_names_it() {
    for (at, grant) in [
        ("spec.novel.depth", "spec.novel"),
        ("spec.containers[side].novel", "spec.containers[*].novel"),
        ("spec.containers[side].securityContext.novel", "spec.containers[*].securityContext.novel"),
        ("spec.volumes[v].novel", "spec.volumes[v].novel"),
    ] {
        assert_eq!(editor(ALL).set(&path(at), true.into()), denied(at));
        assert_eq!(editor(&[grant]).set(&path(at), true.into()), Ok(()));
    }
    assert_has(denied("spec.hostNetwrok").unwrap_err(), "did you mean `hostNetwork`?");
}

#[test]
fn each_limit_names_its_setting() {
    let limited = |limits| base().edit(Arc::new(Writer { limits, ..writer("p", ALL) }), 0);
    let limits = EditLimits { edits: 10, depth: 6, pod_size: 2000 };
    let labels: Value = (0..10).map(|index| (format!("k{index}"), "v")).collect();
    for (at, value, setting) in [
        ("spec.nodeSelector", labels, "edits"),
        ("spec.affinity", json!([[[[[[1]]]]]]), "depth"),
        ("spec.affinity.a.b.c.d.e", json!(1), "depth"),
        ("spec.hostname", "x".repeat(2000).into(), "podSize"),
    ] {
        assert_has(limited(limits).set(&path(at), value).unwrap_err(), &format!("`sandbox.{setting}`"));
    }
    let repeated = |limits, write: fn(usize) -> (String, String)| {
        let mut editor = limited(limits);
        (0..20).map(write).try_for_each(|(at, value)| editor.set(&path(&at), value.into())).unwrap_err()
    };
    assert_has(repeated(limits, |_| ("metadata.labels[job]".into(), "x".into())), "edits");
    let limits = EditLimits { edits: 100, ..limits };
    assert_has(repeated(limits, |index| ("spec.hostname".into(), format!("{index:900}"))), "podSize");
    assert_has(
        repeated(limits, |index| (format!("metadata.labels[{index:0500}]"), String::new())),
        "podSize",
    );
}

#[test]
fn values_are_tidied_or_refused_by_their_place() {
    let mut editor = editor(ALL);
    editor.set(&path("spec.containers[side].env[N]"), json!({"value": 8, "valueFrom": null})).unwrap();
    assert_eq!(
        editor.draft().get(&path("spec.containers[side].env")),
        Some(&json!([{"name": "N", "value": "8"}]))
    );
    for (at, value) in [
        ("spec.containers[side].image", json!(["x"])),
        ("spec.containers[side].resources", json!("x")),
        ("spec.volumes", json!({"v": {}})),
        ("spec.volumes", json!([{"emptyDir": {}}])),
        ("spec.enableServiceLinks.x", json!(1)),
    ] {
        assert!(matches!(editor.set(&path(at), value), Err(EditError::Malformed { .. })), "{at}");
    }
}

#[test]
fn each_field_knows_its_last_author() {
    let mut editor = editor(ALL);
    let mut containers = editor.draft().get(&path("spec.containers")).unwrap().clone();
    containers[0]["env"][2]["value"] = "changed".into();
    containers.as_array_mut().unwrap().reverse();
    editor.set(&path("spec.containers"), containers).unwrap();
    let draft = editor.commit();
    for (at, author) in [
        ("spec.containers[worker].env[A].value", "plugin p"),
        ("spec.containers[worker].env[B].value", "the request"),
        ("spec.containers[side].image", "plugin earlier"),
        ("spec.serviceAccountName", "the provider"),
    ] {
        assert_eq!(draft.author(&path(at)).to_string(), author, "{at}");
    }
    assert!(draft.is_requested(&path("metadata.labels[job]")) && !draft.is_requested(&path("spec.volumes")));
}

#[test]
fn a_fragment_flattens_to_leaves_by_key() {
    let fragment = yaml("spec: {hostname: null, volumes: [{name: a.b, emptyDir: {}}]}");
    assert_eq!(
        flatten(&fragment, writer("p", &[]).limits),
        Ok(vec![(path("spec.hostname"), json!(null)), (path("spec.volumes[a.b].emptyDir"), json!({}))])
    );
}

#[test]
fn malformed_paths_and_grants_are_refused() {
    for text in
        ["spec.", ".spec", "a..b", "a[b", "a[]", "a/b", "spec.volumes[*]", r"a[\\*]", "spec.tolerations[0]"]
    {
        assert!(text.parse::<Path>().is_err(), "{text}");
    }
    for text in ["", "status", "metadata.name", "spec[*]", "spec.*"] {
        assert!(text.parse::<WriteGrant>().is_err(), "{text}");
    }
}

#[test]
fn an_item_may_be_named_like_one_of_its_fields_if_it_is_in_brackets() {
    let grant: WriteGrant = "spec.containers[image].image".parse().unwrap();
    assert_eq!(grant.to_string().parse(), Ok(grant));
    assert!("spec.containers.image".parse::<WriteGrant>().is_err());
}
