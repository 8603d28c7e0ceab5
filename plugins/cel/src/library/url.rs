//! URLs as Kubernetes reads them: absolute or a path, and with nothing normalized as a browser would.

use std::collections::{BTreeMap, HashMap};

use cel::{
    Env, add_member_overload, add_overload,
    common::types::{CelBool, CelMap, CelString},
};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{Declared, Outcome, error, opaque_type, text_list};

#[rustfmt::skip]
const NOT_IN_A_PATH: &AsciiSet = &CONTROLS
    .add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');

#[derive(Debug, Clone, PartialEq)]
struct Url {
    scheme: String,
    /// With its port.
    host: String,
    path: String,
    query: String,
}

opaque_type!(Url, "kubernetes.URL");

pub fn declare(env: &mut Env) -> Declared {
    add_overload!(env, fn url: (CelString) -> Result<Url>)?;
    add_overload!(env, fn is_url: (CelString) -> CelBool, name = "isURL")?;
    add_member_overload!(env, fn get_scheme: (Url) -> CelString)?;
    add_member_overload!(env, fn get_host: (Url) -> CelString)?;
    add_member_overload!(env, fn get_hostname: (Url) -> CelString)?;
    add_member_overload!(env, fn get_port: (Url) -> CelString)?;
    add_member_overload!(env, fn get_escaped_path: (Url) -> CelString)?;
    add_member_overload!(env, fn get_query: (Url) -> CelMap)
}

fn parse(text: &str) -> Option<Url> {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let (scheme, rest) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", text));
    let rest = rest.split('#').next()?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None if rest.starts_with('/') => ("", rest),
        None if scheme.is_empty() => return None,
        // Such as `mailto:`.
        None => ("", ""),
    };
    let host = authority.rsplit('@').next()?;
    let is_escaped =
        |after: &str| after.get(..2).is_some_and(|hex| hex.bytes().all(|b| b.is_ascii_hexdigit()));
    let is_valid = !text.contains(|c: char| c.is_ascii_control())
        && !authority.contains([' ', '\\', '^', '`', '{', '|', '}'])
        && rest.split('%').skip(1).all(is_escaped)
        && (!host.starts_with('[') || host.contains(']'))
        && split_port(host).1.bytes().all(|byte| byte.is_ascii_digit());
    is_valid.then(|| Url {
        scheme: scheme.to_ascii_lowercase(),
        host: host.into(),
        path: path.into(),
        query: query.into(),
    })
}

fn split_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((host, ""))
}

pub fn is_valid(text: &str) -> bool {
    parse(text).is_some()
}

fn url(text: &CelString) -> Outcome<Url> {
    parse(text).ok_or_else(|| error("url", "the text is neither an absolute URL nor an absolute path"))
}

fn is_url(text: &CelString) -> CelBool {
    is_valid(text).into()
}

fn get_scheme(url: &Url) -> CelString<'static> {
    url.scheme.clone().into()
}

fn get_host(url: &Url) -> CelString<'static> {
    url.host.clone().into()
}

fn get_hostname(url: &Url) -> CelString<'static> {
    split_port(&url.host).0.trim_matches(['[', ']']).to_owned().into()
}

fn get_port(url: &Url) -> CelString<'static> {
    split_port(&url.host).1.to_owned().into()
}

fn get_escaped_path(url: &Url) -> CelString<'static> {
    utf8_percent_encode(&url.path, NOT_IN_A_PATH).to_string().into()
}

fn get_query(url: &Url) -> CelMap<'static> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for (name, value) in form_urlencoded::parse(url.query.as_bytes()) {
        values.entry(name.into_owned()).or_default().push(value);
    }
    let entries = values.into_iter().map(|(name, values)| (name.into(), Box::new(text_list(values)) as _));
    entries.collect::<HashMap<_, _>>().into()
}
