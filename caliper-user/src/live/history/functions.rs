//! Functions, told apart and labelled as in the reports, while more keep coming.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use caliper_model::Symbol;
use caliper_profile::catalog::Module;
use caliper_profile::identity;
use caliper_profile::ids::ModuleId;
use rustc_hash::{FxHashMap, FxHashSet};

/// A digest of a function's module, name and definition, so it holds however often they come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionKey(u64);

pub struct Function {
    pub module: Arc<Module>,
    /// With a label, if it has namesakes.
    pub name: Arc<str>,
    /// The one key that stands for all that are this function, as a compiler's copies of it are.
    pub same_as: FunctionKey,
    definition: String,
}

/// The functions of one name in one module.
struct Namesakes {
    name: Arc<str>,
    keys: Vec<FunctionKey>,
}

#[derive(Default)]
pub struct Functions {
    hasher: RandomState,
    by_key: FxHashMap<FunctionKey, Function>,
    by_name: FxHashMap<u64, Namesakes>,
    unsettled: FxHashSet<u64>,
}

impl Functions {
    pub fn get(&self, key: FunctionKey) -> Option<&Function> {
        self.by_key.get(&key)
    }

    pub fn add(&mut self, module: &Arc<Module>, symbol: &Symbol) -> FunctionKey {
        let build = module.build_id.as_ref().or(module.path.as_ref());
        let name = (self.hasher).hash_one((&module.name, module.language, build, &symbol.function));
        let key = FunctionKey(self.hasher.hash_one((name, &symbol.definition)));
        self.by_key.entry(key).or_insert_with(|| {
            let namesakes = self.by_name.entry(name).or_insert_with(|| Namesakes {
                name: symbol.function.as_str().into(),
                keys: Vec::new(),
            });
            namesakes.keys.push(key);
            if namesakes.keys.len() > 1 {
                self.unsettled.insert(name);
            }
            Function {
                module: module.clone(),
                name: namesakes.name.clone(),
                same_as: key,
                definition: symbol.definition.clone(),
            }
        });
        key
    }

    /// Joins and labels the functions that have got namesakes.
    pub fn settle(&mut self) {
        for name in self.unsettled.drain() {
            let Namesakes { name, keys } = &self.by_name[&name];
            let mention = |key| {
                (
                    ModuleId(0),
                    name.to_string(),
                    self.by_key[key].definition.clone(),
                )
            };
            let (functions, ids) = identity::functions(&Vec::from_iter(keys.iter().map(mention)));
            let mut first_keys = FxHashMap::default();
            for (key, id) in keys.iter().zip(ids) {
                if let Some(function) = self.by_key.get_mut(key) {
                    function.name = functions[id].name.as_str().into();
                    function.same_as = *first_keys.entry(id).or_insert(*key);
                }
            }
        }
    }

    /// Drops the names of which no function is `used`. All must be settled.
    pub fn trim(&mut self, used: &FxHashSet<FunctionKey>) {
        let is_unused = |names: &Namesakes| !names.keys.iter().any(|key| used.contains(key));
        for (_, unused) in self.by_name.extract_if(|_, names| is_unused(names)) {
            for key in unused.keys {
                self.by_key.remove(&key);
            }
        }
    }
}
