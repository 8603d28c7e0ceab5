//! From the settings to a program, with the grants and hooks that it needs. Every mistake that can be found is found here.

mod constraints;
mod expression;
mod grants;
mod inputs;

use std::collections::BTreeMap;

use hodei_plugin_sdk::{Error, Hook, Result, Setup, Value, check_reason, json};

use self::expression::{Compiler, Wanted};
use crate::{
    program::{self, Expression, Params, Program},
    settings::{self, FailurePolicy, NotFoundAction, PatchType, ReinvocationPolicy, Settings},
};

/// The most bytes of encoded program. The host takes 256 KiB from a plugin at once.
const MAX_PROGRAM: usize = 224 << 10;

fn wrong(place: &str, what: impl std::fmt::Display) -> Error {
    Error::fail(format!("settings.{place}: {what}"))
}

fn each<T, U>(name: &str, rules: &[T], mut load: impl FnMut(&str, &T) -> Result<U>) -> Result<Vec<U>> {
    rules.iter().enumerate().map(|(index, rule)| load(&format!("{name}[{index}]"), rule)).collect()
}

pub fn load(settings: &Settings) -> Result<Setup> {
    if !settings.audit_annotations.is_empty() {
        let fix = "remove this, or set an annotation of the pod in a mutation";
        return Err(wrong(
            "auditAnnotations",
            format!("a plugin can't write to the API server's audit log: {fix}"),
        ));
    }
    let params = params(settings)?;
    let mut compiler = Compiler::new(params.is_some())?;
    each("variables", &settings.variables, |place, variable| compiler.declare(place, variable))?;
    let mut conditions = Vec::new();
    for source in
        settings.match_constraints.as_ref().map(constraints::conditions).transpose()?.unwrap_or_default()
    {
        conditions.push(compiler.compile("matchConstraints", &source, Wanted::Bool)?);
    }
    conditions.extend(each("matchConditions", &settings.match_conditions, |place, condition| {
        let expression =
            compiler.compile(&format!("{place}.expression"), &condition.expression, Wanted::Bool)?;
        Ok(Expression { place: format!("matchConditions[{}]", condition.name), ..expression })
    })?);
    let mutations = each("mutations", &settings.mutations, |place, it| mutation(&mut compiler, place, it))?;
    let validations =
        each("validations", &settings.validations, |place, it| validation(&mut compiler, place, it))?;
    let placement = each("placement", &settings.placement, |place, it| placement(&mut compiler, place, it))?;
    compiler.offer_proposed();
    let states = each("states", &settings.states, |place, it| state(&mut compiler, place, it))?;
    let (variables, libraries) = compiler.finish();
    let ignores_errors = settings.failure_policy == Some(FailurePolicy::Ignore);
    let program = Program {
        libraries,
        params,
        ignores_errors,
        conditions,
        variables,
        mutations,
        validations,
        placement,
        states,
    };
    inputs::check_user_is_known(&program)?;

    let hooks = [
        (Hook::Customize, program.mutations.len()),
        (Hook::Place, program.placement.len()),
        (Hook::Validate, program.validations.len()),
        (Hook::MapState, program.states.len()),
    ];
    let hooks: Vec<_> = hooks.into_iter().filter(|(_, rules)| *rules > 0).map(|(hook, _)| hook).collect();
    let encoded = program.encode()?;
    if hooks.is_empty() {
        return Err(Error::fail("settings: give `validations`, `mutations`, `placement` or `states`"));
    } else if encoded.len() > MAX_PROGRAM {
        return Err(Error::fail(
            "settings: the rules take more than 224 KiB once parsed: split them over several plugins",
        ));
    }
    let reinvoke = settings.reinvocation_policy == Some(ReinvocationPolicy::IfNeeded);
    Setup::new(grants::needed(&program)?)
        .only_hooks(hooks)
        .reinvoke(reinvoke)
        .prepared(json!({"program": encoded}))
}

fn params(settings: &Settings) -> Result<Option<Params>> {
    let kind = settings.param_kind.as_ref().map(|it| (it.api_version.as_str(), it.kind.as_str()));
    match (&settings.params, &settings.param_ref, kind) {
        (None, None, None) => Ok(None),
        (None, None, Some(_)) => Err(wrong(
            "paramKind",
            "no binding supplies the parameters here: write them under `params`, or name a ConfigMap in `paramRef`",
        )),
        (Some(_), Some(_), _) => Err(wrong("paramRef", "give either this or `params`")),
        (Some(params), None, Some((_, kind))) if params["kind"].as_str().is_some_and(|own| own != kind) => {
            Err(wrong("params.kind", format!("`paramKind` says that it is {kind}: correct one of them")))
        }
        (Some(params), None, _) => Ok(Some(Params::Json(params.to_string()))),
        (None, Some(reference), None | Some(("v1", "ConfigMap"))) => Ok(Some(Params::ConfigMap {
            name: reference.name.clone(),
            is_optional: reference.parameter_not_found_action == Some(NotFoundAction::Allow),
        })),
        (None, Some(_), Some(_)) => {
            Err(wrong("paramRef", "only a ConfigMap can be named: write the object under `params` instead"))
        }
    }
}

fn mutation(compiler: &mut Compiler, place: &str, rule: &settings::Mutation) -> Result<program::Mutation> {
    match (&rule.patch_type, &rule.apply_configuration, &rule.json_patch) {
        (PatchType::ApplyConfiguration, Some(patch), None) => compiler
            .compile(&format!("{place}.applyConfiguration.expression"), &patch.expression, Wanted::Map)
            .map(program::Mutation::Apply),
        (PatchType::JsonPatch, None, Some(patch)) => compiler
            .compile(&format!("{place}.jsonPatch.expression"), &patch.expression, Wanted::List)
            .map(program::Mutation::JsonPatch),
        (PatchType::ApplyConfiguration, ..) => {
            Err(wrong(place, "this `patchType` takes only `applyConfiguration`"))
        }
        (PatchType::JsonPatch, ..) => Err(wrong(place, "this `patchType` takes only `jsonPatch`")),
    }
}

fn validation(
    compiler: &mut Compiler,
    place: &str,
    rule: &settings::Validation,
) -> Result<program::Validation> {
    let message = rule.message.as_deref().map(str::trim).filter(|message| !message.is_empty());
    Ok(program::Validation {
        test: compiler.compile(&format!("{place}.expression"), &rule.expression, Wanted::Bool)?,
        message: message
            .map_or_else(|| format!("failed expression: {}", rule.expression.trim()), str::to_owned),
        computed_message: compiler.optional(
            place,
            "messageExpression",
            &rule.message_expression,
            Wanted::Text,
        )?,
        reason: rule.reason.as_ref().map(|reason| format!("{reason:?}")),
    })
}

fn placement(
    compiler: &mut Compiler,
    place: &str,
    rule: &settings::PlacementRule,
) -> Result<program::PlacementRule> {
    // JSON is CEL too.
    let mut either =
        |name: &str, fixed: Option<Value>, computed: &Option<String>, wanted| match (fixed, computed) {
            (Some(_), Some(_)) => Err(wrong(place, format!("give either `{name}` or `{name}Expression`"))),
            (Some(fixed), None) => compiler.optional(place, name, &Some(fixed.to_string()), wanted),
            (None, computed) => compiler.optional(place, &format!("{name}Expression"), computed, wanted),
        };
    let labels = |name: &str, labels: &Option<BTreeMap<String, Value>>| {
        let labels = labels.as_ref().map(|labels| json!(labels));
        let problem = labels.as_ref().and_then(|labels| crate::run::node_rules(labels).err());
        problem.map_or(Ok(labels), |why| Err(wrong(&format!("{place}.{name}"), why)))
    };
    let require =
        either("require", labels("require", &rule.require)?, &rule.require_expression, Wanted::Map)?;
    let prefer = either("prefer", labels("prefer", &rule.prefer)?, &rule.prefer_expression, Wanted::Map)?;
    let priority =
        either("priority", rule.priority.map(Value::from), &rule.priority_expression, Wanted::Int)?;
    let weight = u8::try_from(rule.weight.unwrap_or(50)).ok().filter(|weight| (1..=100).contains(weight));
    let places = [&require, &prefer, &priority].iter().any(|it| it.is_some()) || !rule.tolerate.is_empty();
    match (places || rule.priority_class.is_some(), &rule.defer) {
        (false, None) => {
            Err(wrong(place, "give `require`, `prefer`, `tolerate`, `priority`, `priorityClass` or `defer`"))
        }
        (true, Some(_)) => {
            Err(wrong(place, "a deferred job isn't placed: move `defer` to a rule of its own"))
        }
        (_, None) if rule.retry_after_seconds.is_some() => {
            Err(wrong(place, "`retryAfterSeconds` goes with `defer`"))
        }
        _ if rule.weight.is_some() && prefer.is_none() => Err(wrong(place, "`weight` goes with `prefer`")),
        _ => Ok(program::PlacementRule {
            when: compiler.optional(place, "when", &rule.when, Wanted::Bool)?,
            require,
            prefer,
            weight: weight.ok_or_else(|| wrong(&format!("{place}.weight"), "use 1 to 100"))?,
            tolerate: rule.tolerate.clone(),
            priority_class: rule.priority_class.clone(),
            priority,
            defer: rule.defer.clone().map(|message| (message, rule.retry_after_seconds.unwrap_or(60))),
        }),
    }
}

fn state(compiler: &mut Compiler, place: &str, rule: &settings::StateRule) -> Result<program::StateRule> {
    if let Some(Err(why)) = rule.reason.as_deref().map(check_reason) {
        return Err(wrong(&format!("{place}.reason"), why.to_string().trim_start_matches("settings: ")));
    } else if rule.retryable.is_none()
        && [&rule.reason, &rule.message, &rule.message_expression] == [&None; 3]
    {
        return Err(wrong(place, "give `reason`, `message` or `retryable`"));
    }
    Ok(program::StateRule {
        when: compiler.compile(&format!("{place}.when"), &rule.when, Wanted::Bool)?,
        reason: rule.reason.clone(),
        message: rule.message.clone(),
        computed_message: compiler.optional(
            place,
            "messageExpression",
            &rule.message_expression,
            Wanted::Text,
        )?,
        retryable: rule.retryable,
    })
}
