//! No text makes a quantity panic, and what parses prints as a text with the same amount.
#![no_main]

use hodei_k8s_core::value::Quantity;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(parsed) = text.parse::<Quantity>() {
        assert_eq!(parsed.to_string().parse::<Quantity>().unwrap().milli(), parsed.milli());
    }
});
