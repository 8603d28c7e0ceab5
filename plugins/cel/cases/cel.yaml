name: a mutation gives what a validation asks for
settings:
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration: {expression: "Object{metadata: Object.metadata{labels: {'try': string(worker.attempt)}}}"}
  validations: [{expression: "has(object.metadata.labels.try)"}]
expect:
  fields:
    metadata.labels[try]: "1"
---
name: a refusal has the rule's message
settings: {validations: [{expression: "has(object.metadata.labels.team)", message: Name a team.}]}
expect:
  refusal: "rejected: Name a team."
---
name: every placement rule that holds applies
settings:
  placement:
    - {require: {zone: [a, b]}, priorityExpression: "worker.attempt * 10"}
    - {requireExpression: "{'team': object.metadata.labels.team}"}
    - {when: "false", require: {pool: never}}
worker: {image: busybox, labels: {team: ml}}
expect:
  fields:
    metadata.annotations[hodei.io/queue-priority]: "10"
    spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms: [{"matchExpressions":[{"key":"zone","operator":"In","values":["a","b"]},{"key":"team","operator":"In","values":["ml"]}]}]
---
name: an outcome is named
settings: {states: [{when: "proposed.exitCode == 75", reason: TryAgain, retryable: true}]}
status: {state: Terminated, reason: Failed, message: It exited with 75., exitCode: 75, retryable: false}
expect:
  status: {reason: TryAgain, retryable: true}
