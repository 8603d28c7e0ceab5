//! Pulls images through mirrors.

use std::collections::BTreeMap;

use hodei_plugin_sdk::{Context, Error, Grants, Plugin, Pod, Result, export, key};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Mirror {
    /// From a registry, with or without a path, to what replaces it. The longest match wins.
    mirrors: BTreeMap<String, String>,
}

/// `name`, which begins with a registry, with that in lower case and by its usual name.
fn with_usual_host(name: &str) -> String {
    let (host, rest) = name.split_at(name.find('/').unwrap_or(name.len()));
    match host.to_ascii_lowercase().as_str() {
        "index.docker.io" | "registry-1.docker.io" | "registry.hub.docker.com" | "registry.docker.io" => {
            format!("docker.io{rest}")
        }
        host => format!("{host}{rest}"),
    }
}

/// `image` with the registry that it implies.
fn qualified(image: &str) -> String {
    let has_host =
        image.split_once('/').is_some_and(|(host, _)| host == "localhost" || host.contains(['.', ':']));
    let image = if has_host { with_usual_host(image) } else { format!("docker.io/{image}") };
    match image.strip_prefix("docker.io/") {
        Some(path) if !path.contains('/') => format!("docker.io/library/{path}"),
        _ => image,
    }
}

/// What follows `prefix` in `image`, if `prefix` ends at a boundary there.
fn below<'a>(image: &'a str, prefix: &str) -> Option<&'a str> {
    let prefix = prefix.trim_end_matches('/');
    // After a bare registry, a colon begins a port, not a tag.
    let boundaries: &[char] = if prefix.contains('/') { &['/', ':', '@'] } else { &['/'] };
    image.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with(boundaries))
}

impl Mirror {
    fn rewrite(&self, image: &str) -> Option<String> {
        let image = qualified(image);
        if self.mirrors.values().any(|mirror| below(&image, &with_usual_host(mirror)).is_some()) {
            return None;
        }
        let matches =
            self.mirrors.iter().filter_map(|(from, to)| Some((to, below(&image, &with_usual_host(from))?)));
        matches
            .min_by_key(|(_, rest)| rest.len())
            .map(|(to, rest)| format!("{}{rest}", to.trim_end_matches('/')))
    }
}

impl Plugin for Mirror {
    fn grants(&self) -> Result<Grants> {
        for name in self.mirrors.iter().flat_map(|(from, to)| [from, to]) {
            let host = name.split('/').next().unwrap_or_default();
            if name.contains("://")
                || name.contains([' ', '*'])
                || !(host == "localhost" || host.contains(['.', ':']))
            {
                return Err(Error::fail(format!(
                    "settings: mirrors: write `{name}` as a registry such as docker.io, with no scheme"
                )));
            }
        }
        Ok(Grants::new().containers("image").write("spec.volumes[*].image.reference"))
    }

    fn customize(&self, _: &Context, pod: &Pod) -> Result {
        for container in pod.containers()? {
            if let Some(image) = self.rewrite(&container.image()?) {
                container.set_image(&image)?;
            }
        }
        for path in
            pod.keys("spec.volumes")?.iter().map(|name| format!("spec.volumes{}.image.reference", key(name)))
        {
            if let Some(image) = pod.get::<String>(&path)?.and_then(|image| self.rewrite(&image)) {
                pod.set(&path, image)?;
            }
        }
        Ok(())
    }
}

export!(Mirror: customize);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_wins_and_tags_and_digests_stay() {
        let pairs = [
            ("docker.io", "m.example/hub"),
            ("ghcr.io/acme", "m.example/acme/"),
            ("ghcr.io", "m.example/gh"),
        ];
        let mirror = Mirror { mirrors: pairs.map(|(from, to)| (from.into(), to.into())).into() };
        for (image, rewritten) in [
            ("busybox:1.35", Some("m.example/hub/library/busybox:1.35")),
            ("team/app@sha256:ab", Some("m.example/hub/team/app@sha256:ab")),
            ("ghcr.io/acme/app:1", Some("m.example/acme/app:1")),
            ("ghcr.io/acme-labs/app", Some("m.example/gh/acme-labs/app")),
            ("ghcr.io:5000/app", None),
            ("m.example/hub/library/busybox:1.35", None),
        ] {
            assert_eq!(mirror.rewrite(image).as_deref(), rewritten, "{image}");
        }
    }
}
