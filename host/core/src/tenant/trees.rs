//! Sorts a configuration's documents by top-level tenant, so that one tree can be worked on without reading the others.

use std::collections::HashMap;

use super::Forest;
use crate::{config::Configuration, value::Name};

/// Where the documents of each top-level tenant and its descendants are in one configuration.
#[derive(Debug, Clone, Default)]
pub struct Trees {
    /// By top-level tenant. Tenants that are in doubt are left out.
    pub by_top: HashMap<Name, Tree>,
    /// The plugins that belong to no tree: the provider's own, and those whose tenant is unknown or in doubt.
    pub other_plugins: Vec<usize>,
}

/// A top-level tenant with its descendants.
#[derive(Debug, Clone, Default)]
pub struct Tree {
    /// Their names. `default` may have no document.
    pub tenants: Vec<Name>,
    /// Their plugins' places in the configuration.
    pub plugins: Vec<usize>,
    /// Their own places there, with each parent before its children.
    pub(super) documents: Vec<usize>,
}

impl Trees {
    /// The trees of `config`, which has been resolved into `forest`.
    pub fn of(config: &Configuration, forest: &Forest) -> Self {
        let mut trees = Self::default();
        for tenant in forest.iter() {
            trees.tree(tenant.top()).tenants.push(tenant.name.clone());
        }
        let documents = config.tenants.iter().enumerate();
        let mut documents: Vec<_> =
            documents.filter_map(|(at, it)| Some((at, forest.find(&it.name)?))).collect();
        documents.sort_by_key(|(_, tenant)| tenant.lineage.len());
        for (at, tenant) in documents {
            trees.tree(tenant.top()).documents.push(at);
        }
        for (at, plugin) in config.plugins.iter().enumerate() {
            match plugin.tenant.as_ref().and_then(|name| forest.find(name)) {
                Some(tenant) => trees.tree(tenant.top()).plugins.push(at),
                None => trees.other_plugins.push(at),
            }
        }
        trees
    }

    fn tree(&mut self, top: &Name) -> &mut Tree {
        self.by_top.entry(top.clone()).or_default()
    }
}
