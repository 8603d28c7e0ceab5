//! One call of a hook: which rules apply, and what comes of them.

mod defaults;
mod evaluate;
mod merge;
mod object;
mod scope;
mod write;

use std::{mem::ManuallyDrop, time::Duration};

use hodei_plugin_sdk::{
    Context, Error, Placement, Pod, Refinement, Result, Rule, State, Status, Value, json, warn,
};

use self::{evaluate::Evaluator, scope::Scope};
use crate::program::{Expression, Mutation, Params, PlacementRule, Program, StateRule, Validation};
pub use evaluate::{describe, tree};

pub struct Call<'a> {
    /// The instance ends with the call, so freeing this would be wasted.
    program: ManuallyDrop<Program>,
    context: &'a Context<'a>,
    pod: &'a Pod<'a>,
}

impl<'a> Call<'a> {
    pub fn new(program: &str, context: &'a Context, pod: &'a Pod) -> Result<Self> {
        Ok(Self { program: ManuallyDrop::new(Program::decode(program)?), context, pod })
    }

    /// Applies `failurePolicy` to a rule's result.
    fn unless_ignored<T>(&self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if self.program.ignores_errors => {
                warn!("a rule is left out, as `failurePolicy` says: {error}");
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// What expressions see, if the policy applies to this pod.
    fn matched(&self) -> Result<Option<Scope<'_>>> {
        let mut scope = Scope::new(&self.program, self.context, self.pod)?;
        if let (Some(Params::ConfigMap { name, is_optional }), false) =
            (&self.program.params, scope.has_params())
        {
            let missing =
                Error::fail(format!("paramRef: the pod's namespace has no ConfigMap `{name}`: create it"));
            return if *is_optional { Ok(None) } else { self.unless_ignored(Err(missing)) };
        } else if self.program.conditions.is_empty() {
            return Ok(Some(scope));
        }
        let (evaluator, mut failure) = (scope.evaluator(&self.program.conditions)?, None);
        // One that is false outweighs another's error.
        for condition in &self.program.conditions {
            match evaluator.test(condition) {
                Ok(true) => {}
                Ok(false) => return Ok(None),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        self.unless_ignored(failure.map_or(Ok(scope), Err))
    }

    /// Each mutation sees what those before it have made.
    pub fn mutate(&self) -> Result {
        let Some(mut scope) = self.matched()? else { return Ok(()) };
        for mutation in &self.program.mutations {
            let (Mutation::Apply(expression) | Mutation::JsonPatch(expression)) = mutation;
            let patch = scope.evaluator([expression])?.json(expression);
            let changed = patch.and_then(|patch| {
                let changed = match mutation {
                    Mutation::Apply(_) => scope.object.applied(patch),
                    Mutation::JsonPatch(_) => scope.object.patched(patch),
                };
                changed.map_err(|why| expression.error(why))
            });
            if let Some(changed) = self.unless_ignored(changed)? {
                scope.object.store(changed).map_err(|why| expression.error(why))?;
            }
        }
        Ok(())
    }

    pub fn validate(&self) -> Result {
        let Some(mut scope) = self.matched()? else { return Ok(()) };
        let validations = &self.program.validations;
        let evaluator = scope.evaluator(validations.iter().flat_map(Validation::expressions))?;
        // A refusal outweighs another rule's error, which `onFailure` might skip.
        let mut failure = None;
        for rule in validations {
            match self.unless_ignored(evaluator.test(&rule.test)) {
                Ok(Some(false)) => {
                    let message = evaluator
                        .message(rule.computed_message.as_ref())
                        .unwrap_or_else(|| rule.message.clone());
                    let reason =
                        rule.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
                    return Err(Error::reject(message + &reason));
                }
                Ok(_) => {}
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or(Ok(()), Err)
    }

    fn holds(&self, evaluator: &Evaluator, when: Option<&Expression>) -> Result<bool> {
        Ok(self.unless_ignored(when.map_or(Ok(true), |when| evaluator.test(when)))? == Some(true))
    }

    pub fn place(&self) -> Result<Placement> {
        let Some(mut scope) = self.matched()? else { return Ok(Placement::new()) };
        let has_deferred = scope.origin.deferred;
        let evaluator =
            &scope.evaluator(self.program.placement.iter().flat_map(PlacementRule::expressions))?;
        let (mut placement, mut required) = (Placement::new(), Vec::new());
        let rules = |labels: &Option<Expression>| {
            let rules =
                labels.as_ref().map(|it| node_rules(&evaluator.json(it)?).map_err(|why| it.error(why)));
            Ok::<_, Error>(self.unless_ignored(rules.unwrap_or(Ok(Vec::new())))?.unwrap_or_default())
        };
        for rule in self.program.placement.iter().filter(|rule| !(has_deferred && rule.defer.is_some())) {
            if !self.holds(evaluator, rule.when.as_ref())? {
                continue;
            } else if let Some((message, seconds)) = &rule.defer {
                return Err(Error::defer(message, Duration::from_secs((*seconds).into())));
            }
            required.extend(rules(&rule.require)?);
            let preferred = rules(&rule.prefer)?;
            if !preferred.is_empty() {
                placement = placement.prefer(rule.weight, preferred);
            }
            placement = rule.tolerate.iter().fold(placement, Placement::tolerate);
            placement = rule.priority_class.iter().fold(placement, Placement::priority_class);
            if let Some(it) = &rule.priority {
                let number = |value: Value| value.as_i64()?.try_into().ok();
                let priority = evaluator.json(it).and_then(|value| {
                    number(value).ok_or_else(|| it.error("it has to give a whole number of 32 bits"))
                });
                placement = self.unless_ignored(priority)?.into_iter().fold(placement, Placement::priority);
            }
        }
        Ok(if required.is_empty() { placement } else { placement.require(required) })
    }

    pub fn name_outcome(&self, proposed: &Status) -> Result<Option<Refinement>> {
        if proposed.state != State::Terminated {
            return Ok(None);
        }
        let Some(mut scope) = self.matched()? else { return Ok(None) };
        let Status { state, reason, message, exit_code, retryable, result, .. } = proposed;
        scope.proposed = json!({"state": state, "reason": reason, "message": message, "exitCode": exit_code, "retryable": retryable, "result": result.as_deref().unwrap_or_default()});
        let (evaluator, mut failure) =
            (scope.evaluator(self.program.states.iter().flat_map(StateRule::expressions))?, None);
        // A rule that compares an exit code must not hide those after it from a pod that has none.
        for rule in &self.program.states {
            match self.holds(&evaluator, Some(&rule.when)) {
                Ok(true) => {
                    let message =
                        evaluator.message(rule.computed_message.as_ref()).or_else(|| rule.message.clone());
                    let refinement = rule.reason.iter().fold(Refinement::new(), Refinement::reason);
                    let refinement = message.into_iter().fold(refinement, Refinement::message);
                    return Ok(Some(rule.retryable.into_iter().fold(refinement, Refinement::retryable)));
                }
                Ok(false) => {}
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or(Ok(None), Err)
    }
}

impl Expression {
    fn error(&self, why: impl std::fmt::Display) -> Error {
        Error::fail(format!("{}: {why}", self.place))
    }
}

/// The rules for a map from a node's labels to a value or a list of values.
pub fn node_rules(labels: &Value) -> Result<Vec<Rule>, &'static str> {
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    };
    let rule = |(key, values): (&String, &Value)| {
        let values = values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice);
        Some(Rule::is_in(
            key,
            values.iter().map(text).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())?,
        ))
    };
    let rules = labels.as_object().and_then(|labels| labels.iter().map(rule).collect());
    rules.ok_or("give a value, or a list of values, for each label of the node")
}
