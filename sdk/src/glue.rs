//! Adapts a [`Plugin`] to the WIT exports. Only [`export!`](crate::export) uses this.

use std::marker::PhantomData;

use crate::{
    Context, Error, Plugin, Pod, Result,
    bindings::{
        self,
        hodei::provider::{call, log, pod},
    },
};

pub use log::{Level, write as log};

pub trait Export {
    type Plugin: Plugin;
    /// The package's name, version and description.
    const ABOUT: [&'static str; 3];
}

pub struct Adapter<E>(PhantomData<E>);

/// Every call starts here, in a new instance.
fn start<E: Export>(settings: &str) -> Result<E::Plugin> {
    std::panic::set_hook(Box::new(|panic| log::panicked(&panic.to_string())));
    // A plugin without settings may be a unit struct, or a struct whose fields all have defaults.
    let unit =
        |error| if settings == "{}" { serde_json::from_str("null").map_err(|_| error) } else { Err(error) };
    serde_json::from_str(settings).or_else(unit).map_err(|error| {
        // The position would be one in JSON that the user never saw.
        let message = error.to_string();
        Error::fail(format!(
            "settings: {}",
            message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what)
        ))
    })
}

impl<E: Export> bindings::setup::Guest for Adapter<E> {
    fn describe() -> String {
        let [name, version, description] =
            E::ABOUT.map(|text| serde_json::to_string(text).unwrap_or_default());
        let mut options = schemars::generate::SchemaSettings::draft2020_12();
        options.inline_subschemas = true;
        let schema = options.into_generator().root_schema_for::<E::Plugin>();
        let schema = serde_json::to_string(schema.as_value()).unwrap_or_default();
        format!(r#"{{"name":{name},"version":{version},"description":{description},"settings":{schema}}}"#)
    }

    fn configure(settings: String) -> std::result::Result<String, String> {
        let setup = || Ok(serde_json::to_string(&start::<E>(&settings)?.setup()?)?);
        setup().map_err(Error::into_message)
    }
}

impl<E: Export> bindings::customize::Guest for Adapter<E> {
    fn customize(context: &call::Context, pod: &pod::Draft) -> std::result::Result<(), call::Refusal> {
        let customize = || start::<E>(&context.settings())?.customize(&Context(context), &Pod(pod));
        customize().map_err(|error| error.0)
    }
}

impl<E: Export> bindings::place::Guest for Adapter<E> {
    fn place(context: &call::Context, pod: &pod::Draft) -> std::result::Result<String, call::Refusal> {
        let place = || {
            Ok(serde_json::to_string(&start::<E>(&context.settings())?.place(&Context(context), &Pod(pod))?)?)
        };
        place().map_err(|error: Error| error.0)
    }
}

impl<E: Export> bindings::validate::Guest for Adapter<E> {
    fn validate(context: &call::Context, pod: &pod::Draft) -> std::result::Result<(), call::Refusal> {
        let validate = || start::<E>(&context.settings())?.validate(&Context(context), &Pod(pod));
        validate().map_err(|error| error.0)
    }
}

impl<E: Export> bindings::map_state::Guest for Adapter<E> {
    fn map_state(
        context: &call::Context,
        pod: &pod::Draft,
        proposed: String,
    ) -> std::result::Result<Option<String>, String> {
        let map_state = || {
            let plugin = start::<E>(&context.settings())?;
            let refinement =
                plugin.map_state(&Context(context), &Pod(pod), &serde_json::from_str(&proposed)?)?;
            Ok(refinement.as_ref().map(serde_json::to_string).transpose()?)
        };
        map_state().map_err(Error::into_message)
    }
}
