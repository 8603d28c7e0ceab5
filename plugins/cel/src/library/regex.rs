//! `matches`, `find` and `findAll`. As in Kubernetes, `\d`, `\s` and `\w` are ASCII.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use cel::{
    Env, add_member_overload, add_overload,
    common::types::{CelBool, CelInt, CelList, CelString},
};
use regex_lite::Regex;

use super::{Declared, Outcome, error, text_list};

pub fn declare(env: &mut Env) -> Declared {
    add_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>, id = "matches")?;
    add_member_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>)?;
    add_member_overload!(env, fn find: (CelString, CelString) -> Result<CelString>)?;
    add_member_overload!(env, fn find_all: (CelString, CelString) -> Result<CelList>)?;
    add_member_overload!(env, fn find_some: (CelString, CelString, CelInt) -> Result<CelList>, name = "findAll")
}

/// Escapes what is plain text in Go's syntax, but an operator or a mistake in Rust's.
fn from_go_syntax(pattern: &str) -> String {
    let (mut out, mut rest, mut in_class) = (String::new(), pattern, false);
    let is_count = |after: &str| {
        let count = after.split_once('}').map_or("", |(count, _)| count);
        count.starts_with(|c: char| c.is_ascii_digit())
            && count.chars().all(|c| c.is_ascii_digit() || c == ',')
    };
    // Whether what came before in a class can begin a range.
    let (mut may_begin_range, mut ends_range) = (false, false);
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        let until = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let (length, is_literal) = match first {
            '\\' if after.starts_with('Q') => {
                let (quoted, after) = after[1..].split_once(r"\E").unwrap_or((&after[1..], ""));
                out += &regex_lite::escape(quoted);
                rest = after;
                continue;
            }
            '\\' if after.starts_with(['<', '>']) => {
                rest = after;
                continue;
            }
            '\\' if after.starts_with("x{") => (until("}"), false),
            '\\' => (1 + after.chars().next().map_or(0, char::len_utf8), false),
            '[' if in_class && after.starts_with(':') => (until(":]"), false),
            '[' if !in_class => {
                (in_class, may_begin_range, ends_range) = (true, false, false);
                let opening = &rest[..["[^]", "[]", "[^", "["]
                    .iter()
                    .find(|it| rest.starts_with(**it))
                    .map_or(1, |it| it.len())];
                out += &opening.replace(']', r"\]");
                rest = &rest[opening.len()..];
                continue;
            }
            '-' if in_class && may_begin_range && !after.starts_with(']') => {
                (may_begin_range, ends_range, rest) = (false, true, after);
                out.push('-');
                continue;
            }
            '[' | '&' | '~' | '-' => (1, in_class),
            '{' => (1, !is_count(after)),
            _ => (first.len_utf8(), false),
        };
        let piece = &rest[..length];
        let is_class = piece.starts_with("[:") || [r"\d", r"\D", r"\s", r"\S", r"\w", r"\W"].contains(&piece);
        (may_begin_range, ends_range) = (!is_class && !ends_range, false);
        in_class &= first != ']';
        out += if is_literal { r"\" } else { "" };
        out += piece;
        rest = &rest[length..];
    }
    out
}

/// A rule over every container would otherwise compile its pattern for each.
pub fn compile(pattern: &str) -> Result<Rc<Regex>, String> {
    thread_local!(static COMPILED: RefCell<BTreeMap<String, Rc<Regex>>> = const { RefCell::new(BTreeMap::new()) });
    COMPILED.with_borrow_mut(|compiled| {
        if !compiled.contains_key(pattern) {
            let ignores_case = pattern
                .split("(?")
                .skip(1)
                .any(|rest| rest.chars().take_while(|c| "imsU".contains(*c)).any(|c| c == 'i'));
            if ignores_case
                && pattern.chars().any(|c| !c.is_ascii() && (c.is_lowercase() || c.is_uppercase()))
            {
                return Err(
                    "(?i) works only with ASCII letters: list both cases of the others, as in [éÉ]".into()
                );
            }
            compiled.insert(
                pattern.to_owned(),
                Regex::new(&from_go_syntax(pattern)).map_err(|why| why.to_string())?.into(),
            );
        }
        Ok(compiled[pattern].clone())
    })
}

fn matches(text: &CelString, pattern: &CelString) -> Outcome<CelBool> {
    Ok(compile(pattern).map_err(|why| error("matches", why))?.is_match(text).into())
}

fn find(text: &CelString, pattern: &CelString) -> Outcome<CelString<'static>> {
    let found = compile(pattern).map_err(|why| error("find", why))?.find(text);
    Ok(found.map_or("", |found| found.as_str()).to_owned().into())
}

fn find_all(text: &CelString, pattern: &CelString) -> Outcome<CelList<'static>> {
    find_some(text, pattern, &CelInt::from(-1))
}

fn find_some(text: &CelString, pattern: &CelString, most: &CelInt) -> Outcome<CelList<'static>> {
    let regex = compile(pattern).map_err(|why| error("findAll", why))?;
    let most = usize::try_from(*most.inner()).unwrap_or(usize::MAX);
    Ok(text_list(regex.find_iter(text).take(most).map(|found| found.as_str())))
}
