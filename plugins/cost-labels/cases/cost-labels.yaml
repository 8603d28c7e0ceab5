name: labels are derived, and the request's stay
settings: {derive: {team: "{tenant}", project: "p-{label:repo}", owner: "{top}", env: "{label:absent}"}}
worker: {image: busybox, tenant: ml, labels: {repo: api, owner: me}}
expect:
  fields:
    metadata.labels[project]: "p-api"
    metadata.labels[team]: "ml"
---
name: a ConfigMap comes first, and sets only the named labels
settings: {require: [cost-center], derive: {team: "{tenant}"}, configMap: costs}
worker: {image: busybox, tenant: ml}
cluster:
  configMaps:
    costs: {ml: "cost-center = 4711\nteam=research\nother=1", web: cost-center=1}
expect:
  fields:
    metadata.labels[cost-center]: "4711"
    metadata.labels[team]: "research"
---
name: a worker that still lacks one is rejected
settings: {require: [cost-center, team]}
worker: {image: busybox, labels: {team: ml}}
expect:
  refusal: "rejected: add these labels to the request: cost-center"
