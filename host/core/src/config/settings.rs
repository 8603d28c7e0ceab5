//! Holds a plugin's settings against the JSON Schema in its manifest.
//!
//! The plugin has the last word on them. This only does what a guest can't do well: it reads a bare `1`
//! or `true` as text where text is meant, and says where a name is wrong and which was probably meant.

use serde_json::Value;

use crate::{
    object::{fields, items},
    text::{one_line, quoted, suggest},
};

/// Conforms `settings` to `schema`, and lists each field that doesn't fit.
pub fn conform(settings: &mut Value, schema: &Value) -> Vec<String> {
    let mut problems = Vec::new();
    walk(settings, schema, "settings", &mut problems);
    problems
}

/// The schema of an optional field, which is "this or null", without the null.
pub fn unless_null(schema: &Value) -> &Value {
    let mut choices = items(&schema["anyOf"]).filter(|choice| choice["type"] != "null");
    choices.next().filter(|_| choices.next().is_none()).unwrap_or(schema)
}

fn walk(value: &mut Value, schema: &Value, at: &str, problems: &mut Vec<String>) {
    let schema = unless_null(schema);
    let kinds: Vec<_> = items(&schema["type"]).chain([&schema["type"]]).filter_map(Value::as_str).collect();
    let takes = |kind: &str| kinds.is_empty() || kinds.contains(&kind);
    // With no type to go by, the file's reader left `yes` and `0.50` as text.
    if let Some(text) = value.as_str().filter(|_| !takes("string")) {
        let number = || serde_json::from_str(text).ok().filter(Value::is_number);
        crate::yaml::flag(text).map(Value::from).or_else(number).into_iter().for_each(|meant| *value = meant);
    }
    let fits = match value {
        Value::Null => return,
        Value::Bool(_) => takes("boolean"),
        Value::Number(_) => takes("number") || takes("integer"),
        Value::String(_) => takes("string"),
        Value::Array(_) => takes("array"),
        // A plugin with no settings has the schema of null.
        Value::Object(entries) => takes("object") || entries.is_empty(),
    };
    match value {
        Value::Bool(_) | Value::Number(_) if !fits && takes("string") => *value = value.to_string().into(),
        _ if !fits => problems.push(format!("{at}: expected {}", plainly(kinds.first().unwrap_or(&"")))),
        Value::Number(number)
            if schema["minimum"].as_f64().is_some_and(|least| number.as_f64() < Some(least)) =>
        {
            problems.push(format!("{at}: expected a number from {}", schema["minimum"]));
        }
        Value::String(text) => {
            let known = items(&schema["enum"]).filter_map(Value::as_str);
            if schema["enum"].is_array() && !known.clone().any(|known| known == text) {
                problems.push(format!("{at}: unknown value {}; {}", quoted(text), suggest(text, known)));
            }
        }
        Value::Array(list) => {
            for (index, item) in list.iter_mut().enumerate() {
                walk(item, &schema["items"], &format!("{at}[{index}]"), problems);
            }
        }
        Value::Object(entries) => {
            let others = &schema["additionalProperties"];
            for (name, entry) in entries {
                let here = format!("{at}.{}", one_line(name, 100));
                match schema["properties"].get(name) {
                    None if *others == false => {
                        let known = fields(&schema["properties"]).map(|(name, _)| name.as_str());
                        problems.push(format!(
                            "{at}: unknown field {}; {}",
                            quoted(name),
                            suggest(name, known)
                        ));
                    }
                    own => walk(entry, own.unwrap_or(others), &here, problems),
                }
            }
        }
        _ => {}
    }
}

fn plainly(kind: &str) -> &'static str {
    match kind {
        "array" => "a list such as [a, b]",
        "boolean" => "true or false",
        "integer" => "a whole number",
        "number" => "a number",
        "object" => "a map of fields",
        "string" => "text",
        _ => "nothing",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::conform;

    #[test]
    fn scalars_become_text_where_text_is_meant_and_every_misfit_is_named() {
        let size = json!({"type": "object", "additionalProperties": false, "properties": {"cpu": {"type": ["string", "null"]}}});
        let schema = json!({"properties": {
            "sizes": {"type": "array", "items": {"anyOf": [size, {"type": "null"}]}},
            "labels": {"additionalProperties": {"type": "string"}},
            "mode": {"type": "string", "enum": ["pack"]},
            "count": {"type": "integer", "minimum": 1},
        }});
        assert_eq!(conform(&mut json!({"count": 0}), &schema), ["settings.count: expected a number from 1"]);
        let mut settings = json!({"sizes": [{"cpu": 0.5}], "labels": {"spot": true}, "count": 2, "other": 1});
        assert_eq!(conform(&mut settings, &schema), [""; 0]);
        assert_eq!(
            settings,
            json!({"sizes": [{"cpu": "0.5"}], "labels": {"spot": "true"}, "count": 2, "other": 1})
        );
        assert_eq!(
            conform(&mut json!({"count": "two", "mode": "pak", "sizes": [{"cpus": 1}]}), &schema),
            [
                "settings.count: expected a whole number",
                "settings.mode: unknown value `pak`; did you mean `pack`?",
                "settings.sizes[0]: unknown field `cpus`; did you mean `cpu`?",
            ]
        );
    }
}
