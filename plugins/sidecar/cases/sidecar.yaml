name: a service starts before the worker
settings:
  containers: [{name: db, image: postgres, startupProbe: {tcpSocket: {port: 5432}}}]
  env: {DB_PORT: 5432, DB_HOST: localhost}
worker: {image: busybox, env: {DB_HOST: mine}}
expect:
  fields:
    spec.containers[worker].env[DB_PORT].value: "5432"
    spec.initContainers[db].image: "postgres"
    spec.initContainers[db].name: "db"
    spec.initContainers[db].restartPolicy: "Always"
    spec.initContainers[db].startupProbe.tcpSocket.port: 5432
---
name: Docker-in-Docker
trusted: true
settings: {preset: dind}
expect:
  fields:
    spec.containers[worker].env[DOCKER_HOST].value: "unix:///run/dind/docker.sock"
    spec.containers[worker].volumeMounts[/run/dind].name: "dind-socket"
    spec.initContainers[dind].args: ["dockerd","--host=unix:///run/dind/docker.sock"]
    spec.initContainers[dind].image: "docker:28-dind"
    spec.initContainers[dind].name: "dind"
    spec.initContainers[dind].restartPolicy: "Always"
    spec.initContainers[dind].securityContext.privileged: true
    spec.initContainers[dind].securityContext.runAsNonRoot: false
    spec.initContainers[dind].securityContext.runAsUser: 0
    spec.initContainers[dind].startupProbe.exec.command: ["sh","-c","docker -H unix:///run/dind/docker.sock info && chmod 666 /run/dind/docker.sock"]
    spec.initContainers[dind].startupProbe.failureThreshold: 120
    spec.initContainers[dind].startupProbe.periodSeconds: 1
    spec.initContainers[dind].startupProbe.timeoutSeconds: 5
    spec.initContainers[dind].volumeMounts[/run/dind].name: "dind-socket"
    spec.initContainers[dind].volumeMounts[/var/lib/docker].name: "dind-data"
    spec.volumes[dind-data].emptyDir: {}
    spec.volumes[dind-socket].emptyDir: {}
---
name: which the guard refuses unless it is trusted
settings: {preset: dind}
expect:
  refusal: "guard: spec.initContainers[dind].securityContext.privileged: Pod Security `baseline` forbids privileged containers"
---
name: rootless BuildKit, for an old cluster
trusted: true
settings: {preset: buildkit, legacy: true}
expect:
  fields:
    spec.containers[buildkit].args: ["--addr","tcp://127.0.0.1:1234","--oci-worker-no-process-sandbox"]
    spec.containers[buildkit].image: "moby/buildkit:rootless"
    spec.containers[buildkit].name: "buildkit"
    spec.containers[buildkit].securityContext.runAsGroup: 1000
    spec.containers[buildkit].securityContext.runAsUser: 1000
    spec.containers[buildkit].securityContext.seccompProfile.type: "Unconfined"
    spec.containers[buildkit].startupProbe.exec.command: ["buildctl","--addr","tcp://127.0.0.1:1234","debug","workers"]
    spec.containers[buildkit].startupProbe.failureThreshold: 120
    spec.containers[buildkit].startupProbe.periodSeconds: 1
    spec.containers[buildkit].startupProbe.timeoutSeconds: 5
    spec.containers[buildkit].volumeMounts[/home/user/.local/share/buildkit].name: "buildkit-data"
    spec.containers[worker].env[BUILDKIT_HOST].value: "tcp://127.0.0.1:1234"
    spec.volumes[buildkit-data].emptyDir: {}
---
name: rootless BuildKit needs trust too
settings: {preset: buildkit}
expect:
  refusal: "guard: spec.initContainers[buildkit].securityContext.seccompProfile.type: Pod Security `baseline` allows only RuntimeDefault and Localhost; spec.initContainers[buildkit].securityContext.appArmorProfile.type: Pod Security `baseline` allows only RuntimeDefault and Localhost"
---
name: one that enforces replaces a namesake in the request
enforce: true
settings: {containers: [{name: audit, image: auditor}]}
worker: {image: busybox, pod: {spec: {initContainers: [{name: audit, image: busybox}]}}}
expect:
  fields:
    spec.initContainers[audit].image: "auditor"
    spec.initContainers[audit].restartPolicy: "Always"
