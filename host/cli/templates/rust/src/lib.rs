use hodei_plugin_sdk::{Context, Error, Grants, Plugin, Pod, Result, export};

/// The plugin's type is its settings.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// The team that workers belong to.
    team: String,
}

impl Plugin for Settings {
    fn grants(&self) -> Result<Grants> {
        Ok(Grants::new().label("team").worker("env[TEAM]"))
    }

    fn customize(&self, _: &Context, pod: &Pod) -> Result {
        if pod.label("team")?.is_some_and(|team| team != self.team) {
            return Err(Error::reject(format!("the label team must be {}", self.team)));
        }
        pod.set_label("team", &self.team)?;
        pod.worker().fill_env("TEAM", &self.team)
    }
}

export!(Settings: customize);
