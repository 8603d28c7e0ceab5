//! Pulls images through mirrors.

use std::collections::BTreeMap;

use hodei_plugin_sdk::{Context, Error, Grants, Plugin, Pod, Result, export};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Mirror {
    /// From a registry, with or without a path, to what replaces it. The longest match wins.
    mirrors: BTreeMap<String, String>,
}

/// `image` with the registry that it implies.
fn qualified(image: &str) -> String {
    let (registry, path) = match image.split_once('/') {
        Some(("index.docker.io", path)) => ("docker.io", path),
        Some((host, path)) if host == "localhost" || host.contains(['.', ':']) => (host, path),
        _ => ("docker.io", image),
    };
    let library = if registry == "docker.io" && !path.contains('/') { "library/" } else { "" };
    format!("{}/{library}{path}", registry.to_ascii_lowercase())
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
        if self.mirrors.values().any(|mirror| below(&image, mirror).is_some()) {
            return None;
        }
        let matches = self.mirrors.iter().filter_map(|(from, to)| Some((to, below(&image, from)?)));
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
        Ok(Grants::new().containers("image"))
    }

    fn customize(&self, _: &Context, pod: &Pod) -> Result {
        for container in pod.containers()? {
            if let Some(image) = self.rewrite(&container.image()?) {
                container.set_image(&image)?;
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
