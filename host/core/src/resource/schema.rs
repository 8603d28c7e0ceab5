//! The CustomResourceDefinitions, from the same types as the files.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use crate::{
    config::{API_VERSION, Kind, KubernetesConfig, Plugin, Tenant, WorkerPool, unless_null},
    object::items,
};

const POOL_COUNTS: [&str; 5] = ["Wanted", "Warm", "Busy", "Draining", "Drifted"];

/// Rewrites a JSON Schema as the structural one that Kubernetes takes.
fn structural(schema: &Value) -> Value {
    let inner = unless_null(schema);
    let constants: Vec<_> = items(&inner["oneOf"])
        .filter_map(|choice| choice.get("const"))
        .chain(items(&inner["enum"]))
        .filter(|value| !value.is_null())
        .collect();
    let kinds: Vec<_> = items(&inner["type"])
        .chain([&inner["type"]])
        .filter_map(Value::as_str)
        .filter(|kind| *kind != "null")
        .collect();
    let mut out = match kinds[..] {
        _ if !constants.is_empty() => json!({"type": "string", "enum": constants}),
        [kind] => json!({"type": kind}),
        _ => json!({"x-kubernetes-preserve-unknown-fields": true}),
    };
    for key in ["description", "required", "pattern", "maxLength", "minimum", "maximum"] {
        schema.get(key).or(inner.get(key)).into_iter().for_each(|value| out[key] = value.clone());
    }
    for (name, field) in crate::object::fields(&inner["properties"]) {
        out["properties"][name] = structural(field);
    }
    for key in ["items", "additionalProperties"].into_iter().filter(|key| inner[key].is_object()) {
        out[key] = structural(&inner[key]);
    }
    out
}

/// The JSON Schema of a `T`, with no references.
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn spec<T: JsonSchema>() -> Value {
    structural(&schema_of::<T>())
}

/// The JSON Schema of a configuration's document, for editors.
pub fn document_schema() -> Value {
    let specs = [
        ("Provider", schema_of::<KubernetesConfig>()),
        ("Tenant", schema_of::<Tenant>()),
        ("Plugin", schema_of::<Plugin>()),
        ("WorkerPool", schema_of::<WorkerPool>()),
    ];
    let (draft, kinds) = (specs[0].1["$schema"].clone(), specs.each_ref().map(|(kind, _)| *kind));
    let rule = |(kind, mut spec): (&str, Value)| {
        spec.as_object_mut().map(|spec| spec.remove("$schema"));
        json!({"if": {"properties": {"kind": {"const": kind}}}, "then": {"properties": {"spec": spec}}})
    };
    let metadata =
        json!({"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}});
    json!({
        "$schema": draft,
        "title": "A hodei-k8s document",
        "type": ["object", "null"],
        "required": ["apiVersion", "kind", "metadata"],
        "properties": {"apiVersion": {"const": API_VERSION}, "kind": {"enum": kinds}, "metadata": metadata, "spec": {}, "status": {}},
        "additionalProperties": false,
        "allOf": specs.map(rule),
    })
}

/// `columns` are the fields of its status that `kubectl get` shows.
fn definition(kind: Kind, spec: Value, columns: &[&str]) -> Value {
    let text = json!({"type": "string"});
    let condition = json!({"type": "object", "required": ["type", "status"], "properties": {
        "type": text, "status": text, "reason": text, "message": text,
        "lastTransitionTime": {"type": "string", "format": "date-time"}, "observedGeneration": {"type": "integer"},
    }});
    let mut status = json!({"observedGeneration": {"type": "integer"}, "conditions": {"type": "array", "items": condition}});
    let type_of = |column: &str| if POOL_COUNTS.contains(&column) { "integer" } else { "string" };
    columns.iter().for_each(|column| status[column.to_lowercase()] = json!({"type": type_of(column)}));
    if kind == Kind::Plugin {
        status["history"] = json!({"type": "string", "description": "Its last good, previous and rejected revisions, as JSON."});
    }
    let column = |name: &str, path: String| json!({"name": name, "type": type_of(name), "jsonPath": path});
    let ready = ["Status", "Reason"]
        .map(|field| format!(r#".status.conditions[?(@.type=="Ready")].{}"#, field.to_lowercase()));
    let columns = ["Ready", "Reason"]
        .into_iter()
        .zip(ready)
        .chain(columns.iter().map(|name| (*name, format!(".status.{}", name.to_lowercase()))));
    let age = json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
    let properties = json!({
        "metadata": {"type": "object", "properties": {"name": {"type": "string", "maxLength": 63, "pattern": "^[^.]*$"}}},
        "spec": spec,
        "status": {"type": "object", "properties": status},
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.hodei.io", kind.plural())},
        "spec": {
            "group": "hodei.io",
            "scope": "Namespaced",
            "names": {"kind": format!("{kind:?}"), "plural": kind.plural(), "categories": ["hodei"]},
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns.map(|(name, path)| column(name, path)).chain([age]).collect::<Value>(),
                "schema": {"openAPIV3Schema": {"type": "object", "properties": properties, "required": if matches!(kind, Kind::Plugin | Kind::WorkerPool) { json!(["spec"]) } else { json!([]) }}},
            }],
        },
    })
}

/// What the provider writes for delegates to read.
fn usage_definition() -> Value {
    let text = json!({"type": "string"});
    let texts = |names: &[&str]| names.iter().map(|name| (*name, text.clone())).collect::<Value>();
    let columns = ["Parent", "Workers", "CPU", "Memory", "GPUs", "Queued", "Note"];
    let mut status: Value = columns.iter().map(|name| (name.to_lowercase(), text.clone())).collect();
    let worker = json!({"type": "object", "properties": texts(&["id", "pod", "state", "reason", "message", "created"])});
    status["latestWorkers"] = json!({"type": "array", "items": worker});
    let columns = columns.map(|name| json!({"name": name, "type": "string", "jsonPath": format!(".status.{}", name.to_lowercase())}));
    let schema = json!({
        "description": "A tenant's use of its quota, and its latest workers. The provider writes it.",
        "type": "object",
        "properties": {"status": {"type": "object", "properties": status}},
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "tenantusages.hodei.io"},
        "spec": {
            "group": "hodei.io",
            "scope": "Namespaced",
            "names": {"kind": "TenantUsage", "plural": "tenantusages"},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "additionalPrinterColumns": columns, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

/// The definition of each kind.
pub fn definitions() -> [Value; 5] {
    [
        definition(Kind::Provider, spec::<KubernetesConfig>(), &[]),
        definition(Kind::Tenant, spec::<Tenant>(), &["Path", "Namespace"]),
        definition(Kind::Plugin, spec::<Plugin>(), &["Tenant", "Revision", "Rollout"]),
        definition(Kind::WorkerPool, spec::<WorkerPool>(), &[&["Tenant"][..], &POOL_COUNTS].concat()),
        usage_definition(),
    ]
}
