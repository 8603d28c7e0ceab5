//! Every mistake in a configuration at once. Loading stops at the first stage that finds any, so this goes on from there.

use std::path::Path;

use hodei_k8s_core::{
    config::{ConfigErrors, Document},
    tenant::set_flaws_aside,
};

use super::trial_renders;
use crate::{Configuration, ProviderError, Renderer, WorkerId, policy::salvage};

/// What [`Renderer::check`] has found.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Findings {
    /// Why some tenant or pool could make no worker.
    pub errors: Vec<String>,
    /// What is probably not meant.
    pub warnings: Vec<String>,
}

impl Renderer {
    /// Renders each pool's template, and made-up requests for each tenant, to find what loading alone doesn't show.
    pub async fn check(&self) -> Findings {
        let config = self.plugins().configuration();
        let (mut warnings, mut errors) = trial_renders::findings(self, &config).await;
        for tenant in &config.tenants {
            for field in tenant.grantable.write.iter().flatten().filter_map(|grant| grant.unknown_field()) {
                let why = format!(
                    "grantable: `{field}` is no field that the guard knows: remove it, unless your Kubernetes has it"
                );
                warnings.push(tenant.problem(why).to_string());
            }
        }
        errors.add(in_templates(self, &config).await);
        Findings { errors: errors.sorted().lines(), warnings }
    }
}

/// What is wrong with the pods that the pools' templates give.
async fn in_templates(renderer: &Renderer, config: &Configuration) -> ConfigErrors {
    let mut problems = ConfigErrors::default();
    for pool in &config.pools {
        // A plugin may refuse only because it sees no cluster here.
        match renderer.render(&pool.template.request(WorkerId::random(), &pool.tenant)).await {
            Err(ProviderError::Violations(all)) => {
                problems.add(all.iter().map(|one| pool.problem(format_args!("template: {one}"))).collect())
            }
            Err(ProviderError::InvalidRequest(why)) => {
                problems.add(pool.problem(format_args!("template.{why}")))
            }
            _ => {}
        }
    }
    problems
}

/// Everything that is wrong with the files at `path`, in the order in which it is written. It needs no cluster.
///
/// `adjust` makes the changes that you would make after [`load`](crate::load).
pub async fn find_mistakes(path: &Path, adjust: impl FnOnce(&mut Configuration) + Send) -> Vec<String> {
    let (mut mistakes, rest) = salvage(path);
    // With resources, what a file names may be in the cluster.
    if let Some(mut config) =
        rest.map(|mut config| (adjust(&mut config), config).1).filter(|it| !it.provider.custom_resources)
    {
        mistakes.add(set_flaws_aside(&mut config));
        mistakes.add(match Renderer::load(config).await {
            // No trial renders: what was set aside may be just what a plugin needs.
            Ok(Ok(renderer)) => in_templates(&renderer, &renderer.plugins().configuration()).await,
            Ok(Err(errors)) => errors,
            Err(error) => ConfigErrors::new(error),
        });
    }
    mistakes.sorted().lines()
}
