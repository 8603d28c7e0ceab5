//! Write hodei-k8s plugins in Rust: one trait and one macro.
//!
//! The plugin's type is its settings, and their JSON Schema goes into its manifest. `hodei-k8s plugin new`
//! sets a project up.
//!
//! ```
//! use hodei_plugin_sdk::{Context, Grants, Plugin, Pod, Result, export};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Team {
//!     /// The label's value.
//!     name: String,
//! }
//!
//! impl Plugin for Team {
//!     fn grants(&self) -> Result<Grants> {
//!         Ok(Grants::new().label("team"))
//!     }
//!
//!     fn customize(&self, _: &Context, pod: &Pod) -> Result {
//!         pod.set_label("team", &self.name)
//!     }
//! }
//!
//! export!(Team: customize);
//! # fn main() {}
//! ```

#[cfg(any(test, all(target_arch = "wasm32", feature = "allocator")))]
mod arena;
#[doc(hidden)]
pub mod bindings;
pub mod cluster;
mod container;
mod context;
mod error;
#[doc(hidden)]
pub mod glue;
mod grants;
mod log;
mod placement;
mod pod;
mod setup;
mod status;
mod typed;

pub use container::Container;
pub use context::{Context, Origin, Request};
pub use error::{Error, Result};
pub use grants::Grants;
#[cfg(feature = "k8s")]
pub use k8s_openapi;
pub use placement::{Placement, Rule};
pub use pod::{Pod, flatten, key, literal};
pub use serde_json::{Value, json};
pub use setup::{Hook, Setup};
pub use status::{Outcome, Refinement, State, Status, check_reason};

/// A plugin. It is read from its settings before each call, and nothing lasts from one call to the next.
///
/// Implement the hooks that you need, and name them in [`export!`].
pub trait Plugin: serde::de::DeserializeOwned + schemars::JsonSchema {
    /// Checks the settings, and says what the plugin needs with them. Called once, when it loads.
    fn grants(&self) -> Result<Grants> {
        Ok(Grants::new())
    }

    /// In place of [`grants`](Self::grants), for a plugin with work that each call shouldn't repeat.
    fn setup(&self) -> Result<Setup> {
        self.grants().map(Setup::new)
    }

    /// Edits the worker's pod.
    fn customize(&self, _context: &Context, _pod: &Pod) -> Result {
        Ok(())
    }

    /// Says where the worker should run. The pod is read-only.
    fn place(&self, _context: &Context, _pod: &Pod) -> Result<Placement> {
        Ok(Placement::new())
    }

    /// Refuses the pod, or lets it run, once every plugin has customized and placed it. The pod is read-only.
    fn validate(&self, _context: &Context, _pod: &Pod) -> Result {
        Ok(())
    }

    /// Refines the status that the host proposes. The pod, status included, is read-only.
    fn map_state(&self, _context: &Context, _pod: &Pod, _proposed: &Status) -> Result<Option<Refinement>> {
        Ok(None)
    }
}

/// Exports a [`Plugin`] with the named hooks: `export!(MyPlugin: customize, place, validate, map_state)`.
#[macro_export]
macro_rules! export {
    ($plugin:ty: $($hook:ident),+ $(,)?) => {
        const _: () = {
            struct Exported;

            impl $crate::glue::Export for Exported {
                type Plugin = $plugin;
                const ABOUT: [&'static str; 3] =
                    [env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"), env!("CARGO_PKG_DESCRIPTION")];
            }

            // Other targets only check the plugin and run its unit tests.
            const _: fn() -> String = <$crate::glue::Adapter<Exported> as $crate::bindings::setup::Guest>::describe;
            #[cfg(target_arch = "wasm32")]
            const _: () = {
                type Adapter = $crate::glue::Adapter<Exported>;
                $crate::bindings::setup::export!(Adapter);
                $(const _: () = { $crate::bindings::$hook::export!(Adapter); };)+
            };
        };
    };
}
