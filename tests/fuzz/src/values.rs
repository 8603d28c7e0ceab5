//! No text makes a small value's parser panic, and what parses prints as a text that means the same.
#![no_main]

use hodei_k8s_core::{
    config::{PluginSource, Selector},
    value::{OciRef, Quantity, Schedule, SigningKey, duration},
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(parsed) = text.parse::<Quantity>() {
        assert_eq!(parsed.to_string().parse::<Quantity>().unwrap().milli(), parsed.milli());
    }
    if let Ok(parsed) = duration::parse(text) {
        assert_eq!(duration::parse(&duration::print(parsed)), Ok(parsed));
    }
    if let Ok(parsed) = text.parse::<OciRef>() {
        assert_eq!(parsed.to_string().parse::<OciRef>().unwrap().repository(), parsed.repository());
    }
    let _ = (text.parse::<Selector>(), text.parse::<Schedule>());
    let _ = (text.parse::<PluginSource>(), text.parse::<SigningKey>());
});
