//! What a trusted plugin's exemption covers, and where it ends.

use super::*;
use crate::testing::ID;

const DIND: &str = "spec: {
    containers: [{name: dind, image: docker, securityContext: {privileged: true}, resources: {limits: {cpu: 8}},
                  volumeMounts: [{name: lib, mountPath: /lib}]}],
    volumes: [{name: lib, hostPath: {path: /lib}}]}";
const PRIVILEGED: &str = "spec.containers[dind].securityContext.privileged";
const HOST_PATH: &str = "spec.volumes[lib].hostPath";

/// What is refused once each plugin has merged its fragment.
fn after(request: &str, patches: &[(&str, &str)]) -> Vec<String> {
    let world = World::limited("images: [busybox], resources: {cpu: 1}");
    let mut draft =
        patches.iter().fold(world.draft(request), |draft, (by, fragment)| patch(draft, by, fragment));
    fill_limits(&mut draft, &world.tenant, &Default::default());
    paths(&world, &draft)
}

#[test]
fn what_a_trusted_plugin_alone_wrote_and_mounted_is_exempt() {
    let mount = "spec: {containers: [{name: worker, volumeMounts: [{name: lib, mountPath: /m}]}]}";
    assert_eq!(after("", &[("trusted", DIND)]), NONE);
    assert_eq!(after("", &[("trusted", DIND), ("trusted", mount)]), NONE);
    assert!(
        [PRIVILEGED, HOST_PATH].iter().all(|path| after("", &[("other", DIND)]).contains(&(*path).into()))
    );
}

#[test]
fn another_hand_in_a_container_or_volume_ends_the_exemption() {
    for (fragment, path) in [
        ("spec: {containers: [{name: dind, command: [sh]}]}", PRIVILEGED),
        ("spec: {containers: [{name: dind, env: [{name: LD_PRELOAD, value: x}]}]}", PRIVILEGED),
        ("spec: {volumes: [{name: lib, hostPath: {type: Directory}}]}", HOST_PATH),
        ("spec: {containers: [{name: worker, volumeMounts: [{name: lib, mountPath: /m}]}]}", HOST_PATH),
        (
            "spec: {initContainers: [{name: i, image: busybox, volumeDevices: [{name: lib, devicePath: /d}]}]}",
            HOST_PATH,
        ),
    ] {
        for other in ["other", "trusted-too"] {
            for patches in [[(other, fragment), ("trusted", DIND)], [("trusted", DIND), (other, fragment)]] {
                assert!(after("", &patches).contains(&path.into()), "{patches:?}");
            }
        }
    }
}

#[test]
fn the_exemption_never_covers_the_request_the_worker_the_pod_or_a_workers_secret() {
    let secret = format!("spec: {{volumes: [{{name: s, secret: {{secretName: hodei-worker-{ID}-x}}}}]}}");
    for (fragment, path) in [
        (
            "spec: {containers: [{name: worker, securityContext: {privileged: true}}]}",
            "spec.containers[worker].securityContext.privileged",
        ),
        ("spec: {hostNetwork: true}", "spec.hostNetwork"),
        (&secret, "spec.volumes[s].secret.secretName"),
    ] {
        assert_eq!(after("", &[("trusted", fragment)]), [path]);
    }
    assert_eq!(
        after("volumes: [{name: lib, mountPath: /m, hostPath: /}]", &[("trusted", DIND)]),
        [HOST_PATH]
    );
}
