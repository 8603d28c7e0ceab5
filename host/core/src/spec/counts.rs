//! How many items of each kind a request, a tenant's defaults and a pod may have.

/// Environment variables of one container, secret ones included.
pub(crate) const VARIABLES: usize = 5000;
/// Volumes, and one container's mounts.
pub(crate) const VOLUMES: usize = 1000;
/// Labels, annotations, or keys of a node selector.
pub(crate) const KEYS: usize = 2000;
/// Words of a command, or of its arguments.
pub(crate) const WORDS: usize = 20_000;
/// Tolerations, or pull secrets.
pub(crate) const ITEMS: usize = 500;
/// Containers of all kinds.
pub(crate) const CONTAINERS: usize = 100;
/// Patterns in one of a tenant's limits, or grants in one list.
pub(crate) const PATTERNS: usize = 1000;

/// What to say if `count` is over `most`.
pub(crate) fn excess(count: usize, most: usize) -> Option<String> {
    (count > most).then(|| format!("there are {count}, and the limit is {most}: use fewer"))
}
