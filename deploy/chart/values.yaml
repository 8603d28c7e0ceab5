# `./x package` makes it. The tag is the chart's appVersion if unset.
image: {repository: hodei-k8s, tag: "", pullPolicy: IfNotPresent}
imagePullSecrets: []
replicas: 2

# The Provider document. Its `controlNamespace` is the release's, and `highAvailability` is always on.
providerId: main
provider:
  namespace: hodei-workers
# Tenant, Plugin and WorkerPool documents. A change takes effect with no restart.
documents: []
# Namespaces of tenants that are custom resources. Those in `documents` are found.
extraNamespaces: []

# Service accounts that may call: {name, namespace, tenants: [NAME]}, or with `allTenants: true`.
# With `exec: true` one may also run commands in workers.
callers: []
# If set, callers' tokens must be for this audience.
audience: ""
# Where pools ask for their workers' tokens.
poolTokenUrl: ""
tls:
  # A kubernetes.io/tls Secret. If unset, the chart makes one with an authority of its own.
  secretName: ""
  # The PEM certificate of that Secret's authority, for the webhook. If unset, it is the Secret's `ca.crt`.
  ca: ""
  # Has cert-manager make and renew the certificate. With no `issuerRef`, the chart adds an authority of its own.
  certManager: {enabled: false, issuerRef: {}}

# The admission webhook, for namespaces that have the label hodei.io/admission: enforce, or audit.
admission:
  enabled: false
  # Labels that a namespace must also have, where several providers share a cluster.
  namespaceLabels: {}
  # The secrets for its path. The first is used, and each is accepted. If unset, the chart makes one.
  secrets: []

# Rights that the configuration doesn't show the need for.
rights:
  # Lost nodes, interruption, and plugins that read nodes or their namespace.
  nodes: true
  # Lets consolidation count other pods, and so lets the provider read every pod.
  allPods: false
  # For plugins that read or write ConfigMaps.
  configMaps: false

networkPolicy:
  # Nothing may connect to a worker, unless a policy of your own allows it.
  denyIngress: true
  # Workers can then reach only DNS, the control plane, and `extraEgress`.
  enabled: false
  controlPlane: {namespace: hodei-system, port: 50051}
  extraEgress: []

resources:
  requests: {cpu: 250m, memory: 512Mi}
nodeSelector: {}
tolerations: []
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
