//! From the names in symbol tables to the names in source code.

use std::cell::RefCell;
use std::fmt::{self, Write};

use caliper_base::text;
use rustc_hash::FxHashMap;

/// A mangled name can expand exponentially. One that passes this is cut, and ends in `...`.
pub const LONGEST_NAME: usize = 4096;

#[derive(Default)]
struct Bounded {
    text: String,
    cut: bool,
}

impl Write for Bounded {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        if !self.cut {
            let fits = part.floor_char_boundary(LONGEST_NAME - self.text.len());
            self.text.push_str(&part[..fits]);
            self.cut = fits < part.len();
            if self.cut {
                self.text.push_str("...");
            }
        }
        if self.cut { Err(fmt::Error) } else { Ok(()) }
    }
}

/// Text that is not mangled, such as a line of a perf map, within the limit on length.
pub fn plain(name: &[u8]) -> String {
    let mut out = Bounded::default();
    let _ = out.write_str(&text::from_bytes(&name[..name.len().min(LONGEST_NAME + 4)]));
    out.text
}

/// Without symbol version, Rust hash or C++ return type. A suffix such as `.cold` stays.
pub fn demangle(symbol: &[u8]) -> String {
    let symbol = without_version(symbol);
    let symbol = memchr::memmem::find(symbol, b".llvm.").map_or(symbol, |at| &symbol[..at]);
    // glibc's name for its own use of an exported function.
    let symbol = symbol.strip_prefix(b"__GI_").unwrap_or(symbol);
    let mut out = Bounded::default();
    let mut written = Err(fmt::Error);
    if let Some(name) = rust_name(symbol) {
        written = write!(out, "{name:#}");
    } else if symbol.starts_with(b"_Z")
        && let Ok(name) = cpp_demangle::Symbol::new(symbol)
    {
        let options = cpp_demangle::DemangleOptions::new().no_return_type();
        written = name.structured_demangle(&mut out, &options);
    }
    if written.is_ok() || out.cut {
        out.text
    } else {
        plain(symbol)
    }
}

/// [`demangle`], remembering its latest results: C++ names are slow, and repeat often.
#[derive(Default)]
pub(super) struct Demangler(RefCell<FxHashMap<Vec<u8>, String>>);

impl Demangler {
    pub fn demangle(&self, symbol: &[u8]) -> String {
        const REMEMBERED: usize = 1024;
        let mut known = self.0.borrow_mut();
        if let Some(name) = known.get(symbol) {
            return name.clone();
        }
        if known.len() == REMEMBERED {
            known.clear();
        }
        known
            .entry(symbol.to_vec())
            .or_insert(demangle(symbol))
            .clone()
    }
}

/// Rust's older names are valid C++ names too, but end in a hash.
fn rust_name(symbol: &[u8]) -> Option<rustc_demangle::Demangle<'_>> {
    let symbol = str::from_utf8(symbol).ok()?;
    let is_rust = symbol.starts_with("_R") || (symbol.starts_with("_ZN") && symbol.contains("17h"));
    is_rust.then(|| rustc_demangle::try_demangle(symbol).ok())?
}

pub(super) fn without_version(symbol: &[u8]) -> &[u8] {
    match symbol.iter().position(|&byte| byte == b'@') {
        Some(at @ 1..) => &symbol[..at],
        _ => symbol,
    }
}

/// The function of which the compiler made this one a specialized copy or a part.
pub(super) fn without_clone_suffix(symbol: &[u8]) -> &[u8] {
    const SUFFIXES: [&[u8]; 8] = [
        b"cold",
        b"constprop",
        b"isra",
        b"part",
        b"lto_priv",
        b"localalias",
        b"specialized",
        b"__uniq",
    ];
    let mut dots = memchr::memchr_iter(b'.', symbol).filter(|&at| at > 0);
    let start = dots.find(|at| {
        let word = symbol[at + 1..]
            .split(|&byte| byte == b'.')
            .next()
            .unwrap_or_default();
        SUFFIXES.contains(&word) && symbol[at - 1] != b'.'
    });
    start.map_or(symbol, |at| &symbol[..at])
}
