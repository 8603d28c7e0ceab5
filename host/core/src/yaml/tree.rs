//! A parsed document, with aliases and merge keys resolved and positions kept.

use std::{collections::HashMap, rc::Rc};

use granit_parser::{Event, Marker, Parser, ScalarStyle};
use indexmap::IndexMap;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Position, ReadError};
use crate::text::{message, quoted};

const MAX_DEPTH: usize = 64;
/// The size of a file with its aliases written out, counting [`NODE_SIZE`] for each value.
const MAX_EXPANDED: usize = 64 << 20;
const NODE_SIZE: usize = 32;

/// A value in a file.
#[derive(Debug, Clone)]
pub struct Node {
    pub(super) position: Position,
    pub(super) kind: Rc<Kind>,
    size: usize,
    depth: usize,
}

#[derive(Debug)]
pub(super) enum Kind {
    /// `bare` is false if quotes or a tag say that this is text.
    Scalar {
        text: String,
        bare: bool,
    },
    List(Vec<Node>),
    /// Each value comes with its key's position.
    Map(IndexMap<String, (Position, Node)>),
}

impl Node {
    /// This value as a `T`.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, ReadError> {
        T::deserialize(self).map_err(|error| error.near(self.position))
    }

    /// The field `name` as a `T`. An absent field reads as an empty one.
    pub fn read_field<T: DeserializeOwned>(&self, name: &str) -> Result<T, ReadError> {
        let empty = || Self::new(self.position, Kind::Scalar { text: String::new(), bare: true });
        self.get(name).cloned().unwrap_or_else(empty).read().map_err(|error| error.under(name))
    }

    /// The field `name`, if this is a map that has it.
    pub fn get(&self, name: &str) -> Option<&Self> {
        match &*self.kind {
            Kind::Map(fields) => fields.get(name).map(|(_, value)| value),
            _ => None,
        }
    }

    /// Each key of a map, with where it is.
    pub fn keys(&self) -> Vec<(&str, Position)> {
        match &*self.kind {
            Kind::Map(fields) => {
                fields.iter().map(|(key, (position, _))| (key.as_str(), *position)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The text of a scalar.
    pub fn text(&self) -> Option<&str> {
        match &*self.kind {
            Kind::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// Where this value begins.
    pub fn position(&self) -> Position {
        self.position
    }

    /// An error that points at this value.
    pub fn error(&self, message: impl Into<String>) -> ReadError {
        ReadError::new(Some(self.position), message)
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(&*self.kind, Kind::Scalar { text, bare: true } if ["", "~", "null", "Null", "NULL"].contains(&&**text))
    }

    pub(super) fn into_items(self) -> Vec<Self> {
        let is_list = self.get("kind").and_then(Self::text).is_some_and(|kind| kind.ends_with("List"));
        match self.get("items").map(|items| &*items.kind) {
            Some(Kind::List(items)) if is_list => items.clone(),
            _ => vec![self],
        }
    }

    fn new(position: Position, kind: Kind) -> Self {
        let add = |(size, depth): (usize, usize), (key, child): (usize, &Self)| {
            (size.saturating_add(child.size + key), depth.max(child.depth + 1))
        };
        let (size, depth) = match &kind {
            Kind::Scalar { text, .. } => (text.len(), 0),
            Kind::List(items) => items.iter().map(|item| (0, item)).fold((0, 0), add),
            Kind::Map(fields) => fields.iter().map(|(key, (_, value))| (key.len(), value)).fold((0, 0), add),
        };
        Self { position, kind: Rc::new(kind), size: size.saturating_add(NODE_SIZE), depth }
    }
}

fn position(marker: &Marker) -> Position {
    Position { line: marker.line(), column: marker.col() + 1 }
}

/// A list or map whose end hasn't come yet.
struct Open {
    position: Position,
    anchor: usize,
    children: Vec<Node>,
}

pub(super) fn parse(text: &str) -> Result<Vec<Node>, ReadError> {
    let mut parser = Parser::new_from_str(text);
    let (mut documents, mut open, mut anchors) =
        (Vec::new(), Vec::<Open>::new(), HashMap::<usize, Node>::new());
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
                (Node::new(here, Kind::Scalar { text, bare }), anchor)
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
                (Node::new(position, if is_map { map(&children)? } else { Kind::List(children) }), anchor)
            }
            _ => continue,
        };
        if node.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        if expanded > MAX_EXPANDED {
            return Err(refuse(format!(
                "the file expands to over {} MiB: use fewer aliases",
                MAX_EXPANDED >> 20
            )));
        }
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        open.last_mut().map_or(&mut documents, |parent| &mut parent.children).push(node);
    }
    Ok(documents)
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
fn map(children: &[Node]) -> Result<Kind, ReadError> {
    let mut fields = IndexMap::new();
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
            return Err(key.error(format!("{} is already set on line {first}: keep one", quoted(name))));
        } else {
            fields.insert(name.clone(), (key.position, value.clone()));
        }
    }
    Ok(Kind::Map(fields))
}
