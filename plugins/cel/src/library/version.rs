//! Semantic versions.

use cel::{
    Env, add_member_overload, add_overload,
    common::types::{CelBool, CelInt, CelString},
};

use super::{Declared, Outcome, declare_comparisons, error, opaque_type};

/// Without its build metadata, which no comparison looks at.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Version(semver::Version);

opaque_type!(Version, "kubernetes.Semver");

pub fn declare(env: &mut Env) -> Declared {
    declare_comparisons!(env, Version);
    add_overload!(env, fn strict: (CelString) -> Result<Version>, name = "semver")?;
    add_overload!(env, fn parse: (CelString, CelBool) -> Result<Version>, name = "semver")?;
    add_overload!(env, fn is_semver: (CelString) -> CelBool)?;
    add_overload!(env, fn parses: (CelString, CelBool) -> CelBool, name = "isSemver")?;
    add_member_overload!(env, fn major: (Version) -> CelInt)?;
    add_member_overload!(env, fn minor: (Version) -> CelInt)?;
    add_member_overload!(env, fn patch: (Version) -> CelInt)
}

/// Drops a leading `v` and leading zeros, and fills in missing parts: `v1.02` is `1.2.0`.
fn normalized(text: &str) -> String {
    let trimmed = |part: &str| match part.trim_start_matches('0') {
        rest if part.len() > 1 && !rest.starts_with(|c: char| c.is_ascii_digit()) => format!("0{rest}"),
        _ if part.len() < 2 => part.to_owned(),
        rest => rest.to_owned(),
    };
    let mut parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(trimmed).collect();
    if !text.contains(['-', '+']) {
        parts.resize(3, "0".into());
    }
    parts.join(".")
}

fn parse(text: &CelString, normalize: &CelBool) -> Outcome<Version> {
    let text = if *normalize.inner() { normalized(text) } else { text.inner().to_owned() };
    let version = text.parse().map_err(|_| error("semver", "the text isn't a version, such as 1.2.3"))?;
    Ok(Version(semver::Version { build: semver::BuildMetadata::EMPTY, ..version }))
}

fn strict(text: &CelString) -> Outcome<Version> {
    parse(text, &false.into())
}

fn parses(text: &CelString, normalize: &CelBool) -> CelBool {
    parse(text, normalize).is_ok().into()
}

fn is_semver(text: &CelString) -> CelBool {
    strict(text).is_ok().into()
}

fn major(this: &Version) -> CelInt {
    (this.0.major as i64).into()
}

fn minor(this: &Version) -> CelInt {
    (this.0.minor as i64).into()
}

fn patch(this: &Version) -> CelInt {
    (this.0.patch as i64).into()
}
