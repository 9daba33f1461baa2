//! Finding the same function in two builds.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use caliper_model::Language;
use itertools::Itertools;
use regex::Regex;

use super::{folders, namesakes};
use crate::catalog::{self, Catalog, Function};
use crate::identity::labelled;
use crate::ids::{FunctionId, Intern, Interner, Items};

/// Stands for all the code without a symbol in a module that was rebuilt.
pub const UNNAMED: &str = "[unnamed]";
/// Of the modules that only one side has, this many are tried as each other's new names.
const MAX_STRAYS: usize = 200;

/// A function as both sides know it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MatchedFunction {
    pub module: String,
    pub name: String,
    pub language: Language,
}

pub struct Matching {
    pub functions: Vec<MatchedFunction>,
    /// For each side, the index into `functions` of each of its catalog's functions.
    pub indices: [Items<FunctionId, u32>; 2],
    /// The modules that have another name on the new side.
    pub renamed: BTreeMap<String, String>,
}

/// What one side has under one module name.
#[derive(Default)]
struct Module<'a> {
    builds: BTreeSet<Option<&'a str>>,
    functions: HashSet<&'a str>,
}

impl Matching {
    pub fn new(catalogs: [&Catalog; 2]) -> Self {
        let followed = followed_definitions(catalogs);
        let names = catalogs.map(source_names);
        let [base, new] = [0, 1].map(|side| modules(catalogs[side], &names[side]));
        let renamed = renamed(&base, &new);
        let is_one_build = |module: &catalog::Module| {
            [&base, &new].iter().all(|side| {
                let builds = side
                    .get(&*module.name)
                    .into_iter()
                    .flat_map(|own| &own.builds);
                module.build_id.is_some() && builds.eq([&module.build_id.as_deref()])
            })
        };
        // Each function's module, name and definition, as far as they count.
        let keys = [0, 1].map(|side| {
            let key = |id: FunctionId| {
                let function = &catalogs[side].functions[id];
                let moved = followed.get(&id).filter(|_| side == 0);
                let module = catalogs[side].module_of(id);
                let (name, definition) = match &names[side][id] {
                    Some(name) => (
                        name.as_str(),
                        moved.unwrap_or(&function.definition).as_str(),
                    ),
                    // An address means the same on both sides only in one and the same build.
                    None if is_one_build(module) => (function.name.as_str(), ""),
                    None => (UNNAMED, ""),
                };
                let shared = renamed.get(&module.name).unwrap_or(&module.name);
                (
                    (shared, name, module.language, is_one_build(module)),
                    definition,
                )
            };
            Vec::from_iter(catalogs[side].functions.iter().map(|(id, _)| key(id)))
        });
        let mut definitions: HashMap<_, [BTreeSet<&str>; 2]> = HashMap::new();
        for (side, keys) in keys.iter().enumerate() {
            for (key, definition) in keys {
                definitions.entry(key).or_default()[side].insert(definition);
            }
        }
        let labels = definitions
            .iter()
            .map(|(key, sides)| (*key, namesakes::labels(sides, key.3)));
        let labels: HashMap<_, _> = labels.collect();
        let mut functions = Interner::default();
        let indices = [0, 1].map(|side| {
            let indices = keys[side].iter().map(|(key, definition)| {
                functions.intern(MatchedFunction {
                    module: key.0.clone(),
                    name: labelled(key.1, labels[key][side][definition]),
                    language: key.2,
                })
            });
            indices.collect()
        });
        Self {
            functions: functions.into_iter().collect(),
            indices,
            renamed,
        }
    }
}

/// The definitions that the base's functions have on the new side, where their scripts moved.
fn followed_definitions(catalogs: [&Catalog; 2]) -> HashMap<FunctionId, String> {
    /// Each function of a runtime, with its file and the rest of its definition.
    fn scripted(catalog: &Catalog) -> impl Iterator<Item = (FunctionId, (&str, &str))> {
        let functions = catalog.functions.iter();
        let functions = functions.filter(|&(id, _)| catalog.module_of(id).language.is_runtime());
        functions.map(|(id, Function { definition, .. })| {
            let file = definition.trim_end_matches(|c: char| c.is_ascii_digit());
            let file = file.strip_suffix(':').unwrap_or(definition);
            (id, definition.split_at(file.len()))
        })
    }
    let files = catalogs.map(|side| scripted(side).map(|(_, (file, _))| file).collect());
    let moved = folders::moved(&files);
    let follow = |(id, (file, rest))| Some((id, format!("{}{rest}", moved.get(file)?)));
    scripted(catalogs[0]).filter_map(follow).collect()
}

/// The name in the source of each function, or `None` for one that is known only by its address.
type Names = Items<FunctionId, Option<String>>;

fn source_names(catalog: &Catalog) -> Names {
    let mut names = catalog.functions.map(|_| None);
    for frame in catalog.frames.values() {
        let known = frame.named || catalog.modules[frame.module].folded;
        let named = &frame.positions[..frame.positions.len() - usize::from(!known)];
        for &position in named {
            let name = catalog.functions[position.function].plain_name();
            // Go's `main.cold` is a function of package main.
            let is_go = matches!(catalog.file_of(position), Some(file) if file.ends_with(".go"));
            let is_runtime = catalog.modules[frame.module].language.is_runtime();
            let plain = || {
                if is_go || is_runtime {
                    name.into()
                } else {
                    source_name(name)
                }
            };
            names[position.function].get_or_insert_with(plain);
        }
    }
    names
}

/// Without what a compiler adds to the copies and parts that it makes of a function, or the JVM
/// to the class of a lambda.
fn source_name(name: &str) -> String {
    static ADDED: LazyLock<Regex> = LazyLock::new(|| {
        let numbered = "isra|constprop|part|cold|lto_priv|localalias|specialized|llvm|__uniq|clone";
        let suffix = format!(r"(?:\.(?:(?:{numbered})\.[0-9]+|cold|localalias|[0-9]+))+");
        let pattern = format!(
            r"(?: \[clone \.[^\]]*\])+$|{suffix}$|(\$\$Lambda)(?:\$[0-9]+)?[/.]0x[0-9a-f]+"
        );
        Regex::new(&pattern).expect("the pattern is a constant")
    });
    match ADDED.replace_all(name, "$1") {
        rest if rest.is_empty() || name.starts_with('[') => name.to_owned(),
        rest => rest.into_owned(),
    }
}

fn modules<'a>(catalog: &'a Catalog, names: &'a Names) -> HashMap<&'a str, Module<'a>> {
    let mut modules: HashMap<&str, Module> = HashMap::new();
    for (id, name) in names.iter() {
        let module = catalog.module_of(id);
        let entry = modules.entry(&module.name).or_default();
        entry.builds.insert(module.build_id.as_deref());
        // A language is never another one renamed.
        (entry.functions).extend(name.as_deref().filter(|_| !module.language.is_runtime()));
    }
    modules
}

/// Pairs modules that only one side has, such as `app-v1` and `app-v2`, where they have at least
/// half of the smaller one's functions in common.
fn renamed(base: &HashMap<&str, Module>, new: &HashMap<&str, Module>) -> BTreeMap<String, String> {
    fn strays<'a>(
        of: &'a HashMap<&str, Module>,
        other: &HashMap<&str, Module>,
    ) -> Vec<(&'a str, &'a HashSet<&'a str>)> {
        let only = of.iter().filter(|(name, _)| !other.contains_key(*name));
        let only = only.map(|(name, module)| (*name, &module.functions));
        let only = only.sorted_by_key(|&(name, functions)| (Reverse(functions.len()), name));
        only.take(MAX_STRAYS).collect()
    }
    let (mut pairs, arrivals) = (Vec::new(), strays(new, base));
    for (old_name, old) in strays(base, new) {
        for &(new_name, new) in &arrivals {
            let common = old.intersection(new).count();
            if common > 0 && 2 * common >= old.len().min(new.len()) {
                let [a, b] =
                    [old_name, new_name].map(|name| &name[..name.floor_char_boundary(100)]);
                let distance = strsim::levenshtein(a, b);
                pairs.push((Reverse(common), distance, old_name, new_name));
            }
        }
    }
    pairs.sort_unstable();
    let (mut renamed, mut taken) = (BTreeMap::new(), HashSet::new());
    for (_, _, old, new) in pairs {
        if !renamed.contains_key(old) && taken.insert(new) {
            renamed.insert(old.to_owned(), new.to_owned());
        }
    }
    renamed
}

#[cfg(test)]
mod tests {
    use super::source_name;

    #[test]
    fn compiler_suffixes_go_and_other_dots_stay() {
        for (name, expected) in [
            ("parse.isra.0", "parse"),
            ("parse.constprop.0.isra.12.cold", "parse"),
            ("parse.part.3", "parse"),
            ("nested.1", "nested"),
            ("ns::f(int) [clone .isra.0] [clone .cold]", "ns::f(int)"),
            ("App$$Lambda$14/0x0000000800c01208.run", "App$$Lambda.run"),
            ("parser.part", "parser.part"),
            ("[libc.so.6]", "[libc.so.6]"),
            (".cold", ".cold"),
        ] {
            assert_eq!(source_name(name), expected);
        }
    }
}
