# `hodei-k8s plugin test` runs each document. With --accept, it writes `expect` for you.
name: a worker gets the team's label and variable
settings: {team: platform}
worker: {image: "busybox:1.35"}
expect:
  fields:
    metadata.labels[team]: platform
    spec.containers[worker].env[TEAM].value: platform
---
name: the request's own variable stays
settings: {team: platform}
worker: {image: "busybox:1.35", env: {TEAM: mine}}
expect:
  fields:
    metadata.labels[team]: platform
---
name: another team's worker is refused
settings: {team: platform}
worker: {image: "busybox:1.35", labels: {team: sales}}
expect:
  refusal: "rejected: the label team must be platform"
