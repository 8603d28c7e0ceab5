//! What a user writes: the `spec` of an admission policy, and our own rules beside it.

use std::collections::BTreeMap;

use hodei_plugin_sdk::Value;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// The rules apply only to pods that meet all of these.
    pub match_conditions: Vec<Named>,
    /// Values that later expressions read as `variables.NAME`.
    pub variables: Vec<Named>,
    /// What must be true of a pod, once every plugin has customized it.
    pub validations: Vec<Validation>,
    /// Changes to the pod, in order.
    pub mutations: Vec<Mutation>,
    /// Where and when the pod runs. Every rule that holds applies.
    pub placement: Vec<PlacementRule>,
    /// Names for outcomes. The first rule that holds applies.
    pub states: Vec<StateRule>,
    /// What expressions read as `params`.
    pub params: Option<Value>,
    /// A ConfigMap in the pod's namespace, which expressions read as `params`.
    pub param_ref: Option<ParamRef>,
    /// The kind of `params`.
    pub param_kind: Option<ParamKind>,
    /// As in an admission policy. It has to match the creation of pods.
    pub match_constraints: Option<MatchConstraints>,
    /// With `Ignore`, a rule that has an error is left out. With `Fail`, the plugin's `onFailure` applies.
    pub failure_policy: Option<FailurePolicy>,
    /// With `IfNeeded`, the mutations run once more if a later plugin changes the pod.
    pub reinvocation_policy: Option<ReinvocationPolicy>,
    /// Not supported, since a plugin can't write to the API server's audit log.
    pub audit_annotations: Vec<Value>,
    /// All that a hook is given.
    #[schemars(skip)]
    pub program: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Named {
    pub name: String,
    pub expression: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Validation {
    pub expression: String,
    pub message: Option<String>,
    pub message_expression: Option<String>,
    pub reason: Option<Reason>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub enum Reason {
    Unauthorized,
    Forbidden,
    Invalid,
    RequestEntityTooLarge,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Mutation {
    pub patch_type: PatchType,
    pub apply_configuration: Option<Patch>,
    pub json_patch: Option<Patch>,
}

#[derive(Deserialize, JsonSchema)]
pub enum PatchType {
    ApplyConfiguration,
    #[serde(rename = "JSONPatch")]
    JsonPatch,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    pub expression: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PlacementRule {
    /// The rule applies if this is true, or unset.
    pub when: Option<String>,
    /// Labels that the node must have, each with a value or a list of values.
    pub require: Option<BTreeMap<String, Value>>,
    /// The same, computed.
    pub require_expression: Option<String>,
    /// Labels that the node should have.
    pub prefer: Option<BTreeMap<String, Value>>,
    /// The same, computed.
    pub prefer_expression: Option<String>,
    /// How much the preference counts, from 1 to 100. It is 50 if unset.
    pub weight: Option<i64>,
    /// The keys of `NoSchedule` taints to tolerate.
    pub tolerate: Vec<String>,
    /// The pod's PriorityClass.
    pub priority_class: Option<String>,
    /// Its priority in the tenant's queue.
    pub priority: Option<i32>,
    /// The same, computed.
    pub priority_expression: Option<String>,
    /// Why the job has to wait.
    pub defer: Option<String>,
    /// When to ask again about a deferred job. It is 60 if unset.
    pub retry_after_seconds: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct StateRule {
    pub when: String,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub message_expression: Option<String>,
    pub retryable: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ParamRef {
    pub name: String,
    pub parameter_not_found_action: Option<NotFoundAction>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
pub enum NotFoundAction {
    Allow,
    Deny,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ParamKind {
    pub api_version: String,
    pub kind: String,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
pub enum FailurePolicy {
    Fail,
    Ignore,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
pub enum ReinvocationPolicy {
    Never,
    IfNeeded,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct MatchConstraints {
    pub resource_rules: Vec<ResourceRule>,
    pub exclude_resource_rules: Vec<ResourceRule>,
    pub object_selector: Selector,
    pub namespace_selector: Selector,
    /// Pods have only one version, so both values mean the same.
    pub match_policy: Option<MatchPolicy>,
}

#[derive(Deserialize, JsonSchema)]
pub enum MatchPolicy {
    Exact,
    Equivalent,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ResourceRule {
    pub api_groups: Vec<String>,
    pub api_versions: Vec<String>,
    pub operations: Vec<String>,
    pub resources: Vec<String>,
    pub resource_names: Vec<String>,
    pub scope: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector {
    pub match_labels: BTreeMap<String, String>,
    pub match_expressions: Vec<Requirement>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}
