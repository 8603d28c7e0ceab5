apiVersion: hodei.io/v1alpha1
kind: Provider
metadata: {name: demo}
spec:
  namespace: hodei-demo
  admission: {}
  defaultResources: {cpu: 100m, memory: 32Mi}
---
apiVersion: hodei.io/v1alpha1
kind: Tenant
metadata: {name: web}
spec:
  defaults:
    labels: {team: web}
---
apiVersion: hodei.io/v1alpha1
kind: Plugin
metadata: {name: cache}
spec:
  tenant: web
  source: stock:patch
  settings:
    pod:
      spec:
        volumes: [{name: cache, emptyDir: {}}]
        containers:
          - name: worker
            env: [{name: CACHE_DIR, value: /cache}]
            volumeMounts: [{name: cache, mountPath: /cache}]
---
apiVersion: hodei.io/v1alpha1
kind: Tenant
metadata: {name: ml}
spec:
  limits:
    podSecurity: restricted
    images: ["docker.io/library/*"]
---
apiVersion: hodei.io/v1alpha1
kind: Plugin
metadata: {name: mirror}
spec:
  tenant: ml
  source: stock:registry-mirror
  settings:
    mirrors: {images.example: docker.io/library}
---
apiVersion: hodei.io/v1alpha1
kind: Plugin
metadata: {name: spot}
spec:
  tenant: ml
  source: stock:spot-fallback
  settings:
    labels: {karpenter.sh/capacity-type: spot}
    taints: []
---
apiVersion: hodei.io/v1alpha1
kind: Plugin
metadata: {name: flakes}
spec:
  tenant: ml
  source: stock:exit-codes
  settings:
    rules:
      - {codes: [75], reason: DatasetBusy, message: The dataset was locked}
---
apiVersion: hodei.io/v1alpha1
kind: Plugin
metadata: {name: sizes}
spec:
  tenant: ml
  source: stock:size-class
  settings:
    sizes: [{name: small, memory: 32Mi}, {name: large, memory: 256Mi}]
