# Generated: HODEI_ACCEPT=1 cargo test --test deploy
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providers.hodei.io
spec:
  group: hodei.io
  names:
    categories:
    - hodei
    kind: Provider
    plural: providers
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                pattern: ^[^.]*$
                type: string
            type: object
          spec:
            description: "The provider's own settings: the `spec` of a Provider document."
            properties:
              admission:
                description: >-
                  If set, the admission webhook may let other tools' pods in. They are then
                  watched, counted and queued.
                properties:
                  attemptLabels:
                    description: >-
                      Pods that agree on one of these sets of labels are attempts at one job. A label
                      that ends in `?` may be absent.
                    items:
                      items:
                        type: string
                      type: array
                    type: array
                type: object
              api:
                description: How the API server is called.
                properties:
                  burst:
                    description: Requests that may be made at once after a quiet spell.
                    minimum: 1
                    type: integer
                  concurrentCreates:
                    description: Creates that may be writing at once.
                    minimum: 1
                    type: integer
                  qps:
                    description: Requests a second.
                    minimum: 1
                    type: integer
                  retryFor:
                    description: How long a request is tried again, if its failure may be transient.
                    x-kubernetes-preserve-unknown-fields: true
                  timeout:
                    description: How long one request may take.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              architectures:
                description: The architectures that requests may ask for.
                items:
                  description: A processor architecture.
                  enum:
                  - amd64
                  - arm64
                  type: string
                type: array
              assignedUsers:
                description: >-
                  Whether the cluster gives each pod a user of its own choice, as OpenShift does.
                  If unset, the cluster is asked.
                type: boolean
              baseAnnotations:
                additionalProperties:
                  type: string
                description: Annotations for every worker.
                type: object
              baseLabels:
                additionalProperties:
                  type: string
                description: Labels for every worker.
                type: object
              compiler:
                description: >-
                  The `hodei-k8s` binary, which compiles plugins in a child process. Uploads need
                  it.
                type: string
              context:
                description: The kubeconfig's context, if not its current one.
                type: string
              controlNamespace:
                description: Where the operator's resources live. No worker runs there.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              customResources:
                description: Whether Provider, Tenant and Plugin resources count, beside the files.
                type: boolean
              defaultResources:
                description: Resources of a worker whose request and tenant give none.
                properties:
                  cpu:
                    description: Processor cores.
                    x-kubernetes-preserve-unknown-fields: true
                  disk:
                    description: Ephemeral storage.
                    x-kubernetes-preserve-unknown-fields: true
                  gpu:
                    description: GPUs.
                    x-kubernetes-preserve-unknown-fields: true
                  limits:
                    description: What the worker may use at most.
                    properties:
                      cpu:
                        description: Processor cores.
                        x-kubernetes-preserve-unknown-fields: true
                      disk:
                        description: Ephemeral storage.
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        description: Memory.
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  memory:
                    description: Memory.
                    x-kubernetes-preserve-unknown-fields: true
                  requests:
                    description: What the scheduler reserves.
                    properties:
                      cpu:
                        description: Processor cores.
                        x-kubernetes-preserve-unknown-fields: true
                      disk:
                        description: Ephemeral storage.
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        description: Memory.
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                type: object
              gpu:
                description: How GPUs are asked for.
                properties:
                  counted:
                    description: "The other resources that count as GPUs, with `*` for any characters. If unset: the usual ones."
                    items:
                      type: string
                    type: array
                  resource:
                    description: The extended resource. Workers with a GPU also tolerate a taint of this key.
                    type: string
                  typeLabel:
                    description: The node label that names the model.
                    type: string
                  uncounted:
                    description: "The resources that only describe a counted GPU, such as its memory. If unset: the usual ones."
                    items:
                      type: string
                    type: array
                type: object
              hierarchy:
                description: If set, sub-tenants get namespaces of their own. It needs `customResources`.
                properties:
                  denyIngress:
                    description: Whether each gets the NetworkPolicy that lets nothing connect to workers.
                    type: boolean
                  networkPolicy:
                    description: >-
                      Whether each gets the NetworkPolicy that lets workers reach only DNS and the
                      control plane.
                    type: boolean
                  propagate:
                    description: >-
                      Kinds to copy beside Roles and RoleBindings. Name one of those two to give it
                      exceptions.
                    items:
                      description: A kind of object that is copied down.
                      properties:
                        apiVersion:
                          description: Such as `v1`.
                          type: string
                        except:
                          description: Objects with these labels aren't copied.
                          properties:
                            matchExpressions:
                              description: Conditions that it must meet.
                              items:
                                description: A condition on one label.
                                properties:
                                  key:
                                    description: The label.
                                    type: string
                                  operator:
                                    description: What is asked of it.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: For `In` and `NotIn`.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that it must have.
                              type: object
                          type: object
                        plural:
                          description: Such as `configmaps`.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - apiVersion
                      - plural
                      type: object
                    type: array
                  serviceAccount:
                    description: >-
                      The provider's own account, in `controlNamespace`. It is bound in each new
                      namespace.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                type: object
              highAvailability:
                description: >-
                  Processes with one id share a Lease whenever they have the rights. If this is
                  set, they must have them.
                properties:
                  leaseDuration:
                    description: >-
                      How long a standby waits for a silent leader. The leader stops acting after two
                      thirds of that.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              imagePullSecrets:
                description: Secrets with which every worker's images are pulled.
                items:
                  type: string
                type: array
              inFlight:
                description: How much memory the requests under way may hold.
                properties:
                  memory:
                    description: In all.
                    x-kubernetes-preserve-unknown-fields: true
                  memoryPerTenant:
                    description: For one top-level tenant with its descendants.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              kubeconfigPath:
                description: "A kubeconfig file. If unset, as for kubectl: `KUBECONFIG`, then `~/.kube/config`, then the pod's service account."
                type: string
              maxLifetime:
                description: The longest that any worker may live.
                x-kubernetes-preserve-unknown-fields: true
              maxResources:
                description: The most that any worker may have.
                properties:
                  cpu:
                    description: Processor cores.
                    x-kubernetes-preserve-unknown-fields: true
                  disk:
                    description: Ephemeral storage.
                    x-kubernetes-preserve-unknown-fields: true
                  gpus:
                    description: GPUs.
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    description: Memory.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              namespace:
                description: Where workers run, unless their tenant names another namespace.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              nodeSelector:
                additionalProperties:
                  type: string
                description: Labels that every worker's node must have.
                type: object
              recordingSize:
                description: The most that is kept of one plugin's recorded calls, in bytes.
                x-kubernetes-preserve-unknown-fields: true
              registry:
                description: How registries are reached.
                properties:
                  caFile:
                    description: A PEM file of certificate authorities to trust beside the system's.
                    type: string
                  dockerConfig:
                    description: "Docker's `config.json`, which is read at each pull. If unset: in `DOCKER_CONFIG`, else in `~/.docker`."
                    type: string
                  pollInterval:
                    description: How often tags are looked up again, and failed pulls repeated.
                    x-kubernetes-preserve-unknown-fields: true
                  timeout:
                    description: How long one pull or push may take.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              retention:
                description: How long a final status outlives its pod.
                properties:
                  memory:
                    description: Within this many bytes in all. The oldest go first.
                    x-kubernetes-preserve-unknown-fields: true
                  time:
                    description: For this long.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              sandbox:
                description: What plugins may use.
                properties:
                  clusterCalls:
                    description: "`cluster` calls in one call that are not answered from a cache."
                    minimum: 0
                    type: integer
                  clusterRate:
                    description: Such calls a second, per tenant.
                    minimum: 1
                    type: integer
                  clusterTimeout:
                    description: How long one `cluster` call may take.
                    x-kubernetes-preserve-unknown-fields: true
                  compileMemory:
                    description: Memory of the process that compiles it.
                    x-kubernetes-preserve-unknown-fields: true
                  compileTime:
                    description: Wall-clock time to compile one plugin.
                    x-kubernetes-preserve-unknown-fields: true
                  concurrentCalls:
                    description: Calls under way at once, per tenant.
                    minimum: 1
                    type: integer
                  configMapSize:
                    description: The data of each ConfigMap that a plugin asks for.
                    x-kubernetes-preserve-unknown-fields: true
                  cutOffAfter:
                    description: Failures in a row after which a plugin is cut off.
                    minimum: 1
                    type: integer
                  cutOffFor:
                    description: How long it stays cut off.
                    x-kubernetes-preserve-unknown-fields: true
                  depth:
                    description: How deep the pod, and so any value in it, may nest.
                    minimum: 0
                    type: integer
                  edits:
                    description: Writes in one call, plus the fields that they change.
                    minimum: 0
                    type: integer
                  handles:
                    description: Resource handles that an instance holds at once.
                    minimum: 0
                    type: integer
                  logLines:
                    description: Log lines kept from one call.
                    minimum: 0
                    type: integer
                  memory:
                    description: All of an instance's memories together.
                    x-kubernetes-preserve-unknown-fields: true
                  moduleSize:
                    description: A `.wasm` file.
                    x-kubernetes-preserve-unknown-fields: true
                  podSize:
                    description: The pod.
                    x-kubernetes-preserve-unknown-fields: true
                  queuedCalls:
                    description: Calls waiting their turn, per tenant. More are refused at once.
                    minimum: 0
                    type: integer
                  stack:
                    description: The guest's call stack.
                    x-kubernetes-preserve-unknown-fields: true
                  tableElements:
                    description: Elements in all of an instance's tables together.
                    minimum: 0
                    type: integer
                  time:
                    description: Wall-clock time of one call, waiting in host calls included.
                    x-kubernetes-preserve-unknown-fields: true
                  valueSize:
                    description: "What a plugin hands the host at once: a value with its path, a result, a log line."
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              serverAddress:
                description: Where agents dial, unless a request says otherwise.
                type: string
              serviceAccount:
                description: The workers' service account.
                type: string
              stockDir:
                description: "Where `stock:` plugins are. If unset: `HODEI_K8S_STOCK_DIR`, else `plugins/` beside the executable."
                type: string
              storeDir:
                description: "Where plugins' code, histories and recordings are kept. If unset: `hodei-k8s/store` in the user's cache folder."
                type: string
              storeSize:
                description: >-
                  The most code that is kept there, in bytes. A plugin's current and previous
                  revisions always stay.
                x-kubernetes-preserve-unknown-fields: true
              timeouts:
                description: When a worker is given up on.
                properties:
                  imagePull:
                    description: "While image pulls keep failing: 5 minutes by default."
                    x-kubernetes-preserve-unknown-fields: true
                  nodeLost:
                    description: "While its node is silent: 5 minutes by default."
                    x-kubernetes-preserve-unknown-fields: true
                  overtake:
                    description: "How long smaller jobs may overtake it while it waits for quota: 10 minutes by default."
                    x-kubernetes-preserve-unknown-fields: true
                  queue:
                    description: "While it waits in the queue: no limit by default."
                    x-kubernetes-preserve-unknown-fields: true
                  schedule:
                    description: "While no node takes the pod: 10 minutes by default."
                    x-kubernetes-preserve-unknown-fields: true
                  setup:
                    description: "While a Secret, ConfigMap or mount is missing: 2 minutes by default."
                    x-kubernetes-preserve-unknown-fields: true
                  start:
                    description: "From scheduling until the worker is ready: 15 minutes by default."
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              tokenDelivery:
                description: How the token and secret environment reach a worker.
                enum:
                - secret
                - env
                type: string
              tolerations:
                description: Taints that every worker tolerates.
                items:
                  description: Leave to run on nodes with a matching taint, as in a pod's `tolerations`.
                  properties:
                    effect:
                      description: The taint's effect; any effect if unset.
                      type: string
                    key:
                      description: The taint's key; any key if unset.
                      type: string
                    operator:
                      description: "`Equal` (the default) or `Exists`."
                      type: string
                    tolerationSeconds:
                      description: How long a `NoExecute` taint is tolerated.
                      type: integer
                    value:
                      description: The taint's value, for `Equal`.
                      type: string
                  type: object
                type: array
              ttlSecondsAfterFailed:
                description: How long a failed worker's pod stays, if not as long as any finished one.
                minimum: 0
                type: integer
              ttlSecondsAfterFinished:
                description: How long a finished worker's pod stays.
                minimum: 0
                type: integer
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
              observedGeneration:
                type: integer
            type: object
        required: []
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenants.hodei.io
spec:
  group: hodei.io
  names:
    categories:
    - hodei
    kind: Tenant
    plural: tenants
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.path
      name: Path
      type: string
    - jsonPath: .status.namespace
      name: Namespace
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                pattern: ^[^.]*$
                type: string
            type: object
          spec:
            description: >-
              A team, with the defaults and limits of its workers. It serializes as a Tenant
              document's `spec`.
            properties:
              cascade:
                description: >-
                  Whether deleting its resource also removes its workers, its descendants and the
                  namespaces made for them.
                type: boolean
              defaults:
                description: What its workers get unless they ask otherwise.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Pod annotations.
                    type: object
                  idleTimeout:
                    description: How long a worker may stay marked idle.
                    x-kubernetes-preserve-unknown-fields: true
                  imagePullSecrets:
                    description: Pull secrets, added to the inherited ones.
                    items:
                      type: string
                    type: array
                  labels:
                    additionalProperties:
                      type: string
                    description: Pod labels.
                    type: object
                  maxLifetime:
                    description: How long a worker may live.
                    x-kubernetes-preserve-unknown-fields: true
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that the node must have.
                    type: object
                  resources:
                    description: The worker's resources.
                    properties:
                      cpu:
                        description: Processor cores.
                        x-kubernetes-preserve-unknown-fields: true
                      disk:
                        description: Ephemeral storage.
                        x-kubernetes-preserve-unknown-fields: true
                      gpu:
                        description: GPUs.
                        x-kubernetes-preserve-unknown-fields: true
                      limits:
                        description: What the worker may use at most.
                        properties:
                          cpu:
                            description: Processor cores.
                            x-kubernetes-preserve-unknown-fields: true
                          disk:
                            description: Ephemeral storage.
                            x-kubernetes-preserve-unknown-fields: true
                          memory:
                            description: Memory.
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      memory:
                        description: Memory.
                        x-kubernetes-preserve-unknown-fields: true
                      requests:
                        description: What the scheduler reserves.
                        properties:
                          cpu:
                            description: Processor cores.
                            x-kubernetes-preserve-unknown-fields: true
                          disk:
                            description: Ephemeral storage.
                            x-kubernetes-preserve-unknown-fields: true
                          memory:
                            description: Memory.
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                    type: object
                  runAsUser:
                    description: The user to run as. Under `restricted` it is 65532 if unset.
                    minimum: 0
                    type: integer
                  serviceAccount:
                    description: The service account.
                    type: string
                  tolerations:
                    description: Tolerations, added to the inherited ones.
                    items:
                      description: Leave to run on nodes with a matching taint, as in a pod's `tolerations`.
                      properties:
                        effect:
                          description: The taint's effect; any effect if unset.
                          type: string
                        key:
                          description: The taint's key; any key if unset.
                          type: string
                        operator:
                          description: "`Equal` (the default) or `Exists`."
                          type: string
                        tolerationSeconds:
                          description: How long a `NoExecute` taint is tolerated.
                          type: integer
                        value:
                          description: The taint's value, for `Equal`.
                          type: string
                      type: object
                    type: array
                type: object
              grantable:
                description: The most that its plugins may be granted.
                properties:
                  cluster:
                    description: The `cluster` calls that may be made.
                    items:
                      type: string
                    type: array
                  write:
                    description: The parts of the pod that may be written.
                    items:
                      type: string
                    type: array
                type: object
              limits:
                description: What its workers may be. A child can only tighten them.
                properties:
                  annotations:
                    description: Annotation keys.
                    items:
                      type: string
                    type: array
                  claims:
                    description: Volume claims, their data sources, and resource claims.
                    items:
                      type: string
                    type: array
                  configMaps:
                    description: ConfigMaps.
                    items:
                      type: string
                    type: array
                  images:
                    description: Images, matched on the normalized reference.
                    items:
                      type: string
                    type: array
                  labels:
                    description: Label keys.
                    items:
                      type: string
                    type: array
                  maxLifetime:
                    description: The longest that a worker may live.
                    x-kubernetes-preserve-unknown-fields: true
                  podSecurity:
                    description: The Pod Security level.
                    enum:
                    - privileged
                    - baseline
                    - restricted
                    type: string
                  priorityClasses:
                    description: Priority classes.
                    items:
                      type: string
                    type: array
                  registries:
                    description: The hosts, or repositories, from which its plugins may be pulled.
                    items:
                      type: string
                    type: array
                  resources:
                    description: The most that all of one worker's containers may have together.
                    properties:
                      cpu:
                        description: Processor cores.
                        x-kubernetes-preserve-unknown-fields: true
                      disk:
                        description: Ephemeral storage.
                        x-kubernetes-preserve-unknown-fields: true
                      gpus:
                        description: GPUs.
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        description: Memory.
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  runtimeClasses:
                    description: Runtime classes.
                    items:
                      type: string
                    type: array
                  secrets:
                    description: Secrets.
                    items:
                      type: string
                    type: array
                  serviceAccountToken:
                    description: Whether a request's `pod` may mount the service account's token.
                    type: boolean
                  serviceAccounts:
                    description: Service accounts.
                    items:
                      type: string
                    type: array
                  signingKeys:
                    description: Its plugins need a cosign signature by one of these.
                    items:
                      type: string
                    type: array
                  tolerations:
                    description: The keys of taints that may be tolerated.
                    items:
                      type: string
                    type: array
                  volumeTypes:
                    description: "Kinds of volume, such as `nfs`. If unset: any for a `privileged` tenant, else those that other limits bound."
                    items:
                      type: string
                    type: array
                type: object
              namespace:
                description: Where its workers run, if not where its parent's do.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              parent:
                description: The tenant whose defaults, limits and plugins it inherits.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              quota:
                description: What its workers and its descendants' may use together.
                properties:
                  cpu:
                    description: Processor cores.
                    x-kubernetes-preserve-unknown-fields: true
                  gpus:
                    description: GPUs.
                    minimum: 0
                    type: integer
                  memory:
                    description: Memory.
                    x-kubernetes-preserve-unknown-fields: true
                  plugins:
                    description: Plugins, likewise.
                    minimum: 0
                    type: integer
                  pools:
                    description: Pools, likewise.
                    minimum: 0
                    type: integer
                  queued:
                    description: Pods that wait in the queue; 5,000 at the top if unset.
                    minimum: 0
                    type: integer
                  tenants:
                    description: Descendants. It bounds those that delegates make; 1,000 at the top if unset.
                    minimum: 0
                    type: integer
                  workers:
                    description: Workers.
                    minimum: 0
                    type: integer
                type: object
              timeouts:
                description: When its workers are given up on.
                properties:
                  imagePull:
                    description: "While image pulls keep failing: 5 minutes by default."
                    x-kubernetes-preserve-unknown-fields: true
                  nodeLost:
                    description: "While its node is silent: 5 minutes by default."
                    x-kubernetes-preserve-unknown-fields: true
                  overtake:
                    description: "How long smaller jobs may overtake it while it waits for quota: 10 minutes by default."
                    x-kubernetes-preserve-unknown-fields: true
                  queue:
                    description: "While it waits in the queue: no limit by default."
                    x-kubernetes-preserve-unknown-fields: true
                  schedule:
                    description: "While no node takes the pod: 10 minutes by default."
                    x-kubernetes-preserve-unknown-fields: true
                  setup:
                    description: "While a Secret, ConfigMap or mount is missing: 2 minutes by default."
                    x-kubernetes-preserve-unknown-fields: true
                  start:
                    description: "From scheduling until the worker is ready: 15 minutes by default."
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              weight:
                description: >-
                  Its share of its parent's quota while jobs wait, against its siblings' weights;
                  1 if unset.
                minimum: 1
                type: integer
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
              namespace:
                type: string
              observedGeneration:
                type: integer
              path:
                type: string
            type: object
        required: []
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: plugins.hodei.io
spec:
  group: hodei.io
  names:
    categories:
    - hodei
    kind: Plugin
    plural: plugins
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.tenant
      name: Tenant
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: string
    - jsonPath: .status.rollout
      name: Rollout
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                pattern: ^[^.]*$
                type: string
            type: object
          spec:
            description: >-
              A plugin, and how it is attached. It deserializes from a Plugin document's
              `spec`.
            properties:
              enforce:
                description: It runs after the others, and can't be skipped.
                type: boolean
              grants:
                description: >-
                  Bounds the grants that it asks for. Unless it is `stock:`, list here what it
                  needs beyond labels, annotations, resources and placement.
                properties:
                  cluster:
                    description: The `cluster` calls that may be made.
                    items:
                      type: string
                    type: array
                  write:
                    description: The parts of the pod that may be written.
                    items:
                      type: string
                    type: array
                type: object
              onFailure:
                description: What happens to a worker when it fails.
                enum:
                - reject
                - skip
                type: string
              order:
                description: Within a tenant, lower numbers run first, and equal ones by name.
                type: integer
              record:
                description: Whether its calls are recorded, to be replayed later.
                type: boolean
              rollout:
                description: How a new revision takes over; at once if unset.
                properties:
                  failurePercent:
                    description: >-
                      …and for more than this share of its workers, beyond the share that fails
                      anyway.
                    minimum: 0
                    type: integer
                  goodAfter:
                    description: "How long a worker must run to count towards that: 1 minute if unset."
                    x-kubernetes-preserve-unknown-fields: true
                  mode:
                    description: How it is tried. The other fields are for a canary.
                    enum:
                    - shadow
                    - canary
                    type: string
                  percent:
                    description: The share of workers that get it.
                    minimum: 0
                    type: integer
                  promoteAfter:
                    description: >-
                      It is promoted after this many of them have completed or run for `goodAfter`;
                      by hand if unset.
                    minimum: 1
                    type: integer
                  rollBackAfter:
                    description: It is rolled back once it has failed this often…
                    minimum: 1
                    type: integer
                required:
                - mode
                type: object
              selector:
                description: It runs only for workers whose requests have these labels.
                properties:
                  matchExpressions:
                    description: Conditions that it must meet.
                    items:
                      description: A condition on one label.
                      properties:
                        key:
                          description: The label.
                          type: string
                        operator:
                          description: What is asked of it.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: For `In` and `NotIn`.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that it must have.
                    type: object
                type: object
              settings:
                description: Its settings, which it checks when it loads.
                x-kubernetes-preserve-unknown-fields: true
              source:
                description: Where its code comes from.
                type: string
              tenant:
                description: >-
                  It runs for the workers of this tenant and its descendants; for all workers if
                  unset.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              trusted:
                description: >-
                  It enforces, and the guard doesn't check containers and volumes that it alone
                  wrote.
                type: boolean
            required:
            - source
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
              history:
                description: Its last good, previous and rejected revisions, as JSON.
                type: string
              observedGeneration:
                type: integer
              revision:
                type: string
              rollout:
                type: string
              tenant:
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workerpools.hodei.io
spec:
  group: hodei.io
  names:
    categories:
    - hodei
    kind: WorkerPool
    plural: workerpools
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.tenant
      name: Tenant
      type: string
    - jsonPath: .status.wanted
      name: Wanted
      type: integer
    - jsonPath: .status.warm
      name: Warm
      type: integer
    - jsonPath: .status.busy
      name: Busy
      type: integer
    - jsonPath: .status.draining
      name: Draining
      type: integer
    - jsonPath: .status.drifted
      name: Drifted
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                pattern: ^[^.]*$
                type: string
            type: object
          spec:
            description: >-
              Workers that are kept ready for a tenant's jobs. It serializes as a WorkerPool
              document's `spec`.
            properties:
              disruption:
                description: When its workers are replaced or removed.
                properties:
                  budgets:
                    description: How many workers may be going at once. The smallest that applies counts.
                    items:
                      description: A bound on how many of a pool's workers may be going at once.
                      properties:
                        duration:
                          description: How long it applies from then.
                          x-kubernetes-preserve-unknown-fields: true
                        reasons:
                          description: What it bounds. If empty, every reason.
                          items:
                            description: Why a worker is taken out of service.
                            enum:
                            - Expired
                            - Drifted
                            - Empty
                            - Underutilized
                            - Interrupted
                            type: string
                          type: array
                        schedule:
                          description: When it begins to apply. If unset, it always does.
                          type: string
                        timeZone:
                          description: The schedule's time zone, if not UTC.
                          type: string
                        workers:
                          description: A count, or a percentage of the pool, which is rounded up.
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - workers
                      type: object
                    type: array
                  consolidateAfter:
                    description: How long a worker must have been idle for that.
                    x-kubernetes-preserve-unknown-fields: true
                  consolidationPolicy:
                    description: What is done to use fewer nodes.
                    enum:
                    - WhenEmpty
                    - WhenUnderutilized
                    type: string
                  expireAfter:
                    description: The age at which a worker is replaced.
                    x-kubernetes-preserve-unknown-fields: true
                  grace:
                    description: >-
                      How long an expired or drifted worker's job is waited for. If unset, until it
                      ends.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              max:
                description: The most workers that it has, busy ones included.
                minimum: 0
                type: integer
              reuse:
                description: Whether a released worker takes another job. Each job can then affect the next.
                type: boolean
              schedules:
                description: Other warm counts, for certain times. The largest that is active counts.
                items:
                  description: A warm count for certain times.
                  properties:
                    duration:
                      description: How long it lasts.
                      x-kubernetes-preserve-unknown-fields: true
                    schedule:
                      description: When that begins.
                      type: string
                    timeZone:
                      description: The schedule's time zone.
                      type: string
                    warm:
                      description: How many are kept idle.
                      minimum: 0
                      type: integer
                  required:
                  - warm
                  - schedule
                  - duration
                  type: object
                type: array
              template:
                description: What each of them asks for.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Pod annotations.
                    type: object
                  architecture:
                    description: The processor that the image needs.
                    enum:
                    - amd64
                    - arm64
                    type: string
                  args:
                    description: Arguments.
                    items:
                      type: string
                    type: array
                  command:
                    description: Replaces the image's entry point.
                    items:
                      type: string
                    type: array
                  env:
                    description: Variables.
                    x-kubernetes-preserve-unknown-fields: true
                  image:
                    description: The container image.
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: Pod labels.
                    type: object
                  maxLifetime:
                    description: How long a job may take, from its claim.
                    x-kubernetes-preserve-unknown-fields: true
                  pod:
                    description: A fragment of a pod, which is merged into each worker's before plugins run.
                    x-kubernetes-preserve-unknown-fields: true
                  resources:
                    description: What a worker needs, and may use at most.
                    properties:
                      cpu:
                        description: Processor cores.
                        x-kubernetes-preserve-unknown-fields: true
                      disk:
                        description: Ephemeral storage.
                        x-kubernetes-preserve-unknown-fields: true
                      gpu:
                        description: GPUs.
                        x-kubernetes-preserve-unknown-fields: true
                      limits:
                        description: What the worker may use at most.
                        properties:
                          cpu:
                            description: Processor cores.
                            x-kubernetes-preserve-unknown-fields: true
                          disk:
                            description: Ephemeral storage.
                            x-kubernetes-preserve-unknown-fields: true
                          memory:
                            description: Memory.
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      memory:
                        description: Memory.
                        x-kubernetes-preserve-unknown-fields: true
                      requests:
                        description: What the scheduler reserves.
                        properties:
                          cpu:
                            description: Processor cores.
                            x-kubernetes-preserve-unknown-fields: true
                          disk:
                            description: Ephemeral storage.
                            x-kubernetes-preserve-unknown-fields: true
                          memory:
                            description: Memory.
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                    type: object
                  serverAddress:
                    description: Where the agent dials; the provider's `serverAddress` if unset.
                    type: string
                  volumes:
                    description: Volumes to mount in a worker.
                    items:
                      description: A volume, and where the worker mounts it.
                      properties:
                        claim:
                          type: string
                        configMap:
                          type: string
                        emptyDir:
                          properties:
                            sizeLimit:
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        hostPath:
                          type: string
                        mountPath:
                          type: string
                        name:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        readOnly:
                          type: boolean
                        secret:
                          type: string
                      required:
                      - name
                      - mountPath
                      type: object
                    type: array
                required:
                - image
                type: object
              tenant:
                description: Whose workers they are.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              warm:
                description: How many are kept idle.
                minimum: 0
                type: integer
              warmWhen:
                description: What makes a worker warm.
                enum:
                - MarkedIdle
                - Ready
                type: string
            required:
            - template
            type: object
          status:
            properties:
              busy:
                type: integer
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
              draining:
                type: integer
              drifted:
                type: integer
              observedGeneration:
                type: integer
              tenant:
                type: string
              wanted:
                type: integer
              warm:
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenantusages.hodei.io
spec:
  group: hodei.io
  names:
    kind: TenantUsage
    plural: tenantusages
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.parent
      name: Parent
      type: string
    - jsonPath: .status.workers
      name: Workers
      type: string
    - jsonPath: .status.cpu
      name: CPU
      type: string
    - jsonPath: .status.memory
      name: Memory
      type: string
    - jsonPath: .status.gpus
      name: GPUs
      type: string
    - jsonPath: .status.queued
      name: Queued
      type: string
    - jsonPath: .status.note
      name: Note
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A tenant's use of its quota, and its latest workers. The provider writes it.
        properties:
          status:
            properties:
              cpu:
                type: string
              gpus:
                type: string
              latestWorkers:
                items:
                  properties:
                    created:
                      type: string
                    id:
                      type: string
                    message:
                      type: string
                    pod:
                      type: string
                    reason:
                      type: string
                    state:
                      type: string
                  type: object
                type: array
              memory:
                type: string
              note:
                type: string
              parent:
                type: string
              queued:
                type: string
              workers:
                type: string
            type: object
        type: object
    served: true
    storage: true
