//! Parses one expression, and checks each name and call in it.

use std::{collections::BTreeSet, sync::Arc};

use cel::{
    Context, Env, ExecutionError, IdedExpr,
    common::ast::{CallExpr, EntryExpr, Expr, IdedEntryExpr, LiteralValue, SourceInfo},
};
use hodei_plugin_sdk::{Error, Result};

use super::{inputs, wrong};
use crate::{
    library::{self, LIBRARIES, Library, regex},
    program::{Expression, Loop, Node},
    run,
    settings::Named,
};

/// As in Kubernetes.
const MAX_LENGTH: usize = 100_000;
const ROOTS: [&str; 6] = ["object", "oldObject", "request", "namespaceObject", "worker", "now"];

/// The type that an expression has to give.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Anything,
    Bool,
    Int,
    Text,
    List,
    Map,
}

impl Wanted {
    fn name(self) -> &'static str {
        ["anything", "true or false", "a whole number", "text", "a list", "an object"][self as usize]
    }
}

/// The id of the part of the expression that is wrong, and what is wrong with it.
type Mistake = (u64, String);

pub struct Compiler {
    env: Arc<Env>,
    standard: Env,
    /// Each of the libraries alone.
    libraries: Vec<Env>,
    used_libraries: BTreeSet<usize>,
    roots: Vec<&'static str>,
    variable_names: Vec<String>,
    variables: Vec<Expression>,
    /// The names that the macros around the current node have bound.
    bound: Vec<String>,
}

impl Compiler {
    pub fn new(has_params: bool) -> Result<Self> {
        let alone = |Library { declare, .. }| {
            let mut env = Env::default();
            declare(&mut env).map(|()| env)
        };
        Ok(Self {
            env: library::extend(Env::stdlib(), 0..LIBRARIES.len())?.into(),
            libraries: LIBRARIES.into_iter().map(alone).collect::<Result<_, _>>()?,
            standard: Env::stdlib(),
            used_libraries: BTreeSet::new(),
            roots: ROOTS.into_iter().chain(has_params.then_some("params")).collect(),
            variable_names: Vec::new(),
            variables: Vec::new(),
            bound: Vec::new(),
        })
    }

    /// Lets the expressions from now on read `proposed`.
    pub fn offer_proposed(&mut self) {
        self.roots.push("proposed");
    }

    /// The variables, and the libraries that were called.
    pub fn finish(self) -> (Vec<Expression>, BTreeSet<usize>) {
        (self.variables, self.used_libraries)
    }

    pub fn declare(&mut self, place: &str, Named { name, expression }: &Named) -> Result {
        if !name.starts_with(|c: char| !c.is_ascii_digit())
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            return Err(wrong(
                &format!("{place}.name"),
                "use only letters, digits and `_`, and no digit first",
            ));
        } else if self.variable_names.contains(name) {
            return Err(wrong(&format!("{place}.name"), "an earlier variable has this name: rename one"));
        }
        let compiled = self.compile(&format!("{place}.expression"), expression, Wanted::Anything)?;
        self.variables.push(Expression { place: format!("variables[{name}]"), ..compiled });
        self.variable_names.push(name.clone());
        Ok(())
    }

    pub fn optional(
        &mut self,
        place: &str,
        field: &str,
        source: &Option<String>,
        wanted: Wanted,
    ) -> Result<Option<Expression>> {
        source.as_ref().map(|source| self.compile(&format!("{place}.{field}"), source, wanted)).transpose()
    }

    pub fn compile(&mut self, place: &str, source: &str, wanted: Wanted) -> Result<Expression> {
        if source.trim().is_empty() {
            return Err(wrong(place, "write an expression"));
        } else if source.len() > MAX_LENGTH {
            return Err(wrong(
                place,
                "an expression is at most 100,000 bytes: move parts of it to `variables`",
            ));
        }
        let parsed = self.env.parser().enable_ident_escape_syntax(true).parse_with_source_info(source);
        let (tree, positions) = parsed.map_err(|all| {
            let (position, why) =
                all.errors.first().map_or(((0, 0), ""), |first| (first.pos, first.msg.as_str()));
            // The parser would go on to list every token that it knows.
            let why = why.split(" expecting {").next().unwrap_or(why).replace("'<EOF>'", "at the end");
            mistake(place, source, (position.0.max(1) as usize, position.1.max(1) as usize), &why)
        })?;
        let node = self
            .lower(&tree)
            .map_err(|(id, why)| mistake(place, source, position(&positions, source, id), &why))?;
        if let Some(found) =
            evident_type(&node).filter(|found| wanted != Wanted::Anything && *found != wanted)
        {
            return Err(wrong(
                place,
                format!("it gives {}, and has to give {}", found.name(), wanted.name()),
            ));
        }
        Ok(Expression { place: place.to_owned(), inputs: inputs::of(&node, &self.variables), node })
    }

    fn lower(&mut self, tree: &IdedExpr) -> Result<Node, Mistake> {
        let here = |why| (tree.id, why);
        if let Some(name) = self.global_name(tree).filter(|name| self.is_type(name, tree)) {
            self.used_libraries.extend(
                self.libraries
                    .iter()
                    .position(|env| name.starts_with("net.") && env.function("cidr").is_some()),
            );
            return Ok(Node::Name(name));
        }
        Ok(match &tree.expr {
            Expr::Literal(literal) => literal_node(literal),
            Expr::Ident(name) if self.bound.contains(name) => Node::Name(local(name)),
            Expr::Ident(name) if self.roots.contains(&name.as_str()) => Node::Name(name.clone()),
            Expr::Ident(name) => return Err(here(self.unknown_name(name))),
            Expr::Select(select) if self.is_variables(&select.operand) => {
                let variable = self.variable(&select.field).map_err(here)?;
                if select.test { Node::Bool(true) } else { variable }
            }
            Expr::Select(select) => {
                let operand = self.lower(&select.operand)?;
                inputs::check_field(&operand, &select.field).map_err(here)?;
                (if select.test { Node::Has } else { Node::Select })(operand.into(), select.field.clone())
            }
            Expr::Call(call) => self.call(call, tree.id)?,
            Expr::List(list) => {
                let items = list.elements.iter().enumerate();
                let items = items
                    .map(|(index, item)| Ok((self.lower(item)?, list.optional_indices.contains(&index))));
                Node::List(items.collect::<Result<_, _>>()?)
            }
            Expr::Map(map) => self.map(&map.entries)?,
            Expr::Struct(object)
                if object.type_name == "JSONPatch"
                    || object.type_name.split('.').next() == Some("Object") =>
            {
                self.map(&object.entries)?
            }
            Expr::Struct(object) => {
                return Err(here(format!(
                    "unknown type `{}`: use `Object`, `Object.FIELD` or `JSONPatch`",
                    object.type_name
                )));
            }
            Expr::Comprehension(it) => {
                let (range, start, outer) =
                    (self.lower(&it.iter_range)?, self.lower(&it.accu_init)?, self.bound.len());
                self.bound.push(it.accu_var.clone());
                let result = self.lower(&it.result)?;
                self.bound.extend([&it.iter_var].into_iter().chain(&it.iter_var2).cloned());
                let (condition, step) = (self.lower(&it.loop_cond)?, self.lower(&it.loop_step)?);
                self.bound.truncate(outer);
                let (item, second_item, accumulator) =
                    (local(&it.iter_var), it.iter_var2.as_deref().map(local), local(&it.accu_var));
                Node::Loop(
                    Loop { range, item, second_item, accumulator, start, condition, step, result }.into(),
                )
            }
            Expr::Unspecified => return Err(here("this isn't an expression".into())),
        })
    }

    fn map(&mut self, entries: &[IdedEntryExpr]) -> Result<Node, Mistake> {
        let entries = entries.iter().map(|entry| match &entry.expr {
            EntryExpr::StructField(it) => {
                Ok((Node::Text(it.field.clone()), self.lower(&it.value)?, it.optional))
            }
            EntryExpr::MapEntry(it) => Ok((self.lower(&it.key)?, self.lower(&it.value)?, it.optional)),
        });
        entries.collect::<Result<_, _>>().map(Node::Map)
    }

    fn call(&mut self, call: &CallExpr, id: u64) -> Result<Node, Mistake> {
        if let ("_[_]", [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(name)), .. }]) =
            (&*call.func_name, &call.args[..])
            && self.is_variables(operand)
        {
            return self.variable(name).map_err(|why| (id, why));
        }
        // `sets.contains(…)` is parsed as a method of `sets`.
        let prefix = call.target.as_deref().and_then(|target| self.global_name(target));
        let qualified = prefix.map(|prefix| format!("{prefix}.{}", call.func_name));
        let is_unknown_prefix = |name: &String| {
            !self
                .roots
                .iter()
                .chain(&["variables", "params", "authorizer", "proposed"])
                .any(|root| name.split('.').next() == Some(root))
        };
        let (function, target) = match qualified.filter(|name| {
            self.env.function(name).is_some()
                || (is_unknown_prefix(name) && self.env.function(&call.func_name).is_none())
        }) {
            Some(name) => (name, None),
            None => (call.func_name.clone(), call.target.as_deref()),
        };
        let arguments =
            target.into_iter().chain(&call.args).map(|it| self.lower(it)).collect::<Result<Vec<_>, _>>()?;
        if function.starts_with(char::is_alphabetic) {
            self.check_call(&function, target.is_some(), &arguments).map_err(|why| (id, why))?;
        }
        let declaring =
            self.libraries.iter().enumerate().filter(|(_, env)| env.function(&function).is_some());
        let declaring: Vec<_> = declaring.map(|(index, _)| index).collect();
        let is_shared = declaring.len() > 1 || self.standard.function(&function).is_some();
        // An overload for a library's own type is of no use until a function that only it has makes such a value.
        self.used_libraries
            .extend(declaring.into_iter().filter(|index| !is_shared || !LIBRARIES[*index].has_own_types));
        let node = Node::Call { function, is_method: target.is_some(), arguments };
        self.check_constant(&node).map_err(|why| (id, why))?;
        Ok(node)
    }

    fn check_call(&self, function: &str, is_method: bool, arguments: &[Node]) -> Result<(), String> {
        let declared = self.env.function(function).ok_or_else(|| format!("unknown function `{function}`"))?;
        let alike: Vec<_> = declared.overloads().filter(|it| it.is_member_function() == is_method).collect();
        if alike.is_empty() {
            let right = if is_method { format!("{function}(x)") } else { format!("x.{function}()") };
            return Err(format!("`{function}` is called as in `{right}`"));
        } else if alike.iter().all(|it| it.arg_types().len() != arguments.len()) {
            return Err(format!(
                "`{function}` doesn't take {} arguments",
                arguments.len() - usize::from(is_method)
            ));
        }
        match (function, arguments.get(1)) {
            ("matches" | "find" | "findAll", Some(Node::Text(pattern))) => regex::compile(pattern)
                .map(drop)
                .map_err(|why| format!("the regular expression isn't valid: {why}")),
            _ => Ok(()),
        }
    }

    /// A call on literals can be tried out. Other errors than these may lie in a branch that is never taken.
    fn check_constant(&self, call: &Node) -> Result<(), String> {
        let is_literal = |node: &Node| {
            node.children().is_empty()
                && !matches!(node, Node::Name(_) | Node::Variable(_) | Node::Call { .. })
        };
        let Some((function, _)) = call
            .as_call()
            .filter(|(name, arguments)| !name.contains('@') && arguments.iter().all(is_literal))
        else {
            return Ok(());
        };
        match Context::with_env(self.env.clone()).resolve(&run::tree(call)) {
            Err(
                why @ (ExecutionError::NoSuchOverload(_) | ExecutionError::UnsupportedBinaryOperator(..)),
            ) => Err(run::describe(&why)),
            Err(why) if matches!(function, "duration" | "timestamp") => Err(run::describe(&why)),
            _ => Ok(()),
        }
    }

    /// `a.b.c`, unless a macro has bound `a`.
    fn global_name(&self, tree: &IdedExpr) -> Option<String> {
        match &tree.expr {
            Expr::Ident(name) if !self.bound.contains(name) => Some(name.clone()),
            Expr::Select(select) if !select.test => {
                Some(format!("{}.{}", self.global_name(&select.operand)?, select.field))
            }
            _ => None,
        }
    }

    fn is_type(&self, name: &str, tree: &IdedExpr) -> bool {
        !self.roots.iter().any(|root| name.starts_with(root))
            && Context::with_env(self.env.clone()).resolve(tree).is_ok()
    }

    fn is_variables(&self, tree: &IdedExpr) -> bool {
        self.global_name(tree).is_some_and(|name| name == "variables")
    }

    fn variable(&self, name: &str) -> Result<Node, String> {
        let known =
            if self.variable_names.is_empty() { "none".into() } else { self.variable_names.join(", ") };
        let index = self.variable_names.iter().position(|known| known == name);
        index
            .map(Node::Variable)
            .ok_or_else(|| format!("unknown variable `{name}`; those declared before here are: {known}"))
    }

    fn unknown_name(&self, name: &str) -> String {
        match name {
            "authorizer" => {
                "a plugin can't ask the `authorizer`: test `request.userInfo` or `worker.tenant` instead"
                    .into()
            }
            "params" => {
                "there are no `params`: write them in the settings, or name a ConfigMap in `paramRef`".into()
            }
            "proposed" => "`proposed` is known only in `states`".into(),
            "variables" => "name one variable, as in `variables.team`".into(),
            _ => format!("unknown variable `{name}`; use one of {}, variables", self.roots.join(", ")),
        }
    }
}

/// Keeps a macro's own name from being taken for the root of the same name.
fn local(name: &str) -> String {
    if ROOTS.contains(&name) || ["params", "proposed"].contains(&name) {
        format!("{name}'")
    } else {
        name.to_owned()
    }
}

fn literal_node(literal: &LiteralValue) -> Node {
    match literal {
        LiteralValue::Null => Node::Null,
        LiteralValue::Boolean(it) => Node::Bool(*it.inner()),
        LiteralValue::Int(it) => Node::Int(*it.inner()),
        LiteralValue::UInt(it) => Node::UInt(*it.inner()),
        LiteralValue::Double(it) => Node::Double(*it.inner()),
        LiteralValue::String(it) => Node::Text(it.inner().to_owned()),
        LiteralValue::Bytes(it) => Node::Bytes(it.inner().to_owned()),
    }
}

/// The type, where the outermost part of the expression gives it away.
fn evident_type(node: &Node) -> Option<Wanted> {
    Some(match (node, node.as_call()) {
        (Node::Bool(_) | Node::Has(..), _) => Wanted::Bool,
        (
            _,
            Some(("_==_" | "_!=_" | "_&&_" | "_||_" | "!_" | "_<_" | "_<=_" | "_>_" | "_>=_" | "@in", _)),
        ) => Wanted::Bool,
        (Node::Int(_), _) | (_, Some(("size" | "int", _))) => Wanted::Int,
        (Node::Text(_), _) | (_, Some(("string", _))) => Wanted::Text,
        (Node::List(_), _) => Wanted::List,
        (Node::Map(_), _) => Wanted::Map,
        _ => return None,
    })
}

/// The line and column of the node `id`.
fn position(positions: &SourceInfo, source: &str, id: u64) -> (usize, usize) {
    let offset = positions.offset_for(id).map_or(0, |(start, _)| start as usize);
    let mut before = &source[..source.floor_char_boundary(offset)];
    // A call is placed at its bracket.
    if source[before.len()..].starts_with('(') {
        before = before.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
    }
    (before.matches('\n').count() + 1, before.rsplit('\n').next().unwrap_or_default().chars().count() + 1)
}

fn mistake(place: &str, source: &str, (line, column): (usize, usize), why: &str) -> Error {
    let near: String =
        source.lines().nth(line - 1).unwrap_or_default().chars().skip(column - 1).take(30).collect();
    let near = if near.trim().is_empty() { String::new() } else { format!(", at `{}`", near.trim()) };
    wrong(place, format!("{why} (line {line}, column {column} of the expression{near})"))
}
