//! No text makes a path or a grant panic, and what parses prints as a text that parses to the same.
#![no_main]

use std::{fmt::Debug, str::FromStr};

use hodei_k8s_core::draft::{Path, WriteGrant};

fn prints_and_parses_back<T: FromStr<Err: Debug> + ToString + PartialEq + Debug>(text: &str) {
    if let Ok(parsed) = text.parse::<T>() {
        assert_eq!(parsed.to_string().parse::<T>().unwrap(), parsed);
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    prints_and_parses_back::<Path>(text);
    prints_and_parses_back::<WriteGrant>(text);
});
