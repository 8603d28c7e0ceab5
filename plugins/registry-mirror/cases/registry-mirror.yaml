name: every kind of container is mirrored, with its tag or digest
settings: {mirrors: {docker.io: m.example/hub, ghcr.io/acme: m.example/acme}}
worker: {image: "busybox:1.35"}
pod:
  spec:
    initContainers:
      - {name: setup, image: "ghcr.io/acme/setup@sha256:0000000000000000000000000000000000000000000000000000000000000000"}
      - {name: proxy, image: envoyproxy/envoy, restartPolicy: Always}
    containers: [{name: other, image: ghcr.io/acme-labs/other}]
expect:
  fields:
    spec.containers[worker].image: "m.example/hub/library/busybox:1.35"
    spec.initContainers[proxy].image: "m.example/hub/envoyproxy/envoy"
    spec.initContainers[setup].image: "m.example/acme/setup@sha256:0000000000000000000000000000000000000000000000000000000000000000"
---
name: the guard sees the mirrored image
settings: {mirrors: {docker.io: m.example}}
tenant: {limits: {images: ["docker.io/*"]}}
expect:
  refusal: "guard: spec.containers[worker].image: image `m.example/library/busybox:1.35` isn't in the `limits.images` of tenant default"
---
name: every name of Docker Hub, and image volumes
settings: {mirrors: {index.docker.io: mirror.example}}
pod: {spec: {volumes: [{name: model, image: {reference: "registry.hub.docker.com/team/model:1"}}]}}
worker: {image: "registry-1.docker.io/busybox:1.35"}
expect:
  fields:
    spec.containers[worker].image: "mirror.example/library/busybox:1.35"
    spec.volumes[model].image.reference: "mirror.example/team/model:1"
