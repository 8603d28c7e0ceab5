name: a worker's own cache
settings: {size: 10Gi, env: CACHE_DIR}
---
name: on a volume of its own
settings: {size: 100Gi, storageClass: fast}
---
name: a shared cache has a folder for each tenant
settings: {claim: builds}
tenant: {limits: {claims: [builds]}}
worker: {image: busybox, tenant: ml}
---
name: the request's own volume there stays
worker: {image: busybox, volumes: [{name: mine, mountPath: /cache}]}
