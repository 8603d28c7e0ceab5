//! Runs Kubernetes' admission policies in CEL, and rules for placement and outcomes in the same language.
//!
//! `load` turns the settings into a [`program::Program`] once. Each call only decodes that, and `run` evaluates it.

mod library;
mod load;
mod pod_schema;
mod program;
mod run;
mod settings;

use hodei_plugin_sdk::{Context, Placement, Plugin, Pod, Refinement, Result, Setup, Status, export};

use run::Call;
use settings::Settings;

impl Plugin for Settings {
    fn setup(&self) -> Result<Setup> {
        load::load(self)
    }

    fn customize(&self, context: &Context, pod: &Pod) -> Result {
        Call::new(&self.program, context, pod)?.mutate()
    }

    fn place(&self, context: &Context, pod: &Pod) -> Result<Placement> {
        Call::new(&self.program, context, pod)?.place()
    }

    fn validate(&self, context: &Context, pod: &Pod) -> Result {
        Call::new(&self.program, context, pod)?.validate()
    }

    fn map_state(&self, context: &Context, pod: &Pod, proposed: &Status) -> Result<Option<Refinement>> {
        Call::new(&self.program, context, pod)?.name_outcome(proposed)
    }
}

export!(Settings: customize, place, validate, map_state);
