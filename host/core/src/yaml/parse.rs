//! From a file's text to its documents, within the limits.

use std::collections::HashMap;

use granit_parser::{Event, Marker, Parser, ScalarStyle};
use indexmap::IndexMap;
use serde::de::IgnoredAny;

use super::{
    Node, Position, ReadError,
    error::MAX_MISTAKES,
    tree::{Kind, NODE_SIZE},
};
use crate::text::{message, quoted};

const MAX_DEPTH: usize = 64;
const MAX_DOCUMENTS: usize = 50_000;
/// The size of a file with its aliases written out, counting [`NODE_SIZE`] for each value.
const MAX_EXPANDED: usize = 64 << 20;

fn position(marker: &Marker) -> Position {
    Position { line: marker.line(), column: marker.col() + 1 }
}

/// A list or map whose end hasn't come yet.
struct Open {
    position: Position,
    anchor: usize,
    children: Vec<Node>,
}

/// Adds to `documents` until a mistake leaves the rest unreadable. Lesser ones are added to `slips`.
pub(super) fn parse(
    text: &str,
    documents: &mut Vec<Node>,
    slips: &mut Vec<ReadError>,
) -> Result<(), ReadError> {
    let mut parser = Parser::new_from_str(text);
    let (mut open, mut anchors) = (Vec::<Open>::new(), HashMap::<usize, Node>::new());
    let mut expanded = 0;
    let is_json = serde_json::from_str::<IgnoredAny>(text).is_ok();
    while let Some(next) = parser.next_event() {
        let (event, span) = next.map_err(|error| {
            let here = position(error.marker());
            let why = pasting_slip(text, here.line).map_or_else(|| message(&error.info()), str::to_owned);
            ReadError::new(Some(here), format!("not valid YAML: {why}"))
        })?;
        let here = position(&span.start);
        let refuse = |why: String| ReadError::new(Some(here), why);
        let too_deep = || refuse(format!("nested more than {MAX_DEPTH} deep"));
        let anchor = event.anchor_id().unwrap_or(0);
        let (node, anchor) = match &event {
            Event::Scalar { value, style, .. } => {
                let tag = event.tag();
                if tag.is_some_and(|tag| tag.core_suffix().is_none()) {
                    return Err(refuse("a leading `!` makes a YAML tag: put the value in quotes".into()));
                }
                let bare = matches!(style, ScalarStyle::Plain { .. })
                    && !tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                // The parser spells an absent value as `~`. In JSON, `null` can't have been meant as text.
                let is_absent = if is_json { value == "null" } else { value == "~" && span.is_empty() };
                let text = if bare && is_absent { String::new() } else { value.to_string() };
                expanded += NODE_SIZE + text.len();
                (
                    Node {
                        is_omitted: bare && is_absent && !is_json,
                        ..Node::new(here, Kind::Scalar { text, bare })
                    },
                    anchor,
                )
            }
            Event::Alias { anchor_id, .. } => {
                let node =
                    anchors.get(anchor_id).ok_or_else(|| refuse("an alias can't contain itself".into()))?;
                expanded += node.size;
                (node.clone(), 0)
            }
            Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                if open.len() == MAX_DEPTH {
                    return Err(too_deep());
                }
                expanded += NODE_SIZE;
                open.push(Open { position: here, anchor, children: Vec::new() });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open { position, anchor, children }) = open.pop() else { continue };
                let is_map = matches!(event, Event::MappingEnd { .. });
                (
                    Node::new(position, if is_map { map(&children, slips)? } else { Kind::List(children) }),
                    anchor,
                )
            }
            _ => continue,
        };
        if node.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        if expanded > MAX_EXPANDED {
            return Err(refuse(format!(
                "the file has too many values, over {} MiB with its aliases written out: split it, or use fewer aliases",
                MAX_EXPANDED >> 20
            )));
        }
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        match open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if node.is_null() => {}
            None => documents.extend(node.into_items()),
        }
        if documents.len() > MAX_DOCUMENTS {
            return Err(refuse(format!("the file has over {MAX_DOCUMENTS} documents: split it")));
        }
    }
    Ok(())
}

/// What copying from a web page left on this line or the one before, which the parser can't name.
fn pasting_slip(text: &str, line: usize) -> Option<&'static str> {
    text.lines().take(line).skip(line.saturating_sub(2)).find_map(|line| match line {
        _ if line.starts_with("```") => Some("remove the lines of backticks around it"),
        _ if line.contains('\u{a0}') => {
            Some("this line or the one before has a no-break space: type a plain one")
        }
        _ => None,
    })
}

/// Pairs up keys and values. A key written out wins over a merged one.
fn map(children: &[Node], slips: &mut Vec<ReadError>) -> Result<Kind, ReadError> {
    let mut fields = IndexMap::with_capacity(children.len() / 2);
    let mut written = HashMap::new();
    for [key, value] in children.as_chunks().0 {
        let Kind::Scalar { text: name, bare } = &*key.kind else {
            return Err(key.error("a key must be text: quote a value that begins with `{`"));
        };
        if *bare && name == "<<" {
            let sources =
                if let Kind::List(items) = &*value.kind { items } else { std::slice::from_ref(value) };
            for source in sources {
                let Kind::Map(merged) = &*source.kind else { return Err(key.error("`<<` merges only maps")) };
                for (name, field) in merged {
                    fields.entry(name.clone()).or_insert_with(|| field.clone());
                }
            }
        } else if let Some(first) = written.insert(name, key.position.line) {
            // What follows a slip such as `NAME=value` may be a secret.
            let name = quoted(name.split('=').next().unwrap_or_default());
            let slip = || key.error(format!("{name} is already set on line {first}: keep one"));
            slips.extend((slips.len() < MAX_MISTAKES).then(slip));
        } else {
            fields.insert(name.clone(), (key.position, value.clone()));
        }
    }
    Ok(Kind::Map(fields))
}
