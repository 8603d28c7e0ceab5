//! Every mistake in a configuration at once. Loading stops at the first stage that finds any, so this goes on from there.

use hodei_k8s::{Configuration, ProviderError, Renderer, WorkerId};

use crate::options::Global;

/// What is wrong with the pods that the pools' templates give.
pub async fn in_templates(renderer: &Renderer, config: &Configuration) -> Vec<String> {
    let mut problems = Vec::new();
    for pool in &config.pools {
        // A plugin may refuse only because it sees no cluster here.
        match renderer.render(&pool.template.request(WorkerId::random(), &pool.tenant)).await {
            Err(ProviderError::Violations(all)) => {
                problems.extend(all.iter().map(|one| pool.problem(format_args!("template: {one}"))))
            }
            Err(ProviderError::InvalidRequest(why)) => {
                problems.push(pool.problem(format_args!("template.{why}")))
            }
            _ => {}
        }
    }
    problems
}

/// `known` and whatever else is wrong with the files, one a line, in the order in which they are written.
pub async fn all(global: &Global, mut known: Vec<String>) -> Vec<String> {
    let Some(path) = global.config.as_deref().filter(|path| path.is_dir() || path.is_file()) else {
        return known;
    };
    let (found, rest) = hodei_k8s::salvage(path, global.control_namespace.is_some());
    known.extend(found);
    if let Some(mut config) = rest {
        config.provider.compiler = config.provider.compiler.or_else(|| std::env::current_exe().ok());
        match Renderer::new(config.clone()).await {
            Ok(renderer) => known.extend(in_templates(&renderer, &config).await),
            Err(error) => known.push(error.to_string()),
        }
    }
    let mut lines = Vec::<String>::new();
    for line in known.iter().flat_map(|problem| problem.lines()) {
        // One that is indented goes on from the line before.
        match lines.last_mut().filter(|_| line.starts_with(' ')) {
            Some(last) => *last += &format!("\n{line}"),
            None => lines.push(line.to_owned()),
        }
    }
    lines.sort_by_cached_key(|line| {
        let mut place = line.split(": ").next().unwrap_or_default().rsplitn(3, ':');
        let [column, number] = [(); 2].map(|()| place.next().and_then(|part| part.parse::<usize>().ok()));
        (place.next().map(str::to_owned), number, column, line.clone())
    });
    lines.dedup();
    lines
}
