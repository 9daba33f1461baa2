//! Tells a program's own code from the standard libraries that it calls or has compiled in.

use caliper_model::Language;

use crate::module::Module;

const LIBRARY_SCOPES: [&str; 6] = [
    "std::",
    "core::",
    "alloc::",
    "hashbrown::",
    "__gnu_cxx::",
    "runtime.",
];

/// Further starts of names on the way to a system call, in a static or an inlined library.
const WAYS_TO_THE_SYSTEM: &str = "__ pthread_ futex_wait futex_wake lll_ _IO_ libc:: \
    parking_lot <parking_lot lock_api:: <lock_api:: syscall. internal/ os. sync. time. net. \
    Java_java_ Java_jdk_ Java_sun_";
const SYSTEM_CALLS: &str = "_start syscall sleep usleep nanosleep clock_nanosleep read write pread pwrite \
    pread64 pwrite64 fsync fdatasync poll select epoll_wait accept recv send";
const JAVA_PACKAGES: [&str; 4] = ["java.", "javax.", "jdk.", "sun."];
/// Parts of the paths of their sources, and of those of the packages that are installed among them.
const STANDARD_FOLDERS: [&str; 8] = [
    "/usr/include/",
    "/include/c++/",
    "/rustc/",
    "/rustlib/src/",
    "/lib/python3",
    "<frozen ",
    "/lib/ruby/",
    "<internal:",
];
const PACKAGE_FOLDERS: [&str; 2] = ["-packages/", "/gems/"];

/// One call of a stack.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub module: &'a Module,
    pub function: &'a str,
    pub file: Option<&'a str>,
}

impl Call<'_> {
    /// Whether it is neither the system's nor a standard library's.
    pub fn is_own(&self) -> bool {
        let name = self.function;
        let is_in = |parts: &[&str]| {
            (self.file).is_some_and(|file| parts.iter().any(|part| file.contains(part)))
        };
        let is_library = || match self.module.language {
            // What has no parameters is a stub that the JVM has made.
            Language::Java => starts_with_any(name, &JAVA_PACKAGES) || !name.contains('('),
            Language::JavaScript => self.file.is_some_and(|file| file.starts_with("node:")),
            Language::Ruby | Language::Php => self.file.is_none(),
            Language::Python => false,
            Language::Native | Language::Kernel => {
                let name = name.strip_prefix("void ").unwrap_or(name);
                is_standard(name)
                    || (WAYS_TO_THE_SYSTEM.split(' ')).any(|start| name.starts_with(start))
                    || SYSTEM_CALLS.split(' ').any(|call| call == name)
                    || (self.module.path.as_ref())
                        .is_some_and(|path| path.contains("/lib-dynload/"))
            }
        };
        !(self.module.is_system()
            || is_library()
            || (is_in(&STANDARD_FOLDERS) && !is_in(&PACKAGE_FOLDERS)))
    }
}

/// The places among a stack's calls, leaf first, of the program's own.
pub fn own_calls<'a>(calls: impl Iterator<Item = Call<'a>> + Clone) -> impl Iterator<Item = usize> {
    let modules = calls.clone().map(|call| call.module);
    // To the program that it runs, a runtime is part of the system, as is what has started it.
    let last_of_script = (modules.clone().find(|module| !module.is_system()))
        .filter(|module| module.served_language().is_some())
        .and_then(|_| {
            modules
                .enumerate()
                .filter(|(_, module)| module.language.is_runtime())
                .last()
        });
    let length = last_of_script.map_or(usize::MAX, |(index, _)| index + 1);
    let is_own = move |call: &Call| {
        call.is_own() && (last_of_script.is_none() || call.module.runtime.is_none())
    };
    (calls.take(length).enumerate()).filter_map(move |(index, call)| is_own(&call).then_some(index))
}

/// Which of them is the innermost of the program's own, or else comes nearest to that.
pub fn calling_index<'a>(calls: impl Iterator<Item = Call<'a>> + Clone) -> usize {
    let first = |passes: fn(&Module) -> bool| calls.clone().position(|call| passes(call.module));
    (own_calls(calls.clone()).next())
        .or_else(|| first(|module| module.language.is_runtime()))
        .or_else(|| first(|module| !module.is_system()))
        .or_else(|| first(|module| !module.language.is_kernel()))
        .unwrap_or(0)
}

pub fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether the name is of a standard library that is compiled into programs.
pub fn is_standard(name: &str) -> bool {
    let in_library = |name| starts_with_any(name, &LIBRARY_SCOPES);
    let Some(rust_type) = name.strip_prefix('<') else {
        return in_library(name);
    };
    // A method of a built-in type is the library's, unless it is of somebody's own trait.
    let rust_type = rust_type.trim_start_matches('&').trim_start_matches("mut ");
    let rust_type = rust_type.trim_start_matches('[');
    match rust_type.split_once(" as ") {
        Some((plain, of_trait)) if !plain.contains("::") => in_library(of_trait),
        _ => {
            in_library(rust_type)
                || rust_type
                    .split('>')
                    .next()
                    .is_some_and(|of| !of.contains("::"))
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use caliper_model::Named;

    use super::*;

    /// Each call is `MODULE FUNCTION [FILE]`, leaf first, with semicolons between.
    pub fn with_calls<T>(stack: &str, take: impl FnOnce(&[Call]) -> T) -> T {
        let rows = Vec::from_iter(
            stack
                .split(';')
                .map(|row| Vec::from_iter(row.split_whitespace())),
        );
        let module = |name: &str| Module {
            name: name.to_owned(),
            path: None,
            build_id: None,
            language: Language::from_name(name).unwrap_or(Language::Native),
            runtime: (name.strip_prefix("lib")).and_then(Language::from_name),
            folded: false,
        };
        let modules = Vec::from_iter(rows.iter().map(|row| module(row[0])));
        let calls = rows.iter().zip(&modules).map(|(row, module)| Call {
            module,
            function: row[1],
            file: row.get(2).copied(),
        });
        take(&Vec::from_iter(calls))
    }

    #[test]
    fn a_call_site_is_the_programs_own_function() {
        for stack in [
            "kernel futex_wait; libc.so.6 f; app __gthread_mutex_lock; app lock /usr/include/c++/12/mutex; app own; app main",
            "app <std::sync::Mutex<T>>::lock; app own",
            "app __lll_lock_wait; app pthread_mutex_lock; app own",
            "libc.so.6 f; libjava park; java java.lang.Thread.sleep(long); java monitorenter_stub; java own(); java java.lang.Thread.run()",
            "libpython f; python Queue.get /usr/lib/python3.11/queue.py; python own /usr/lib/python3.11/site-packages/a.py",
            "libpython f; python own /usr/lib/python3.11/threading.py; libpython Py_RunMain; app main",
        ] {
            let found = with_calls(stack, |calls| {
                calls[calling_index(calls.iter().copied())]
                    .function
                    .to_owned()
            });
            assert_eq!(found.trim_end_matches("()"), "own", "{stack}");
        }
    }

    #[test]
    fn a_rust_method_is_the_librarys_unless_its_type_or_trait_is_the_programs() {
        for name in [
            "<u64>::_fmt",
            "<[hashbrown::control::Tag]>::fill",
            "<A as core::cmp::PartialEq>::eq",
            "<&mut alloc::string::String as core::fmt::Write>::f",
        ] {
            assert!(is_standard(name), "{name}");
        }
        for name in [
            "<u64 as app::Cost>::of",
            "<app::Cart as core::fmt::Display>::fmt",
            "<app::Cart>::total",
            "stdin_loop",
        ] {
            assert!(!is_standard(name), "{name}");
        }
    }
}
