//! A change that leaves every tenant and plugin where it is, and so concerns only the trees that hold the edited ones.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{EffectiveTenant, Forest, Trees, flaws::pool_flaws};
use crate::{
    config::{Configuration, Plugin, Tenant},
    value::Name,
};

/// The difference between two configurations that have the same [`Trees`].
#[derive(Debug)]
pub struct Edit<'a> {
    new: &'a Configuration,
    /// The places of the edited documents, in ascending order.
    tenants: Vec<usize>,
    plugins: Vec<usize>,
    /// The edited tenants and their descendants.
    resolved: HashMap<&'a Name, Arc<EffectiveTenant>>,
    /// The top-level tenants whose trees it touches.
    pub trees: HashSet<Name>,
}

/// The places at which the lists differ. `None` if an item has come or gone, or one doesn't `stay`.
fn edited<T: PartialEq>(old: &[T], new: &[T], stays: impl Fn(&T, &T) -> bool) -> Option<Vec<usize>> {
    let pairs = (old.len() == new.len()).then(|| old.iter().zip(new).enumerate())?;
    pairs.filter(|(_, (old, new))| old != new).map(|(at, (old, new))| stays(old, new).then_some(at)).collect()
}

fn has_same_place(old: &Tenant, new: &Tenant) -> bool {
    (&old.name, &old.parent, &old.namespace, &old.doubt)
        == (&new.name, &new.parent, &new.namespace, &new.doubt)
}

impl<'a> Edit<'a> {
    /// What leads from `old`, with its `forest` and `trees`, to `new`.
    ///
    /// `None` if that takes more than an edit, or if a tenant or a pool is wrong. Resolving `new` whole then says why.
    pub fn between(
        old: &Configuration,
        (forest, trees): (&Forest, &Trees),
        new: &'a Configuration,
    ) -> Option<Self> {
        let has_same_settings =
            (&old.id, &old.provider, &old.overrides) == (&new.id, &new.provider, &new.overrides);
        if !has_same_settings || !forest.in_doubt().is_empty() {
            return None;
        }
        let tenants = edited(&old.tenants, &new.tenants, has_same_place)?;
        let plugins = edited(&old.plugins, &new.plugins, |old: &Plugin, new| old.id() == new.id())?;
        let owners = plugins.iter().filter_map(|at| new.plugins[*at].tenant.as_ref());
        let touched = tenants.iter().map(|at| &new.tenants[*at].name).chain(owners);
        let tops: HashSet<_> = touched.filter_map(|name| Some(forest.find(name)?.top().clone())).collect();

        let (root, mut resolved) = (EffectiveTenant::root(&new.provider), HashMap::new());
        for at in tops.iter().filter_map(|top| trees.by_top.get(top)).flat_map(|tree| &tree.documents) {
            let (tenant, mut problems) = (&new.tenants[*at], Vec::new());
            let has_new_parent = tenant.parent.as_ref().is_some_and(|name| resolved.contains_key(name));
            if has_new_parent || tenants.binary_search(at).is_ok() {
                let parent: &EffectiveTenant = match &tenant.parent {
                    Some(name) => resolved.get(name).or(forest.find(name))?,
                    None => &root,
                };
                let child = parent.child(tenant, forest.find(&tenant.name)?.owns_namespace, &mut problems);
                resolved.insert(&tenant.name, problems.is_empty().then(|| Arc::new(child))?);
            }
        }
        let flaws = pool_flaws(&new.pools, |name| resolved.get(name).map_or_else(|| forest.get(name), Ok));
        flaws.is_empty().then_some(Self { new, tenants, plugins, resolved, trees: tops })
    }

    /// Makes the old configuration and its forest the new ones.
    pub fn apply(self, config: &mut Configuration, forest: &mut Forest) {
        self.tenants.into_iter().for_each(|at| config.tenants[at].clone_from(&self.new.tenants[at]));
        self.plugins.into_iter().for_each(|at| config.plugins[at].clone_from(&self.new.plugins[at]));
        config.pools.clone_from(&self.new.pools);
        self.resolved.into_values().for_each(|tenant| forest.replace(tenant));
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::testing::{configuration, yaml};

    const TENANTS: [(&str, &str); 6] = [
        ("leaf", "parent: middle"),
        ("middle", "parent: top, namespace: own"),
        ("top", "limits: {maxLifetime: 2h}"),
        ("sibling", "parent: top"),
        ("other", ""),
        ("guest", "parent: default"),
    ];
    const FIELDS: [&str; 6] = [
        "quota: {workers: 1}",
        "limits: {maxLifetime: 1h}",
        "limits: {maxLifetime: 3h}",
        "limits: {podSecurity: privileged, secrets: [a]}",
        "defaults: {labels: {a: b}}, weight: 2",
        "timeouts: {setup: 0s}",
    ];

    fn resolved() -> (Configuration, Forest, Trees) {
        let config = configuration("", &TENANTS);
        let forest = Forest::resolve(&config).unwrap();
        let trees = Trees::of(&config, &forest);
        (config, forest, trees)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn an_edit_gives_what_resolving_everything_gives(edits in vec((0..TENANTS.len(), 0..FIELDS.len()), 0..4)) {
            let (mut old, mut forest, trees) = resolved();
            let mut new = old.clone();
            for (at, fields) in edits {
                let Tenant { name, parent, namespace, .. } = new.tenants[at].clone();
                new.tenants[at] = Tenant { name, parent, namespace, ..yaml(FIELDS[fields]) };
            }
            let (edit, whole) = (Edit::between(&old, (&forest, &trees), &new), Forest::resolve(&new));
            prop_assert_eq!(edit.is_some(), whole.is_ok());
            if let Some((edit, whole)) = edit.zip(whole.ok()) {
                edit.apply(&mut old, &mut forest);
                let print = |forest: &Forest| format!("{:?}", Vec::from_iter(forest.iter()));
                prop_assert_eq!((&old.tenants, print(&forest)), (&new.tenants, print(&whole)));
            }
        }
    }

    #[test]
    fn an_edit_touches_only_its_own_tree_and_moves_nothing() {
        let (old, forest, trees) = resolved();
        let touched = |change: fn(&mut Vec<Tenant>)| {
            let mut new = old.clone();
            change(&mut new.tenants);
            let edit = Edit::between(&old, (&forest, &trees), &new)?;
            Some((Vec::from_iter(edit.trees.iter().map(Name::to_string)), edit.resolved.len()))
        };
        assert_eq!(touched(|all| all[1].quota.workers = Some(1)), Some((vec!["top".into()], 2)));
        assert_eq!(touched(|all| all[0].parent = None), None);
        assert_eq!(touched(|all| all[4].namespace = all[1].namespace.clone()), None);
        assert_eq!(touched(|all| all.swap(0, 4)), None);
        assert_eq!(touched(|all| _ = all.pop()), None);
    }
}
