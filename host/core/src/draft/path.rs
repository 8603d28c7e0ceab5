//! One syntax for edits, grants, provenance and messages: `spec.containers[worker].env[MODE].value`.

use std::{fmt, str::FromStr};

use super::{Step, identity, shape::Shape};
use crate::{
    text::{glob, nearest, quoted},
    value::{InvalidValue, serde_as_text},
};

/// The longest field name or key, in bytes.
pub(super) const MAX_STEP: usize = 512;
const MAX_STEPS: usize = 64;

/// A place in a pod. The empty path is the whole pod.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(pub(crate) Vec<Step>);

impl Path {
    /// The path with these steps: field names and keys alike.
    pub(crate) fn of<const N: usize>(steps: [&str; N]) -> Self {
        Self(steps.map(Step::new).into())
    }

    /// This path, continued by `steps`.
    pub(crate) fn join<const N: usize>(&self, steps: [&str; N]) -> Self {
        Self(self.0.iter().cloned().chain(steps.map(Step::new)).collect())
    }

    /// Stands for `item` of the unkeyed list here, in the record of origins.
    pub(crate) fn item(&self, item: &serde_json::Value) -> Self {
        self.join([&item.to_string()])
    }

    /// The index of the first step that names a field which the guard doesn't know.
    fn first_unknown(&self) -> Option<usize> {
        Shape::along(&self.0).position(|(shape, step)| matches!(shape.child(step), Shape::Unknown))
    }

    /// The first field that the guard doesn't know, and the one that it is probably a slip for.
    fn unknown_field(&self) -> Option<(&str, Option<&'static str>)> {
        let index = self.first_unknown()?;
        Some((&self.0[index], nearest(&self.0[index], Shape::at(&self.0[..index]).fields().iter().copied())))
    }

    /// Says why a wider grant doesn't reach this path, if that is because it has an unknown field.
    pub(crate) fn unknown_field_note(&self) -> String {
        self.unknown_field().map_or_else(String::new, |(field, meant)| {
            let hint = meant.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
            format!(
                " (the guard doesn't know {}, so only a grant that names it covers it{hint})",
                quoted(field)
            )
        })
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// `note_field` is told the index of each step that isn't in brackets.
fn split(text: &str, mut note_field: impl FnMut(usize)) -> Result<Vec<Step>, &'static str> {
    let mut steps = Vec::with_capacity(6);
    let mut rest = text;
    while !rest.is_empty() {
        let step;
        (step, rest) = match rest.strip_prefix('[') {
            Some(inner) => key(inner)?,
            None => {
                let field = if steps.is_empty() { Some(rest) } else { rest.strip_prefix('.') };
                let field = field
                    .ok_or("put a key that has other characters than letters and digits in [brackets]")?;
                let (name, rest) = field
                    .split_at(field.bytes().position(|byte| !is_word(byte.into())).unwrap_or(field.len()));
                note_field(steps.len());
                (Step::new(name), rest)
            }
        };
        if step.is_empty() {
            return Err("write it as in spec.containers[worker].image");
        }
        if step.len() > MAX_STEP || steps.len() == MAX_STEPS {
            return Err("a path has at most 64 steps of 512 bytes");
        }
        steps.push(step);
    }
    if Shape::along(&steps).any(|(shape, _)| matches!(shape, Shape::List(_) | Shape::Text)) {
        return Err(
            "it goes into a text, or a list that is only read and written whole: drop its last steps",
        );
    }
    Ok(steps)
}

/// Reads up to the closing bracket. A backslash takes the next character as it is.
fn key(text: &str) -> Result<(Step, &str), &'static str> {
    let (plain, rest) =
        text.split_at(text.bytes().position(|byte| byte == b']' || byte == b'\\').unwrap_or(0));
    let (mut key, mut chars) = (Step::new(plain), rest.chars());
    loop {
        match chars.next() {
            Some(']') => return Ok((key, chars.as_str())),
            Some('\\') => key.extend(chars.next()),
            Some(c) => key.push(c),
            None => return Err("close the bracket"),
        }
    }
}

fn invalid(text: &str, fix: &str) -> InvalidValue {
    InvalidValue(format!("{} isn't a valid path: {fix}", quoted(text)))
}

impl FromStr for Path {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        if text.as_bytes().contains(&b'*') && text.replace(r"\\", "").replace(r"\*", "").contains('*') {
            return Err(invalid(text, "`*` is for grants: name one key"));
        }
        split(text, drop).map(Self).map_err(|fix| invalid(text, fix))
    }
}

/// Writes `steps`, with `star` for each `*`.
fn print(steps: &[Step], star: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    for (index, (shape, step)) in Shape::along(steps).enumerate() {
        if shape.takes_keys() || !step.chars().all(is_word) {
            write!(f, "[{}]", step.replace('\\', r"\\").replace(']', r"\]").replace('*', star))?;
        } else {
            write!(f, "{}{step}", if index == 0 { "" } else { "." })?;
        }
    }
    Ok(())
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print(&self.0, r"\*", f)
    }
}

serde_as_text!(Path);

/// The part of a pod that a grant lets a plugin write. In a key, `*` stands for any characters.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WriteGrant(pub(crate) Path);

impl WriteGrant {
    /// A field in it that no known version of Kubernetes has.
    pub fn unknown_field(&self) -> Option<&str> {
        Some(self.0.unknown_field()?.0)
    }

    /// Whether this grant lets a plugin change `path`.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        let steps = &self.0.0;
        steps.len() <= path.0.len()
            && steps.iter().zip(&path.0).all(|(pattern, step)| glob(pattern, step))
            && path.first_unknown().is_none_or(|index| index < steps.len())
    }

    /// What both grants allow, if that can be written as one.
    pub(crate) fn intersect(&self, other: &Self) -> Option<Self> {
        let (short, long) = if self.0.0.len() <= other.0.0.len() { (self, other) } else { (other, self) };
        if short.0.0.iter().zip(&long.0.0).any(|(theirs, mine)| !glob(theirs, mine) && !glob(mine, theirs)) {
            return None;
        }
        let mut both = long.clone();
        for (mine, theirs) in both.0.0.iter_mut().zip(&short.0.0) {
            if !glob(theirs, mine) {
                mine.clone_from(theirs);
            }
        }
        // The shorter grant doesn't reach an unknown field that only the longer one names.
        short.covers(&both.0).then_some(both)
    }
}

impl FromStr for WriteGrant {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let mut fields = Vec::new();
        let steps = split(text, |index| fields.push(index)).map_err(|fix| invalid(text, fix))?;
        if Shape::along(&steps).any(|(shape, step)| step.contains('*') && !shape.takes_keys()) {
            return Err(invalid(
                text,
                "`*` stands only for the key of a list or map, as in spec.containers[*].image",
            ));
        }
        let path = Path(steps);
        let list = Shape::along(&path.0).enumerate().find(|(index, (shape, step))| {
            shape.takes_keys() && fields.contains(index) && shape.child(step).fields().contains(step)
        });
        let fix = match (&path.0.iter().map(Step::as_str).collect::<Vec<_>>()[..], path.unknown_field(), list)
        {
            (.., Some((_, (_, field)))) => {
                format!("name the item before `{field}`, as in spec.containers[*].image")
            }
            // A field that is far from every known one may be of a newer Kubernetes.
            (_, Some((field, Some(meant))), _) => {
                format!("a pod has no {}; did you mean `{meant}`?", quoted(field))
            }
            (["metadata"], ..) => return Ok(Self(path)),
            (["spec", ..] | ["metadata", "labels" | "annotations", ..], ..) => {
                match identity::is_touched(&path.0, None, None) {
                    true => "it is part of the worker's identity, which no plugin may change".into(),
                    false => return Ok(Self(path)),
                }
            }
            _ => "only metadata.labels, metadata.annotations and spec can be written".into(),
        };
        Err(invalid(text, &fix))
    }
}

impl fmt::Display for WriteGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print(&self.0.0, "*", f)
    }
}

serde_as_text!(WriteGrant);

crate::value::schemas! { WriteGrant => {"type": "string"}; }
