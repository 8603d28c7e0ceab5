//! Generated bindings. Each export is a world of its own, so that a plugin exports only its hooks.
#![allow(missing_docs, unsafe_code, clippy::all, clippy::undocumented_unsafe_blocks)]

wit_bindgen::generate!({ path: "wit", world: "host" });

pub mod setup {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package hodei:sdk; world setup { export hodei:provider/setup@0.1.0; }",
        world: "hodei:sdk/setup",
        pub_export_macro: true,
        default_bindings_module: "hodei_plugin_sdk::bindings::setup",
        generate_all,
    });
    pub use exports::hodei::provider::setup::Guest;
}

pub mod customize {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package hodei:sdk; world customize { export hodei:provider/customize@0.1.0; }",
        world: "hodei:sdk/customize",
        pub_export_macro: true,
        default_bindings_module: "hodei_plugin_sdk::bindings::customize",
        with: {
            "hodei:provider/pod@0.1.0": crate::bindings::hodei::provider::pod,
            "hodei:provider/call@0.1.0": crate::bindings::hodei::provider::call,
        },
        generate_all,
    });
    pub use exports::hodei::provider::customize::Guest;
}

pub mod place {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package hodei:sdk; world place { export hodei:provider/place@0.1.0; }",
        world: "hodei:sdk/place",
        pub_export_macro: true,
        default_bindings_module: "hodei_plugin_sdk::bindings::place",
        with: {
            "hodei:provider/pod@0.1.0": crate::bindings::hodei::provider::pod,
            "hodei:provider/call@0.1.0": crate::bindings::hodei::provider::call,
        },
        generate_all,
    });
    pub use exports::hodei::provider::place::Guest;
}

pub mod validate {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package hodei:sdk; world validate { export hodei:provider/validate@0.1.0; }",
        world: "hodei:sdk/validate",
        pub_export_macro: true,
        default_bindings_module: "hodei_plugin_sdk::bindings::validate",
        with: {
            "hodei:provider/pod@0.1.0": crate::bindings::hodei::provider::pod,
            "hodei:provider/call@0.1.0": crate::bindings::hodei::provider::call,
        },
        generate_all,
    });
    pub use exports::hodei::provider::validate::Guest;
}

pub mod map_state {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package hodei:sdk; world map-state { export hodei:provider/map-state@0.1.0; }",
        world: "hodei:sdk/map-state",
        pub_export_macro: true,
        default_bindings_module: "hodei_plugin_sdk::bindings::map_state",
        with: {
            "hodei:provider/pod@0.1.0": crate::bindings::hodei::provider::pod,
            "hodei:provider/call@0.1.0": crate::bindings::hodei::provider::call,
        },
        generate_all,
    });
    pub use exports::hodei::provider::map_state::Guest;
}
