//! The frames that every program has, which tell nothing about this one.

use caliper_model::Language;
use caliper_profile::Catalog;
use caliper_profile::ids::FunctionId;
use caliper_profile::library::{is_standard, starts_with_any};

/// What starts a process or a thread. Its caller is boilerplate too, under whatever name.
const STARTERS: [&str; 4] = [
    "__libc_start_main",
    "__libc_start_call_main",
    "libc_start_main_stage2",
    "std::rt::lang_start",
];
const NAMES: [&str; 20] = [
    "_start",
    "_start_c",
    "clone",
    "clone3",
    "__clone",
    "__clone3",
    "__GI___clone",
    "__GI___clone3",
    "start_thread",
    "execute_native_thread_routine",
    "thread_native_entry",
    "__rust_try",
    "runtime.main",
    "runtime.goexit",
    "runtime.mstart",
    "runtime.mstart0",
    "runtime.mstart1",
    "runtime.rt0_go",
    "runtime.systemstack",
    "runtime.asmcgocall",
];
const PREFIXES: [&str; 13] = [
    "std::panic::catch_unwind",
    "std::panicking::catch_unwind",
    "std::panicking::try",
    "std::sys::backtrace::__rust_begin_short_backtrace",
    "std::sys_common::backtrace::__rust_begin_short_backtrace",
    "std::thread::Builder::spawn_unchecked",
    "<std::thread::Builder>::spawn_unchecked",
    "std::thread::lifecycle::",
    "core::ops::function::",
    "std::thread::_State_impl",
    "std::thread::_Invoker",
    "std::__invoke",
    "std::__thread_proxy",
];
/// Rust's call of a closure through a box or a wrapper, and its start of a thread.
const PARTS: [&str; 3] = [
    " as core::ops::function::Fn",
    "::Thread::new::thread_start",
    "::Thread>::new::thread_start",
];
/// The kernel's ways in, before the function that names the system call or the fault.
const KERNEL_PREFIXES: [&str; 11] = [
    "entry_SYSCALL",
    "do_syscall_",
    "x64_sys_call",
    "asm_exc_",
    "asm_sysvec_",
    "asm_common_interrupt",
    "ret_from_fork",
    "el0t_64_sync",
    "el0_svc",
    "do_el0_svc",
    "invoke_syscall",
];
/// `callee` is the next function of the path.
pub fn is_boilerplate(language: Language, name: &str, callee: &str) -> bool {
    match language {
        Language::Kernel => starts_with_any(name, &KERNEL_PREFIXES),
        Language::Native => {
            let name = name.strip_prefix("void ").unwrap_or(name);
            [name, callee]
                .iter()
                .any(|name| starts_with_any(name, &STARTERS))
                || NAMES.contains(&name)
                || starts_with_any(name, &PREFIXES)
                || PARTS.iter().any(|part| name.contains(part))
        }
        _ => false,
    }
}

/// Whether it is the kernel's, the system's, or of a standard library that is compiled into the program.
pub fn is_library(catalog: &Catalog, function: FunctionId) -> bool {
    catalog.module_of(function).is_system() || is_standard(catalog.name_of(function))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn kept(path: &str) -> String {
        let pairs = path.split(';').chain([""]).tuple_windows();
        let kept = pairs.filter(|(name, callee)| !is_boilerplate(Language::Native, name, callee));
        kept.map(|pair| pair.0).join(";")
    }

    #[test]
    fn the_start_of_a_program_goes_even_without_a_name() {
        assert_eq!(
            kept("as+0x6d110;__libc_start_main_impl;__libc_start_call_main;main;start;clone_tree"),
            "main;start;clone_tree"
        );
        let rust = "_start;__libc_start_main;main;std::rt::lang_start_internal;std::panic::catch_unwind;\
            std::panicking::catch_unwind::do_call;std::rt::lang_start::{{closure}};\
            std::sys::backtrace::__rust_begin_short_backtrace;core::ops::function::FnOnce::call_once;app::main";
        assert_eq!(kept(rust), "app::main");
    }
}
