//! A policy that has been parsed and checked. The host keeps it for the revision, and hands it to each call.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use hodei_plugin_sdk::{Error, Result};
use serde::{Deserialize, Serialize};

/// An expression's tree, with its macros expanded and `Object{…}` as a map. Unlike the parser's, it can be stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Node {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Double(f64),
    Text(String),
    Bytes(Vec<u8>),
    Name(String),
    /// One of the policy's `variables`.
    Variable(usize),
    Select(Box<Node>, String),
    Has(Box<Node>, String),
    /// A function or an operator. The target of a method is its first argument.
    Call {
        function: String,
        is_method: bool,
        arguments: Vec<Node>,
    },
    /// Each item, and whether it is optional.
    List(Vec<(Node, bool)>),
    /// Each key and value, and whether the value is optional.
    Map(Vec<(Node, Node, bool)>),
    Loop(Box<Loop>),
}

/// What `all`, `map`, `cel.bind` and the other macros come to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    pub range: Node,
    pub item: String,
    pub second_item: Option<String>,
    pub accumulator: String,
    pub start: Node,
    pub condition: Node,
    pub step: Node,
    pub result: Node,
}

/// Something that has to be at hand for an expression. Variables come last, and each after those that it reads.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Input {
    /// The part of the pod at these steps.
    Object(Vec<String>),
    Request,
    Namespace,
    Params,
    Worker,
    Now,
    Variable(usize),
}

#[derive(Serialize, Deserialize)]
pub struct Expression {
    /// Where it is in the settings, for messages.
    pub place: String,
    pub node: Node,
    /// With those of the variables that it reads.
    pub inputs: BTreeSet<Input>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Program {
    /// Which of [`LIBRARIES`](crate::library::LIBRARIES) it calls. Setting up the others would be wasted on each call.
    pub libraries: BTreeSet<usize>,
    pub params: Option<Params>,
    pub ignores_errors: bool,
    pub conditions: Vec<Expression>,
    pub variables: Vec<Expression>,
    pub mutations: Vec<Mutation>,
    pub validations: Vec<Validation>,
    pub placement: Vec<PlacementRule>,
    pub states: Vec<StateRule>,
}

#[derive(Serialize, Deserialize)]
pub enum Params {
    Json(String),
    ConfigMap { name: String, is_optional: bool },
}

#[derive(Serialize, Deserialize)]
pub enum Mutation {
    Apply(Expression),
    JsonPatch(Expression),
}

#[derive(Serialize, Deserialize)]
pub struct Validation {
    pub test: Expression,
    pub message: String,
    pub computed_message: Option<Expression>,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct PlacementRule {
    pub when: Option<Expression>,
    pub require: Option<Expression>,
    pub prefer: Option<Expression>,
    pub weight: u8,
    pub tolerate: Vec<String>,
    pub priority_class: Option<String>,
    pub priority: Option<Expression>,
    /// The message, and the seconds to wait.
    pub defer: Option<(String, u32)>,
}

#[derive(Serialize, Deserialize)]
pub struct StateRule {
    pub when: Expression,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub computed_message: Option<Expression>,
    pub retryable: Option<bool>,
}

impl Program {
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let mutations = self.mutations.iter().map(|(Mutation::Apply(it) | Mutation::JsonPatch(it))| it);
        let validations = self.validations.iter().flat_map(Validation::expressions);
        let placement = self.placement.iter().flat_map(PlacementRule::expressions);
        let states = self.states.iter().flat_map(StateRule::expressions);
        self.conditions.iter().chain(mutations).chain(validations).chain(placement).chain(states)
    }

    pub fn encode(&self) -> Result<String> {
        Ok(BASE64_STANDARD.encode(postcard::to_allocvec(self).map_err(|why| Error::fail(why.to_string()))?))
    }

    pub fn decode(text: &str) -> Result<Self> {
        postcard::from_bytes(&BASE64_STANDARD.decode(text)?).map_err(|why| Error::fail(why.to_string()))
    }
}

impl Validation {
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        [&self.test].into_iter().chain(&self.computed_message)
    }
}

impl PlacementRule {
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        [&self.when, &self.require, &self.prefer, &self.priority].into_iter().flatten()
    }
}

impl StateRule {
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        [&self.when].into_iter().chain(&self.computed_message)
    }
}

impl Node {
    /// The function and the arguments, if it is a call.
    pub fn as_call(&self) -> Option<(&str, &[Self])> {
        let Self::Call { function, arguments, .. } = self else { return None };
        Some((function, arguments))
    }

    /// The operand and the field, if it is `a.b`, `a.?b`, `a['b']` or `a[?'b']`.
    pub fn as_field(&self) -> Option<(&Self, &str)> {
        match (self, self.as_call()) {
            (Self::Select(operand, field), _) => Some((operand, field)),
            (_, Some(("_?._" | "_[_]" | "_[?_]", [operand, Self::Text(field)]))) => Some((operand, field)),
            _ => None,
        }
    }

    /// The fields that lead to it, if it is a part of the variable `root`.
    pub fn steps_from(&self, root: &str) -> Option<Vec<&str>> {
        match self.as_field() {
            Some((operand, field)) => Some([operand.steps_from(root)?, vec![field]].concat()),
            None => matches!(self, Self::Name(name) if name == root).then(Vec::new),
        }
    }

    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::Select(operand, _) | Self::Has(operand, _) => vec![operand],
            Self::Call { arguments, .. } => arguments.iter().collect(),
            Self::List(items) => items.iter().map(|(item, _)| item).collect(),
            Self::Map(entries) => entries.iter().flat_map(|(key, value, _)| [key, value]).collect(),
            Self::Loop(it) => vec![&it.range, &it.start, &it.condition, &it.step, &it.result],
            _ => Vec::new(),
        }
    }
}
