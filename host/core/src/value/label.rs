//! Kubernetes' rules for names, label keys and label values.

use super::Digest;

const MAX_LABEL: usize = 63;

/// What [`is_key`] asks for, to end a message with.
pub const KEY_RULE: &str =
    "use up to 63 letters, digits and inner `-_.`, after an optional prefix such as `example.com/`";

fn is_word(text: &str, inner: impl Fn(u8) -> bool) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= MAX_LABEL && text.starts_with(edge) && text.ends_with(edge) && text.bytes().all(inner)
}

fn is_label_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)
}

/// Whether `text` is a DNS label, as namespaces and containers are named.
pub fn is_dns_label(text: &str) -> bool {
    is_word(text, |b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
}

/// Whether `text` is a DNS subdomain, as most objects are named.
pub fn is_object_name(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_part = |part: &str| {
        part.starts_with(edge) && part.ends_with(edge) && part.chars().all(|c| edge(c) || c == '-')
    };
    text.len() <= 253 && text.split('.').all(is_part)
}

/// Whether `key` can be a label or annotation key.
pub fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_object_name(prefix) && is_word(name, is_label_byte),
        None => is_word(key, is_label_byte),
    }
}

/// Whether `value` can be a label value as it is.
pub fn is_value(value: &str) -> bool {
    value.is_empty() || is_word(value, is_label_byte)
}

/// A valid label value that stands for `value`: its readable part, then a hash of the whole.
pub fn shorten(value: &str) -> String {
    let hash = Digest::of(value).short();
    let words = value.split(|c: char| !u8::try_from(c).is_ok_and(is_label_byte));
    let mut readable = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    readable.truncate(MAX_LABEL - hash.len() - 1);
    match readable.trim_matches(|c: char| !c.is_ascii_alphanumeric()) {
        "" => hash,
        readable => format!("{readable}-{hash}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_shortens_to_a_distinct_valid_value() {
        let long = "x".repeat(100);
        let texts = ["café/main", "cafè/main", "-", "日本語", "a,b=c", &long, &long[1..]];
        let values: std::collections::HashSet<String> = texts.map(shorten).into();
        assert_eq!(values.len(), texts.len());
        assert!(values.iter().all(|value| is_value(value)), "{values:?}");
        assert!(shorten("café/main").starts_with("caf-main-"));
    }

    #[test]
    fn keys_take_one_prefix() {
        assert!(is_key("example.com/Team_1"));
        assert!(!["", "a/b/c", "/a", "Example.com/a", "a b"].iter().any(|key| is_key(key)));
    }
}
