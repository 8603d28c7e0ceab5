image: busybox
env: &own {A: "$(B)"}
secretEnv: {B: b}
labels: *own
resources: {cpu: 1, memory: 1Gi, gpu: {count: 1}}
maxLifetime: 1h
files: {/a: text, /b: {base64: YQ==, executable: true}}
pod:
  spec:
    nodeSelector: {$patch: replace, a: b}
    volumes: [{name: v, emptyDir: {}}]
    containers: [{name: worker, workingDir: /a, volumeMounts: [{name: v, mountPath: /v}]}]
