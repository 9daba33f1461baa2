//! A load module.

use caliper_model::Language;

/// One build of a load module: known by name and build ID, or by name and path if it has none.
#[derive(Debug)]
pub struct Module {
    pub name: String,
    pub path: Option<String>,
    pub build_id: Option<String>,
    pub language: Language,
    /// As [`caliper_model::Module::runtime`].
    pub runtime: Option<Language>,
    /// The module filters replaced all its code by one function, `[NAME]`, with no address.
    pub folded: bool,
}

impl Module {
    /// Whether it is the kernel or a library that every program has, and so nobody's own code.
    pub fn is_system(&self) -> bool {
        const STARTS: [&str; 10] = [
            "libc.so",
            "libc-2.",
            "libpthread",
            "libstdc++",
            "libc++",
            "libgcc_s",
            "ld-linux",
            "ld-musl",
            "ld-2.",
            "[vdso]",
        ];
        self.language.is_kernel() || STARTS.iter().any(|start| self.name.starts_with(start))
    }

    /// The runtime whose functions these are, or whose own machine code it is.
    pub fn served_language(&self) -> Option<Language> {
        (self.language.is_runtime().then_some(self.language)).or(self.runtime)
    }
}
