//! The edge to the `cel` crate: its trees, its values and its errors.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use cel::{
    Context, Env, ExecutionError, IdedExpr,
    common::{
        ast::{self, Expr, LiteralValue},
        types::{CelBool, CelBytes, CelDouble, CelInt, CelList, CelMap, CelNull, CelString, CelUInt},
        value::Val,
    },
};
use hodei_plugin_sdk::{Result, Value};

use crate::program::{Expression, Node};

/// The longest message that Kubernetes takes from an expression.
const MAX_MESSAGE: usize = 5 << 10;

pub struct Evaluator {
    context: Context<'static, 'static>,
    /// The error of each variable that has one. It counts only where the variable is read.
    failed: BTreeMap<String, String>,
}

fn variable_name(index: usize) -> String {
    format!("@{index}")
}

impl Evaluator {
    pub fn new(env: Arc<Env>) -> Self {
        Self { context: Context::with_env(env), failed: BTreeMap::new() }
    }

    pub fn bind(&mut self, name: &str, value: Box<dyn Val>) {
        self.context.add_variable_as_val(name, value);
    }

    pub fn set(&mut self, name: &str, value: Value) {
        self.bind(name, from_json(value));
    }

    pub fn declare(&mut self, index: usize, variable: &Expression) {
        match self.evaluate(variable) {
            Ok(value) => self.bind(&variable_name(index), value),
            Err(why) => drop(self.failed.insert(variable_name(index), why.to_string())),
        }
    }

    fn evaluate(&self, expression: &Expression) -> Result<Box<dyn Val>> {
        let tree = tree(&expression.node);
        let value = cel::Value::resolve_val(&tree, &self.context).map_err(|error| {
            let of_variable = if let ExecutionError::UndeclaredReference(name) = &error {
                self.failed.get(&**name)
            } else {
                None
            };
            expression.error(of_variable.cloned().unwrap_or_else(|| describe(&error)))
        });
        Ok(value?.into_owned())
    }

    pub fn test(&self, expression: &Expression) -> Result<bool> {
        let value = self.evaluate(expression)?;
        let verdict = value.downcast_ref::<CelBool>().map(|it| *it.inner());
        verdict.ok_or_else(|| {
            expression.error(format!("it gave a {}, and has to give true or false", value.get_type().name()))
        })
    }

    pub fn json(&self, expression: &Expression) -> Result<Value> {
        to_json(&*self.evaluate(expression)?).map_err(|why| expression.error(why))
    }

    /// As in Kubernetes, a message that fails, is blank or has several lines gives way to the fixed one.
    pub fn message(&self, expression: Option<&Expression>) -> Option<String> {
        let message = self.json(expression?).inspect_err(|why| hodei_plugin_sdk::warn!("{why}")).ok()?;
        let message = message.as_str()?.trim();
        ((1..=MAX_MESSAGE).contains(&message.len()) && !message.contains('\n')).then(|| message.to_owned())
    }
}

/// An error in words, without the operands, which may be variables' values.
pub fn describe(error: &ExecutionError) -> String {
    use ExecutionError::*;
    match error {
        NoSuchKey(key) => format!("no such key: {key}: test for it with `has`, or read it with `.?`"),
        UnsupportedBinaryOperator(name, left, right) => {
            format!(
                "can't {name} a {} and a {}: convert one, as with `string(…)` or `int(…)`",
                left.type_of(),
                right.type_of()
            )
        }
        ValuesNotComparable(left, right) => {
            format!("can't compare a {} with a {}", left.type_of(), right.type_of())
        }
        DivisionByZero(_) | RemainderByZero(_) => "division by zero".into(),
        Overflow(..) => "a number is too large".into(),
        IndexOutOfBounds(_) => "an index is past the end of its list".into(),
        DuplicateKey(_) => "a map has a key twice".into(),
        NoSuchOverload(_) | UnexpectedType { .. } | FunctionError { .. } | InvalidArgumentCount { .. } => {
            error.to_string()
        }
        _ => "a value has the wrong type".into(),
    }
}

pub fn tree(node: &Node) -> IdedExpr {
    let select = |operand: &Node, field: &String, test| {
        Expr::Select(ast::SelectExpr { operand: tree(operand).into(), field: field.clone(), test })
    };
    let expr = match node {
        Node::Null => Expr::Literal(LiteralValue::Null),
        Node::Bool(it) => Expr::Literal(LiteralValue::Boolean((*it).into())),
        Node::Int(it) => Expr::Literal(LiteralValue::Int((*it).into())),
        Node::UInt(it) => Expr::Literal(LiteralValue::UInt((*it).into())),
        Node::Double(it) => Expr::Literal(LiteralValue::Double((*it).into())),
        Node::Text(it) => Expr::Literal(LiteralValue::String(it.clone().into())),
        Node::Bytes(it) => Expr::Literal(LiteralValue::Bytes(it.clone().into())),
        Node::Name(name) => Expr::Ident(name.clone()),
        Node::Variable(index) => Expr::Ident(variable_name(*index)),
        Node::Select(operand, field) => select(operand, field, false),
        Node::Has(operand, field) => select(operand, field, true),
        Node::Call { function, is_method, arguments } => {
            let mut arguments = arguments.iter().map(tree);
            let target = if *is_method { arguments.next().map(Box::new) } else { None };
            Expr::Call(ast::CallExpr { func_name: function.clone(), target, args: arguments.collect() })
        }
        Node::List(items) => Expr::List(ast::ListExpr::new_with_optionals(
            items.iter().map(|(item, _)| tree(item)).collect(),
            (0..items.len()).filter(|index| items[*index].1).collect(),
        )),
        Node::Map(entries) => {
            let entries = entries.iter().map(|(key, value, optional)| ast::MapEntryExpr {
                key: tree(key),
                value: tree(value),
                optional: *optional,
            });
            Expr::Map(ast::MapExpr {
                entries: entries
                    .map(|entry| ast::IdedEntryExpr { id: 0, expr: ast::EntryExpr::MapEntry(entry) })
                    .collect(),
            })
        }
        Node::Loop(it) => Expr::Comprehension(Box::new(ast::ComprehensionExpr {
            iter_range: tree(&it.range),
            iter_var: it.item.clone(),
            iter_var2: it.second_item.clone(),
            accu_var: it.accumulator.clone(),
            accu_init: tree(&it.start),
            loop_cond: tree(&it.condition),
            loop_step: tree(&it.step),
            result: tree(&it.result),
        })),
    };
    IdedExpr { id: 0, expr }
}

/// The crate's own conversion would make a whole number a `uint`, which Kubernetes never does.
fn from_json(value: Value) -> Box<dyn Val> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(it) => Box::new(CelBool::from(it)),
        Value::Number(it) => match it.as_i64() {
            Some(whole) => Box::new(CelInt::from(whole)),
            None => Box::new(CelDouble::from(it.as_f64().unwrap_or_default())),
        },
        Value::String(it) => Box::new(CelString::from(it)),
        Value::Array(items) => Box::new(CelList::from(items.into_iter().map(from_json).collect::<Vec<_>>())),
        Value::Object(fields) => Box::new(CelMap::from(
            fields
                .into_iter()
                .map(|(name, value)| (name.into(), from_json(value)))
                .collect::<HashMap<_, _>>(),
        )),
    }
}

fn to_json(value: &dyn Val) -> Result<Value, String> {
    if let Some(list) = value.downcast_ref::<CelList>() {
        return list.inner().iter().map(|item| to_json(&**item)).collect();
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        let name = |key: &dyn Val| {
            key.downcast_ref::<CelString>()
                .map(|it| it.inner().to_owned())
                .ok_or("a map's keys have to be text")
        };
        return map.inner().iter().map(|(key, value)| Ok((name(key.inner())?, to_json(&**value)?))).collect();
    }
    let scalar = (value.downcast_ref::<CelString>().map(|it| it.inner().into()))
        .or_else(|| value.downcast_ref::<CelBool>().map(|it| (*it.inner()).into()))
        .or_else(|| value.downcast_ref::<CelInt>().map(|it| (*it.inner()).into()))
        .or_else(|| value.downcast_ref::<CelUInt>().map(|it| (*it.inner()).into()))
        .or_else(|| value.downcast_ref::<CelDouble>().map(|it| (*it.inner()).into()))
        .or_else(|| value.downcast_ref::<CelBytes>().map(|it| BASE64_STANDARD.encode(it.inner()).into()))
        .or_else(|| value.downcast_ref::<CelNull>().map(|_| Value::Null));
    scalar.ok_or_else(|| {
        format!("a {} can't go into a pod: convert it to text or a number", value.get_type().name())
    })
}
