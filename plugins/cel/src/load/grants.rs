//! Works out from the mutations' own text which parts of a pod they can write.
//!
//! Where a name is computed, the grant has `*` for it. Where a value is, the grant covers all below it.

use std::collections::BTreeSet;

use hodei_plugin_sdk::{Grants, Placement, Result};

use super::wrong;
use crate::{
    pod_schema::{
        atomic_refusal, grant_path, is_atomic_object, is_map, merge_keys, path_key, pointer_step,
        pointer_steps,
    },
    program::{Expression, Input, Mutation, Node, Params, Program},
};

type Steps = Vec<String>;

pub fn needed(program: &Program) -> Result<Grants> {
    let mut writes = Writes { variables: &program.variables, paths: BTreeSet::new(), atomic: None };
    for mutation in &program.mutations {
        match mutation {
            Mutation::Apply(Expression { node, place, .. }) => {
                writes.merge(&[], node);
                writes.atomic.take().map_or(Ok(()), |field| Err(wrong(place, atomic_refusal(&field))))?;
            }
            Mutation::JsonPatch(Expression { node, .. }) => {
                writes.items(node).into_iter().for_each(|operation| writes.operation(operation));
                writes.atomic = None;
            }
        }
    }
    let covers = |wide: &Steps, narrow: &Steps| {
        wide != narrow
            && wide.len() <= narrow.len()
            && wide.iter().zip(narrow).all(|(wide, step)| wide == step || wide == "*")
    };
    let widest = writes.paths.iter().filter(|path| !writes.paths.iter().any(|wide| covers(wide, path)));
    let placing = program.placement.iter().flat_map(|rule| {
        [
            (rule.require.is_some() || rule.prefer.is_some()).then_some(Placement::AFFINITY),
            (!rule.tolerate.is_empty()).then_some(Placement::TOLERATIONS),
            rule.priority_class.as_ref().map(|_| Placement::PRIORITY_CLASS),
            rule.priority.as_ref().map(|_| Placement::PRIORITY),
        ]
    });
    let placing = placing.flatten().map(str::to_owned).collect::<BTreeSet<_>>();
    let mut grants = widest.map(|steps| grant_path(steps)).chain(placing).fold(Grants::new(), Grants::write);
    if program.expressions().any(|expression| expression.inputs.contains(&Input::Namespace)) {
        grants = grants.cluster("namespace");
    }
    if let Some(Params::ConfigMap { name, .. }) = &program.params {
        grants = grants.cluster(format!("configMaps/{name}"));
    }
    Ok(grants)
}

fn join(at: &[String], step: &str) -> Steps {
    [at, &[step.to_owned()]].concat()
}

fn last(at: &[String]) -> &str {
    at.last().map_or("", String::as_str)
}

struct Writes<'a> {
    variables: &'a [Expression],
    paths: BTreeSet<Steps>,
    /// A field that no apply configuration may have.
    atomic: Option<String>,
}

impl<'a> Writes<'a> {
    /// The expressions of which `node` is one, seen through conditions, variables and `cel.bind`.
    fn choices(&self, node: &'a Node) -> Vec<&'a Node> {
        match (node, node.as_call()) {
            (Node::Variable(index), _) => self.choices(&self.variables[*index].node),
            (_, Some(("_?_:_", [_, then, otherwise]))) => {
                [self.choices(then), self.choices(otherwise)].concat()
            }
            (_, Some(("dyn" | "optional.of", [inner]))) => self.choices(inner),
            (_, Some(("optional.none", []))) => Vec::new(),
            (Node::Loop(it), _) if it.range == Node::List(Vec::new()) => self.choices(&it.result),
            _ => vec![node],
        }
    }

    /// What the items of the list `node` can be. `None` stands for items that its text doesn't show.
    fn items(&self, node: &'a Node) -> Vec<Option<&'a Node>> {
        let of_choice = |node: &'a Node| match (node, node.as_call()) {
            (Node::List(items), _) => {
                items.iter().flat_map(|(item, _)| self.choices(item)).map(Some).collect()
            }
            (_, Some(("_+_", [left, right]))) => [self.items(left), self.items(right)].concat(),
            (_, Some(("flatten", [lists]))) => self
                .items(lists)
                .into_iter()
                .flat_map(|list| list.map_or(vec![None], |list| self.items(list)))
                .collect(),
            (Node::Name(name), _) if name == "@result" => Vec::new(),
            // `filter` hands on the items of its range.
            (Node::Loop(it), _) => {
                let is_item =
                    |item: &Option<&Node>| matches!(item, Some(Node::Name(name)) if *name == it.item);
                self.items(&it.step)
                    .into_iter()
                    .flat_map(|item| if is_item(&item) { self.items(&it.range) } else { vec![item] })
                    .collect()
            }
            _ => vec![None],
        };
        self.choices(node).into_iter().flat_map(of_choice).collect()
    }

    /// The texts that `node` can be, with `*` for whatever is computed.
    fn texts(&self, node: &'a Node) -> Vec<String> {
        const MOST: usize = 64;
        let of_choice = |node: &'a Node| match (node, node.as_call()) {
            (Node::Text(text), _) => vec![text.clone()],
            (_, Some(("_+_", [left, right]))) => {
                let ends = self.texts(right);
                self.texts(left)
                    .iter()
                    .flat_map(|start| ends.iter().map(move |end| format!("{start}{end}")))
                    .collect()
            }
            (_, Some(("jsonpatch.escapeKey", [key]))) => {
                self.texts(key).iter().map(|key| pointer_step(key)).collect()
            }
            (_, Some(("format", [Node::Text(format), _]))) => {
                vec![format.replace("%s", "*").replace("%d", "*")]
            }
            _ => vec!["*".into()],
        };
        let texts: Vec<_> = self.choices(node).into_iter().flat_map(of_choice).collect();
        if texts.len() > MOST { vec!["*".into()] } else { texts }
    }

    fn field(object: &'a Node, name: &str) -> Option<&'a Node> {
        let Node::Map(entries) = object else { return None };
        entries
            .iter()
            .find(|(key, ..)| matches!(key, Node::Text(key) if key == name))
            .map(|(_, value, _)| value)
    }

    /// All at and below `at`.
    fn whole(&mut self, at: &[String]) {
        match at {
            [] => ["metadata", "spec"].into_iter().for_each(|part| self.whole(&[part.into()])),
            [only] if only == "metadata" => {
                ["labels", "annotations"].into_iter().for_each(|map| self.whole(&join(at, map)))
            }
            [only] if only == "kind" || only == "apiVersion" => {}
            _ => drop(self.paths.insert(at.to_vec())),
        }
    }

    /// `node` is merged into what is at `at`.
    fn merge(&mut self, at: &[String], node: &'a Node) {
        let field = last(at);
        let is_field = at.len() < 2 || !(is_map(&at[at.len() - 2]) || path_key(&at[at.len() - 2]).is_some());
        if is_field && is_atomic_object(field) {
            self.atomic = Some(field.to_owned());
        }
        if is_field && path_key(field).is_some() {
            return self.items(node).into_iter().for_each(|item| self.merge_item(at, item));
        }
        for choice in self.choices(node) {
            match choice {
                Node::Map(entries) if entries.is_empty() && (at.len() < 2 || is_map(field)) => {}
                Node::Map(entries) if !entries.is_empty() => {
                    for (key, value, _) in entries {
                        for key in self.texts(key) {
                            if key.contains('*') && !is_map(field) {
                                self.whole(at)
                            } else {
                                self.merge(&join(at, &key), value)
                            }
                        }
                    }
                }
                _ => {
                    if matches!(choice, Node::List(_)) && merge_keys(field).is_none() {
                        self.atomic = Some(field.to_owned());
                    }
                    self.whole(at);
                }
            }
        }
    }

    /// `item` is merged into the list at `list`, whose items have keys.
    fn merge_item(&mut self, list: &[String], item: Option<&'a Node>) {
        let key = path_key(last(list)).unwrap_or_default();
        let Some((item @ Node::Map(entries), name)) =
            item.and_then(|item| Some((item, Self::field(item, key)?)))
        else {
            return self.whole(list);
        };
        let is_container = last(list).ends_with("ontainers");
        let is_main = name.steps_from("worker").is_some_and(|steps| steps == ["container"]);
        let mut names = if is_main { vec!["worker".into()] } else { self.texts(name) };
        // Only an item with an image can be a new container.
        let is_new = !is_main
            && Self::field(item, "image").is_some()
            && name.as_field().is_none_or(|(_, field)| field != "name");
        for name in names.iter().filter(|name| !is_container || (is_new && *name != "worker")) {
            self.whole(&join(list, name));
        }
        // In another tool's pod, any name may be that of the main container, which paths call `worker`.
        names.extend((last(list) == "containers").then(|| "worker".into()));
        for (field, value, _) in entries {
            for field in self.texts(field).into_iter().filter(|field| field != key) {
                for at in names.iter().map(|name| join(list, name)) {
                    if field.contains('*') { self.whole(&at) } else { self.merge(&join(&at, &field), value) }
                }
            }
        }
    }

    /// One operation of a JSON patch.
    fn operation(&mut self, operation: Option<&'a Node>) {
        let field = |name| Self::field(operation?, name);
        let (Some(kind), Some(pointer)) = (field("op"), field("path")) else { return self.whole(&[]) };
        for kind in self.texts(kind).iter().filter(|kind| *kind != "test") {
            let source = field("from").filter(|_| kind != "copy");
            source
                .into_iter()
                .flat_map(|from| self.texts(from))
                .collect::<Vec<_>>()
                .iter()
                .for_each(|from| self.pointer(from, None));
            let added = field("value").filter(|_| kind == "add");
            self.texts(pointer).iter().for_each(|pointer| self.pointer(pointer, added));
        }
    }

    /// What is at `pointer` changes, perhaps only by the value that is `added`.
    fn pointer(&mut self, pointer: &str, added: Option<&'a Node>) {
        let steps = pointer_steps(pointer);
        let (mut at, mut is_key) = (Steps::new(), false);
        for (index, step) in steps.iter().enumerate().filter(|_| pointer.starts_with('/')) {
            let is_index =
                step == "-" || step.contains('*') || step.bytes().all(|byte| byte.is_ascii_digit());
            (is_key, at) = match added {
                _ if !is_key && is_map(last(&at)) => (true, join(&at, step)),
                _ if is_key || path_key(last(&at)).is_none() => match is_index {
                    true => break,
                    false => (false, join(&at, step)),
                },
                Some(item) if index + 1 == steps.len() => {
                    return self.choices(item).into_iter().for_each(|item| self.add_item(&at, item));
                }
                // Moving or replacing an item may change the list's order.
                None if index + 1 == steps.len() => break,
                _ => (true, join(&at, "*")),
            };
        }
        self.whole(&at);
    }

    fn add_item(&mut self, list: &[String], item: &'a Node) {
        let name = Self::field(item, path_key(last(list)).unwrap_or_default());
        name.map_or(vec!["*".into()], |name| self.texts(name))
            .iter()
            .for_each(|name| self.whole(&join(list, name)));
    }
}
