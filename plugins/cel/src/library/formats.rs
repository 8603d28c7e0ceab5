//! Named formats, such as `format.dns1123Label()`, and `jsonpatch.escapeKey`.

use base64::{Engine, prelude::BASE64_STANDARD};
use cel::{
    Env, add_member_overload, add_overload,
    common::{
        types::{CelOptional, CelString},
        value::{CowVal, Val},
    },
};

use super::{Declared, opaque_type, text_list, url};

/// Its place in [`FORMATS`].
#[derive(Debug, Clone, PartialEq)]
struct Format(usize);

opaque_type!(Format, "kubernetes.NamedFormat");

/// A name, and what tells a valid text.
type NamedFormat = (&'static str, fn(&str) -> bool);

const FORMATS: [NamedFormat; 13] = [
    ("dns1123Label", is_label),
    ("dns1123Subdomain", is_subdomain),
    ("dns1035Label", is_1035_label),
    ("qualifiedName", is_qualified_name),
    ("dns1123LabelPrefix", |text| is_label(&completed(text))),
    ("dns1123SubdomainPrefix", |text| is_subdomain(&completed(text))),
    ("dns1035LabelPrefix", |text| is_1035_label(&completed(text))),
    ("labelValue", |text| text.is_empty() || is_name(text)),
    ("uri", url::is_valid),
    ("uuid", is_uuid),
    ("byte", |text| BASE64_STANDARD.decode(text).is_ok()),
    ("date", |text| text.len() == 10 && text.parse::<chrono::NaiveDate>().is_ok()),
    ("datetime", |text| chrono::DateTime::parse_from_rfc3339(text).is_ok()),
];

pub fn declare(env: &mut Env) -> Declared {
    for (index, (name, _)) in FORMATS.iter().enumerate() {
        let name = format!("format.{name}");
        env.add_overload_with(&name, &name, vec![], move |_| Ok(CowVal::owned(Format(index))))?;
    }
    add_overload!(env, fn named: (CelString) -> CelOptional, name = "format.named")?;
    add_member_overload!(env, fn validate: (Format, CelString) -> CelOptional)?;
    add_overload!(env, fn escape_key: (CelString) -> CelString, name = "jsonpatch.escapeKey")
}

fn optional(value: Option<impl Val + 'static>) -> CelOptional<'static> {
    value.map_or_else(CelOptional::none, |value| CelOptional::of(Box::new(value)))
}

fn named(name: &CelString) -> CelOptional<'static> {
    optional(FORMATS.iter().position(|(known, _)| *known == name.inner()).map(Format))
}

fn validate(format: &Format, text: &CelString) -> CelOptional<'static> {
    let (name, is_valid) = FORMATS[format.0];
    optional((!is_valid(text)).then(|| text_list([format!("must be a valid {name}")])))
}

fn escape_key(key: &CelString) -> CelString<'static> {
    crate::pod_schema::pointer_step(key).into()
}

/// Whether it is of characters that `is_letter`, with others from `inner` between them.
fn is_word(text: &str, is_letter: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(is_letter)
        && text.ends_with(is_letter)
        && text.chars().all(|c| is_letter(c) || inner.contains(c))
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

fn is_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_word(text)
}

fn is_1035_label(text: &str) -> bool {
    is_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase())
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_word)
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_qualified_name(text: &str) -> bool {
    text.split_once('/').map_or(is_name(text), |(prefix, name)| is_subdomain(prefix) && is_name(name))
}

/// A prefix may end in a dash, since more will follow.
fn completed(prefix: &str) -> String {
    prefix
        .strip_suffix('-')
        .filter(|rest| !rest.is_empty())
        .map_or(prefix.to_owned(), |rest| format!("{rest}a"))
}

fn is_uuid(text: &str) -> bool {
    let group = |rest: &'_ [u8], length: usize| {
        let digits = rest.get(..length).filter(|digits| digits.iter().all(u8::is_ascii_hexdigit));
        digits.map(|_| length + usize::from(length != 12 && rest.get(length) == Some(&b'-')))
    };
    let end = [8, 4, 4, 4, 12]
        .into_iter()
        .try_fold(0, |at, length| Some(at + group(&text.as_bytes()[at..], length)?));
    end == Some(text.len())
}
