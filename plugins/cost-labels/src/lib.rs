//! Derives the labels by which costs are shared out, and refuses a worker that lacks one.

use std::collections::{BTreeMap, BTreeSet};

use hodei_plugin_sdk::{Context, Error, Grants, Plugin, Pod, Result, cluster, export};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct CostLabels {
    /// Labels without which a worker is refused.
    require: Vec<String>,
    /// Values for labels that a worker lacks. `{tenant}`, `{top}` and `{label:KEY}` stand for its tenant,
    /// its top-level tenant and another label.
    derive: BTreeMap<String, String>,
    /// A ConfigMap that gives values for those labels first. Each key is a tenant, and each value has lines
    /// such as `team=ml`. The nearest tenant wins.
    config_map: Option<String>,
}

/// `template` with its placeholders filled in, unless a label that it names is missing.
fn expand(
    template: &str,
    tenants: &[String],
    label: impl Fn(&str) -> Result<Option<String>>,
) -> Result<Option<String>> {
    let unknown = || {
        Error::fail(format!("settings: derive: in `{template}`, use {{tenant}}, {{top}} or {{label:KEY}}"))
    };
    let mut parts = template.split('{');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once('}').ok_or_else(unknown)?;
        let value = match name {
            "tenant" => tenants.last().cloned(),
            "top" => tenants.first().cloned(),
            _ => label(name.strip_prefix("label:").ok_or_else(unknown)?)?,
        };
        let Some(value) = value else { return Ok(None) };
        text = text + &value + rest;
    }
    Ok(Some(text))
}

impl CostLabels {
    /// The labels that it may set.
    fn settable(&self) -> BTreeSet<&String> {
        self.derive.keys().chain(self.require.iter().filter(|_| self.config_map.is_some())).collect()
    }
}

impl Plugin for CostLabels {
    fn grants(&self) -> Result<Grants> {
        if self.require.is_empty() && self.derive.is_empty() {
            return Err(Error::fail("settings: give `require` or `derive`"));
        }
        for template in self.derive.values() {
            expand(template, &[String::new()], |_| Ok(Some(String::new())))?;
        }
        let grants = self.settable().into_iter().fold(Grants::new(), |grants, name| grants.label(name));
        Ok(self.config_map.iter().fold(grants, |grants, name| grants.cluster(format!("configMaps/{name}"))))
    }

    fn customize(&self, context: &Context, pod: &Pod) -> Result {
        let tenants = context.tenant_path();
        let table =
            self.config_map.as_deref().map(cluster::config_map).transpose()?.flatten().unwrap_or_default();
        let lines =
            || tenants.iter().rev().filter_map(|tenant| table.get(tenant)).flat_map(|text| text.lines());
        let mut values = Vec::new();
        for name in self.settable() {
            let listed = lines().filter_map(|line| line.split_once('=')).find(|(key, _)| key.trim() == name);
            let derived =
                self.derive.get(name).map(|template| expand(template, &tenants, |key| pod.label(key)));
            let value = listed.map(|(_, value)| value.trim().to_owned()).or(derived.transpose()?.flatten());
            values.extend(value.filter(|_| matches!(pod.label(name), Ok(None))).map(|value| (name, value)));
        }
        values.iter().try_for_each(|(name, value)| pod.set_label(name, value))?;

        let is_missing = |name: &&String| !matches!(pod.label(name), Ok(Some(value)) if !value.is_empty());
        match &self.require.iter().filter(is_missing).cloned().collect::<Vec<_>>()[..] {
            [] => Ok(()),
            missing => Err(Error::reject(format!("add these labels to the request: {}", missing.join(", ")))),
        }
    }
}

export!(CostLabels: customize);
