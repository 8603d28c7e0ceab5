//! Imports go one way: no crate has a circle of modules, and folders keep the order of docs/architecture.md.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{UseTree, visit::Visit};

use crate::support::*;

/// A module or an item, from the crate's root.
type Steps = Vec<String>;

/// The paths that one module's code names, and the names that its `use` items bind.
#[derive(Default)]
struct Mentions {
    paths: Vec<Steps>,
    bound: BTreeMap<String, Steps>,
}

impl Mentions {
    fn add(&mut self, mut path: Steps, tree: &UseTree) {
        match tree {
            UseTree::Path(step) => self.add([path, vec![step.ident.to_string()]].concat(), &step.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add(path.clone(), tree)),
            UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
                path.extend((ident != "self").then(|| ident.to_string()));
                self.bound.insert(path[path.len() - 1].clone(), path.clone());
                self.paths.push(path);
            }
            UseTree::Glob(_) => self.paths.push(path),
        }
    }
}

impl Visit<'_> for Mentions {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.extend(
            (path.segments.len() > 1)
                .then(|| path.segments.iter().map(|step| step.ident.to_string()).collect()),
        );
        syn::visit::visit_path(self, path);
    }

    /// Only tests are in inline modules.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}
}

struct Crate(BTreeMap<Steps, Mentions>);

impl Crate {
    fn read(src: &Path) -> Self {
        let files = walkdir::WalkDir::new(src).into_iter().map(|entry| entry.unwrap().into_path());
        Self::of(files.filter(|file| file.is_file()).map(|file| {
            (file.strip_prefix(src).unwrap().display().to_string(), fs::read_to_string(&file).unwrap())
        }))
    }

    fn of(files: impl IntoIterator<Item = (String, String)>) -> Self {
        let module = |(file, text): (String, String)| {
            let steps = file.strip_suffix(".rs").filter(|file| !file.contains("test"))?.split('/');
            let mut mentions = Mentions::default();
            mentions.visit_file(&syn::parse_file(&text).unwrap());
            Some((
                steps.filter(|step| !["mod", "lib", "main"].contains(step)).map(String::from).collect(),
                mentions,
            ))
        };
        Self(files.into_iter().filter_map(module).collect())
    }

    /// The module that defines what `path` names in module `from`, through any re-exports. `None` in another crate.
    fn resolve(&self, from: &[String], path: &[String]) -> Option<Steps> {
        let (mut module, rest) = match path[0].as_str() {
            "crate" => (Vec::new(), &path[1..]),
            "self" | "super" => (from.to_vec(), path),
            _ if self.0.contains_key(&[from, &path[..1]].concat()) => (from.to_vec(), path),
            _ => return None,
        };
        for step in rest.iter().filter(|step| *step != "self") {
            match [&module[..], std::slice::from_ref(step)].concat() {
                _ if step == "super" => _ = module.pop(),
                child if self.0.contains_key(&child) => module = child,
                _ => {
                    return self.0[&module]
                        .bound
                        .get(step)
                        .map_or(Some(module.clone()), |target| self.resolve(&module, target));
                }
            }
        }
        Some(module)
    }

    /// Each import, as one between the two siblings that it crosses. A module may use its folder's own items, but not the root's.
    fn imports(&self) -> BTreeSet<(Steps, Steps)> {
        let mut all = BTreeSet::new();
        for (from, mentions) in &self.0 {
            for to in mentions.paths.iter().filter_map(|path| self.resolve(from, path)) {
                let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
                assert!(from.is_empty() || !to.is_empty(), "{from:?} uses an item of the crate's root");
                all.extend(
                    from.get(..=shared).zip(to.get(..=shared)).map(|(from, to)| (from.to_vec(), to.to_vec())),
                );
            }
        }
        all
    }

    /// The imports that are left once every module that is outside all circles has been taken away.
    fn circles(&self) -> BTreeSet<(Steps, Steps)> {
        let mut left = self.imports();
        loop {
            let (importers, imported): (BTreeSet<_>, BTreeSet<_>) = left.iter().cloned().unzip();
            if left.extract_if(.., |(from, to)| !imported.contains(from) || !importers.contains(to)).count()
                == 0
            {
                return left;
            }
        }
    }
}

#[test]
fn no_crate_has_a_circle_of_imports() {
    for folder in fs::read_dir(source("host")).unwrap().map(|entry| entry.unwrap().path()) {
        assert_eq!(Crate::read(&folder.join("src")).circles(), BTreeSet::new(), "{folder:?}");
    }
}

#[test]
fn a_folder_imports_only_those_above_it_in_the_manual() {
    let manual = fs::read_to_string(source("docs/architecture.md")).unwrap();
    for name in ["provider", "core"] {
        let section = manual
            .split(&format!("## Inside the {name} crate"))
            .nth(1)
            .unwrap()
            .split("\n## ")
            .next()
            .unwrap();
        let cells = section.lines().filter_map(|row| row.strip_prefix('|')?.split('|').next());
        let order: Vec<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
        let rank = |folder: &str| {
            order
                .iter()
                .position(|it| *it == folder)
                .unwrap_or_else(|| panic!("{folder} isn't in the manual"))
        };
        for (from, to) in Crate::read(&source(&format!("host/{name}/src")))
            .imports()
            .iter()
            .filter(|(from, _)| from.len() == 1)
        {
            assert!(rank(&to[0]) < rank(&from[0]), "{name}: {from:?} imports {to:?}");
        }
    }
}

#[test]
fn a_circle_is_found_through_a_re_export() {
    let circles = |b: &str| {
        let files = [
            ("lib.rs", "pub use a::A;"),
            ("a/mod.rs", "pub use inner::A;"),
            ("a/inner.rs", "use super::super::b::B;"),
            ("b.rs", b),
        ];
        Crate::of(files.map(|(file, text)| (file.into(), text.into()))).circles().len()
    };
    assert_eq!([circles("pub struct B(crate::A);"), circles("pub struct B;")], [2, 0]);
}
