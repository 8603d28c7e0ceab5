//! What expressions can read. Each part is asked of the host only if one of them does.

use std::{collections::BTreeSet, mem::ManuallyDrop, sync::Arc, time::UNIX_EPOCH};

use cel::{Env, common::types::CelTimestamp};
use hodei_plugin_sdk::{Context, Origin, Pod, Result, Value, cluster, json};

use super::{evaluate::Evaluator, object::Object};
use crate::{
    library,
    program::{Expression, Input, Params, Program},
};

pub struct Scope<'a> {
    program: &'a Program,
    context: &'a Context<'a>,
    pod: &'a Pod<'a>,
    /// As with the program, freeing it would be wasted.
    env: ManuallyDrop<Arc<Env>>,
    pub origin: Origin,
    pub object: Object<'a>,
    pub proposed: Value,
    params: Value,
    /// Each read of it reaches the API server.
    namespace: Option<Value>,
}

impl<'a> Scope<'a> {
    pub fn new(program: &'a Program, context: &'a Context, pod: &'a Pod) -> Result<Self> {
        // Macros were expanded at load.
        let env = library::extend(Env::default().with_stdlib(), program.libraries.iter().copied())?;
        let (env, origin) = (ManuallyDrop::new(env.into()), context.origin()?);
        let params = match &program.params {
            None => Value::Null,
            Some(Params::Json(json)) => serde_json::from_str(json)?,
            Some(Params::ConfigMap { name, .. }) => cluster::config_map(name)?.map_or(Value::Null, |data| {
                let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
                without_empty_maps(map, "")
            }),
        };
        let object = Object::new(pod, origin.main_container.clone());
        Ok(Self {
            program,
            context,
            pod,
            env,
            origin,
            object,
            proposed: Value::Null,
            params,
            namespace: None,
        })
    }

    pub fn has_params(&self) -> bool {
        !self.params.is_null()
    }

    /// What can evaluate these expressions, on the pod as it is now.
    pub fn evaluator<'e>(
        &mut self,
        expressions: impl IntoIterator<Item = &'e Expression>,
    ) -> Result<Evaluator> {
        let inputs: BTreeSet<_> = expressions.into_iter().flat_map(|it| &it.inputs).collect();
        let mut evaluator = Evaluator::new(Arc::clone(&self.env));
        for input in &inputs {
            match input {
                Input::Object(steps) => self.object.fetch(steps)?,
                Input::Request => evaluator.set("request", self.request()?),
                Input::Namespace => evaluator.set("namespaceObject", self.namespace()?),
                Input::Params => evaluator.set("params", self.params.clone()),
                Input::Worker => evaluator.set("worker", self.worker()?),
                Input::Now => {
                    let now = chrono::DateTime::UNIX_EPOCH + self.context.now().duration_since(UNIX_EPOCH)?;
                    evaluator.bind("now", Box::new(CelTimestamp::from(now.fixed_offset())));
                }
                Input::Variable(_) => {}
            }
        }
        evaluator.set("object", self.object.as_kubernetes_shows_it());
        evaluator.set("oldObject", Value::Null);
        evaluator.set("proposed", self.proposed.clone());
        for input in inputs {
            if let Input::Variable(index) = input {
                evaluator.declare(*index, &self.program.variables[*index]);
            }
        }
        Ok(evaluator)
    }

    fn request(&self) -> Result<Value> {
        let text = |path| self.pod.get::<String>(path).map(Option::unwrap_or_default);
        let [kind, resource] = [("kind", "Pod"), ("resource", "pods")]
            .map(|(field, name)| json!({"group": "", "version": "v1", field: name}));
        Ok(json!({
            "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
            "name": text("metadata.name")?, "namespace": text("metadata.namespace")?,
            "operation": "CREATE", "dryRun": self.origin.dry_run, "uid": "",
            "userInfo": self.origin.user_info.clone().unwrap_or_else(|| json!({"username": "", "groups": []})),
            "options": {"apiVersion": "meta.k8s.io/v1", "kind": "CreateOptions"},
        }))
    }

    fn namespace(&mut self) -> Result<Value> {
        if self.namespace.is_none() {
            let cluster::Namespace { name, mut labels, annotations, .. } = cluster::namespace()?;
            labels.insert("kubernetes.io/metadata.name".into(), name.clone());
            let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
            self.namespace = Some(without_empty_maps(json!({"metadata": metadata}), "/metadata"));
        }
        Ok(self.namespace.clone().unwrap_or_default())
    }

    fn worker(&self) -> Result<Value> {
        let mut ancestors = self.context.tenant_path();
        let (tenant, container) =
            (ancestors.pop(), self.origin.main_container.as_deref().unwrap_or("worker"));
        let mut worker = json!({"tenant": tenant, "ancestors": ancestors, "container": container, "attempt": self.context.attempt()});
        if let Some(it) = self.context.previous_outcome()? {
            worker["previousOutcome"] = json!({"reason": it.reason, "message": it.message, "exitCode": it.exit_code, "retryable": it.retryable});
        }
        Ok(worker)
    }
}

/// Kubernetes leaves them out, and `has` can tell.
fn without_empty_maps(mut object: Value, pointer: &str) -> Value {
    if let Some(Value::Object(fields)) = object.pointer_mut(pointer) {
        fields.retain(|_, value| value.as_object().is_none_or(|map| !map.is_empty()));
    }
    object
}
