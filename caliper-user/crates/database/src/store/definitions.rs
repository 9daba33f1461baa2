//! The definitions of a file's functions. They are in its footer, where each is spelt only once.
//!
//! It is a JSON object: for each definition, the keys of the calls that have it, 16 hexadecimal
//! digits each. A key covers a whole function, or one call of a namesake in the same source file.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result};
use caliper_model::{Frame, Module, Symbol, UNSURE};
use rustc_hash::FxHashMap;

use super::rows::Names;
use crate::footer;

pub const KEY: &str = "caliper.definitions";

/// By key. Older files have none.
pub struct Definitions(Option<FxHashMap<u64, Rc<str>>>);

/// That of the function, and that of this one call.
fn keys(module: &Module, frame: &Frame, depth: usize) -> [u64; 2] {
    let Symbol {
        function,
        file,
        line,
        ..
    } = &frame.symbols[depth];
    let function = format!(
        "{}\0{function}\0{}",
        module.name,
        file.as_deref().unwrap_or_default()
    );
    // A runtime's frames have no address to tell them apart.
    let place = if module.language.is_runtime() {
        line.unwrap_or(0).into()
    } else {
        frame.address
    };
    let call = format!("{function}\0{place:x}\0{depth}");
    [function, call].map(|text| xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
}

pub fn encode(names: &Names) -> Result<String> {
    let calls = Vec::from_iter(names.frames.iter().flat_map(|frame| {
        let module = &names.modules[frame.module as usize];
        let symbols = frame.symbols.iter().enumerate();
        symbols.map(move |(depth, symbol)| (keys(module, frame, depth), &*symbol.definition))
    }));
    let mut known = FxHashMap::default();
    for &([function, call], definition) in &calls {
        if *known.entry(function).or_insert(definition) != definition {
            known.insert(call, definition);
        }
    }
    // A function that is not listed has none.
    for ([function, _], _) in &calls {
        if known.get(function) == Some(&"") {
            known.remove(function);
        }
    }
    let mut lists = BTreeMap::<_, String>::new();
    for (key, definition) in BTreeMap::from_iter(known) {
        *lists.entry(definition).or_default() += &format!("{key:016x}");
    }
    Ok(serde_json::to_string(&lists)?)
}

impl Definitions {
    pub fn of_file(file: &[u8]) -> Result<Self> {
        let Some(text) = footer::value(file, KEY)? else {
            return Ok(Self(None));
        };
        let mut known = FxHashMap::default();
        for (definition, keys) in serde_json::from_str::<BTreeMap<String, String>>(&text)? {
            let definition = Rc::<str>::from(definition);
            for key in keys.as_bytes().chunks(16) {
                let key = u64::from_str_radix(str::from_utf8(key)?, 16);
                known.insert(
                    key.context("a definition's key is malformed")?,
                    definition.clone(),
                );
            }
        }
        Ok(Self(Some(known)))
    }

    pub fn fill_in(&self, module: &Module, frame: &mut Frame) {
        for depth in 0..frame.symbols.len() {
            let definition = self.0.as_ref().map_or(UNSURE, |known| {
                let [function, call] = keys(module, frame, depth);
                known
                    .get(&call)
                    .or(known.get(&function))
                    .map_or("", |text| text)
            });
            frame.symbols[depth].definition = definition.to_owned();
        }
    }
}
