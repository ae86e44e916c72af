//! Checks that the workspace's modules form layers, with no circle of imports at any level.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use syn::{Item, UseTree, Visibility, visit::Visit};

const CRATES: [&str; 5] = ["format", "shared", "local", "console", "cli"];

/// A path from the root of its crate, such as `["write", "plan", "Plan"]`.
type ModulePath = Vec<String>;

/// What one file declares and uses. Unit tests are left out, because they may use anything.
#[derive(Default)]
struct Module {
    children: Vec<String>,
    /// Each imported name, with the path that it stands for as that is written.
    imports: BTreeMap<String, ModulePath>,
    /// Each path in the file's code and in its private imports, as it is written.
    paths: Vec<ModulePath>,
}

fn is_for_tests(attributes: &[syn::Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        attribute.path().is_ident("cfg")
            && attribute.parse_args::<syn::Ident>().is_ok_and(|name| name == "test")
    })
}

/// Returns each name that a `use` item binds, with its path.
fn names_in(tree: &UseTree, prefix: &[String]) -> Vec<(String, ModulePath)> {
    let with = |name: &syn::Ident| {
        if name == "self" { prefix.to_vec() } else { [prefix, &[name.to_string()]].concat() }
    };
    match tree {
        UseTree::Path(path) => names_in(&path.tree, &with(&path.ident)),
        UseTree::Group(group) => {
            group.items.iter().flat_map(|tree| names_in(tree, prefix)).collect()
        }
        UseTree::Name(name) => {
            let path = with(&name.ident);
            vec![(path.last().unwrap().clone(), path)]
        }
        UseTree::Rename(rename) => vec![(rename.rename.to_string(), with(&rename.ident))],
        UseTree::Glob(_) => vec![("*".into(), prefix.to_vec())],
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if is_for_tests(&module.attrs) => {}
            Item::Mod(module) if module.content.is_none() => {
                self.children.push(module.ident.to_string())
            }
            Item::Use(import) => {
                for (name, path) in names_in(&import.tree, &[]) {
                    // A re-export is only a signpost, so it does not make the file depend on
                    // anything.
                    if matches!(import.vis, Visibility::Inherited) {
                        self.paths.push(path.clone());
                    }
                    self.imports.insert(name, path);
                }
            }
            _ => syn::visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    // The path in `pub(super)` or `pub(in crate::store)` is no use of that module.
    fn visit_visibility(&mut self, _: &Visibility) {}
}

struct Crate(BTreeMap<ModulePath, Module>);

impl Crate {
    /// Reads a module and all modules below it. `source_of` returns the text of a module's file.
    fn read(source_of: &dyn Fn(&[String]) -> String) -> Self {
        let mut modules = BTreeMap::new();
        let mut unread = vec![ModulePath::new()];
        while let Some(path) = unread.pop() {
            let mut module = Module::default();
            module.visit_file(&syn::parse_file(&source_of(&path)).unwrap());
            unread.extend(
                module
                    .children
                    .iter()
                    .map(|child| [path.as_slice(), std::slice::from_ref(child)].concat()),
            );
            modules.insert(path, module);
        }
        Self(modules)
    }

    fn of_workspace(name: &str) -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src");
        Self::read(&|path| {
            let stem = root.join(PathBuf::from_iter(path));
            let files = [
                stem.with_extension("rs"),
                stem.join("mod.rs"),
                stem.join("lib.rs"),
                stem.join("main.rs"),
            ];
            files.iter().find_map(|file| fs::read_to_string(file).ok()).unwrap()
        })
    }

    /// Returns the module that defines what `path` names in module `from`, following imports and
    /// re-exports. Anything that is not found further on counts as defined in the module reached so
    /// far.
    fn defining_module(&self, from: &[String], path: &[String]) -> ModulePath {
        let Some((first, rest)) = path.split_first() else { return from.to_vec() };
        let module = &self.0[from];
        let import = module.imports.get(first);
        match first.as_str() {
            "crate" => self.defining_module(&[], rest),
            "super" => self.defining_module(&from[..from.len() - 1], rest),
            "self" => self.defining_module(from, rest),
            // A module and a function that it re-exports can have the same name.
            _ if module.children.contains(first) && (import.is_none() || !rest.is_empty()) => {
                self.defining_module(&[from, std::slice::from_ref(first)].concat(), rest)
            }
            _ => match import {
                Some(import) if import[0] != *first || module.children.contains(first) => {
                    self.defining_module(from, &[import, rest].concat())
                }
                _ => from.to_vec(),
            },
        }
    }

    /// Returns which parts of each folder use which others. A part is a file, a folder, or the
    /// folder's own `mod.rs`.
    fn dependencies(&self) -> BTreeSet<(ModulePath, ModulePath)> {
        let mut edges = BTreeSet::new();
        for (from, module) in &self.0 {
            for path in &module.paths {
                // A lone name in the code is a variable, or has an import that is counted by
                // itself.
                if path.len() == 1 && !module.imports.contains_key(&path[0]) {
                    continue;
                }
                let to = self.defining_module(from, path);
                let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
                let part = |path: &[String]| {
                    let name = path.get(shared).cloned().unwrap_or("mod".into());
                    [&path[..shared], &[name]].concat()
                };
                if to != *from {
                    edges.insert((part(from), part(&to)));
                }
            }
        }
        edges
    }

    /// Returns the dependencies that are part of a circle, or lie between two circles.
    fn circles(&self) -> Vec<String> {
        let mut edges = self.dependencies();
        loop {
            let users = BTreeSet::from_iter(edges.iter().map(|(from, _)| from.clone()));
            let used = BTreeSet::from_iter(edges.iter().map(|(_, to)| to.clone()));
            let before = edges.len();
            edges.retain(|(from, to)| used.contains(from) && users.contains(to));
            if edges.len() == before {
                return edges
                    .iter()
                    .map(|(from, to)| format!("{} uses {}", from.join("/"), to.join("/")))
                    .collect();
            }
        }
    }
}

#[test]
fn a_circle_is_found_inside_a_folder_and_through_a_re_export() {
    let sample = |leaf: &'static str| {
        Crate::read(&move |path| {
            let source = match path.join("/").as_str() {
                "" => "mod folder;",
                "folder" => "mod a; mod b; pub use a::A;",
                "folder/a" => "pub struct A(super::b::B);",
                _ => leaf,
            };
            source.into()
        })
    };
    assert_eq!(sample("pub struct B;").circles(), [""; 0]);
    assert_eq!(
        sample("use crate::folder::A; pub struct B(Box<A>);").circles(),
        ["folder/a uses folder/b", "folder/b uses folder/a"]
    );
}

#[test]
fn no_crate_has_a_circle_of_imports() {
    for name in CRATES {
        let circles = Crate::of_workspace(name).circles();
        assert!(circles.is_empty(), "{name} has a circle:\n{}", circles.join("\n"));
    }
}

#[test]
fn a_library_module_imports_only_from_those_declared_before_it() {
    for name in ["format", "shared"] {
        let library = Crate::of_workspace(name);
        let layers = &library.0[&ModulePath::new()].children;
        let layer_of = |path: &ModulePath| layers.iter().position(|layer| *layer == path[0]);
        let edges =
            Vec::from_iter(library.dependencies().into_iter().filter(|(from, _)| from.len() == 1));
        assert!(edges.len() > layers.len(), "the imports of {name} were not understood");
        for (from, to) in edges {
            assert!(
                layer_of(&to) < layer_of(&from),
                "in {name}, {} imports from {}",
                from[0],
                to[0]
            );
        }
    }
}

#[test]
fn the_format_crate_depends_on_no_aws_crate() {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).join("../format/Cargo.toml");
    let manifest = fs::read_to_string(manifest).unwrap();
    let forbidden = ["aws", "lambda", "forebay-"];
    assert_eq!(
        manifest.lines().find(|line| forbidden.iter().any(|name| line.starts_with(name))),
        None
    );
}
