name: a worker's own cache
settings: {size: 10Gi, env: CACHE_DIR}
expect:
  fields:
    spec.containers[worker].env[CACHE_DIR].value: "/cache"
    spec.containers[worker].volumeMounts[/cache].name: "cache"
    spec.volumes[cache].emptyDir.sizeLimit: "10Gi"
---
name: on a volume of its own
settings: {size: 100Gi, storageClass: fast}
expect:
  fields:
    spec.containers[worker].volumeMounts[/cache].name: "cache"
    spec.volumes[cache].ephemeral.volumeClaimTemplate.spec.accessModes: ["ReadWriteOnce"]
    spec.volumes[cache].ephemeral.volumeClaimTemplate.spec.resources.requests.storage: "100Gi"
    spec.volumes[cache].ephemeral.volumeClaimTemplate.spec.storageClassName: "fast"
---
name: a shared cache has a folder for each tenant
settings: {claim: builds}
tenant: {limits: {claims: [builds]}}
worker: {image: busybox, tenant: ml}
expect:
  fields:
    spec.containers[worker].volumeMounts[/cache].name: "cache"
    spec.containers[worker].volumeMounts[/cache].subPath: "ml"
    spec.volumes[cache].persistentVolumeClaim.claimName: "builds"
---
name: the request's own volume there stays
worker: {image: busybox, volumes: [{name: mine, mountPath: /cache}]}
expect: {}
