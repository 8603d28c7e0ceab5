# Try it: hodei-k8s render -c hodei.yaml -f worker.yaml --why
apiVersion: hodei.io/v1alpha1
kind: Plugin
metadata: {name: my-plugin}
spec:
  tenant: default
  source: ./my-plugin.wasm
  settings: {team: platform}
  # What it may change beside labels, annotations, resources and placement.
  grants:
    write: ["spec.containers[worker].env[TEAM]"]
