//! What a runtime's own native functions are for, going by their names.

use std::iter::zip;
use std::sync::OnceLock;

use caliper_model::Language::{self, *};
use regex::bytes::Regex;

use self::Part::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// It only takes a call from one function to the next.
    Glue,
    Collector,
    /// It makes machine code.
    Jit,
    /// It parses source, or makes or reads bytecode.
    Compiler,
    /// It takes the lock that lets one thread run at a time.
    GlobalLock,
    /// A module of the standard library that is linked in.
    Extension,
}

/// Each pattern is for the start of a name, and the first that matches decides. Those of a part's
/// entry points are enough. `\b` ends a name, since a compiler may add a suffix such as `.cold`.
#[rustfmt::skip]
const PATTERNS: [(Language, Part, &[&str]); 22] = [
    (Python, Collector, &[r"_?PyGC_Collect|_Py_RunGC|gc_collect|collect(_generations|_with_callback)?\b"]),
    (Python, Jit, &["_PyOptimizer_Optimize|_PyJIT_Compile"]),
    (Python, Compiler, &[
        "_?PyPegen_run|_?PyParser_|_?PyAST_(Compile|Optimize|Validate)|_?PySymtable_Build",
        "Py_CompileString|builtin_compile|PyMarshal_ReadObject|marshal_loads",
    ]),
    (Python, GlobalLock, &["take_gil|PyEval_(Restore|Acquire)Thread|PyGILState_Ensure"]),
    // These are named as the functions of extensions are.
    (Python, Glue, &[
        r"_Py|vgetargs|drop_gil|builtin_(exec|eval|_)|_imp_|task_step|\w*_(new|init|call|get|set|item)_impl",
    ]),
    (Python, Extension, &[
        "(os|posix|time|select|sock|_io|_?sre|_ssl|_hashlib|_pickle|zlib|binascii|math)_",
        r"scan_once_|encoder_(call|listencode)|list_sort|builtin_sorted|\w+_impl\b",
    ]),

    (Ruby, Collector, &[
        r"garbage_collect|gc_(start|mark|sweep|continue|rest|compact)|rb_gc(_impl)?_start|rb_gc\b",
    ]),
    (Ruby, Jit, &[
        r"rb_[yz]jit_(iseq_)?(gen|compile)|mjit_compile\b|([yz]jit::.*)?(branch|entry|function)_stub_hit",
    ]),
    (Ruby, Compiler, &[
        "ruby_yyparse|yycompile|rb_parser_compile|pm_(parse|load)|(rb|pm)_iseq_(new|compile)",
    ]),
    (Ruby, GlobalLock, &[
        "gvl_acquire|thread_sched_(to_running|yield)|rb_thread_schedule_limits|blocking_region_end",
    ]),
    (Ruby, Extension, &["onig_(search|match)"]),

    (Php, Collector, &["zend_gc_collect_cycles|gc_(mark|scan|collect)"]),
    (Php, Jit, &["zend_jit_(compile|trace_hot|hot_func|op_array|script)"]),
    (Php, Compiler, &[r"compile_(file|string)\b|zend_compile|zendparse|zend_optimize_script"]),

    (Java, Glue, &[
        r"JavaCalls::|JavaCallWrapper::|os::os_exception_wrapper|jni_invoke_|jni_Call|(thread_entry|invoke)(\(|$)",
        "Reflection::invoke|JVM_(InvokeMethod|NewInstanceFromConstructor|DoPrivileged)",
        // The stubs that it generates.
        "(call_stub|Interpreter|[vi]table (stub|chunks))$|(I2C/C2I|MethodHandles) adapters",
    ]),
    (Java, Collector, &[
        "(GangWorker|WorkerThread|GCTaskThread|ConcurrentGCThread)::run",
        r"VM_(G1|Gen|Parallel|Serial|CMS|CGC|Z|X|Shenandoah|CollectFor)\w*::doit",
    ]),
    (Java, Jit, &["CompileBroker::(compiler_thread_loop|invoke_compiler_on_method)"]),
    (Java, Compiler, &["ClassFileParser::|KlassFactory::create_from_stream|Verifier::verify"]),

    (JavaScript, Glue, &[
        "Builtins_(Interpreter|Baseline|JSEntry|JSRun|JS(Builtins)?Construct|(Direct)?CEntry|AdaptorWith)",
        "Builtins_(Call|Construct|HandleApi|FunctionPrototype(Call|Apply)|ReflectApply|RunMicrotasks)",
        r"Builtins_(Promise\w+ReactionJob|Async\w+Closure|\w*Trampoline|\w*(Handler|Baseline|WithFeedback)$)",
        r"Builtins_\w*(Load|Store|Has|Own|Global|Super|Object|Literal|Element)IC",
        r"v8::(Function::(Call|NewInstance)|internal::(Execution::|\(anonymous namespace\)::Invoke))",
    ]),
    (JavaScript, Collector, &[
        "v8::internal::(Heap::(CollectGarbage|PerformGarbageCollection)|IncrementalMarking::(Step|Advance))",
        r"v8::internal::(ConcurrentMarking::|Scavenger|(Minor)?Mark(Compact|Sweep)Collector::|Sweeper::\w*Job::)",
    ]),
    (JavaScript, Jit, &[
        "v8::internal::(OptimizingCompile|OptimizedCompilationJob::|maglev::Maglev(Concurrent|Compil))",
        "v8::internal::Compiler::Compile(Optimized|Baseline|SharedWithBaseline)",
    ]),
    (JavaScript, Compiler, &["v8::internal::Compiler::(Compile|GetSharedFunctionInfo|GetWrappedFunction)"]),
];

/// The part of its runtime that a function belongs to, if its name tells.
pub fn part(runtime: Language, function: &str) -> Option<Part> {
    static COMPILED: [OnceLock<Regex>; PATTERNS.len()] = [const { OnceLock::new() }; _];
    let mut own = zip(PATTERNS, &COMPILED).filter(|((language, ..), _)| *language == runtime);
    own.find_map(|((_, part, patterns), compiled)| {
        let compile = || {
            let pattern = format!("(?-u)^({})", patterns.join("|"));
            Regex::new(&pattern).expect("the pattern is a constant")
        };
        let pattern = compiled.get_or_init(compile);
        pattern.is_match(function.as_bytes()).then_some(part)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[rustfmt::skip]
    fn names_from_real_builds_have_their_parts() {
        for (runtime, expected, names) in [
            (Python, Some(Collector), "gc_collect_main.lto_priv.0;collect;collect.cold;_Py_RunGC"),
            (Python, Some(Jit), "_PyOptimizer_Optimize"),
            (Python, Some(Compiler), "_PyPegen_run_parser;_PyAST_Compile;builtin_compile_impl"),
            (Python, Some(GlobalLock), "take_gil;PyEval_RestoreThread"),
            (Python, Some(Extension), "os_stat;_io_FileIO_readall_impl;sre_ucs1_match;unicode_count_impl"),
            (Python, Some(Glue), "_PyEval_EvalFrameDefault;vgetargs1_impl;long_new_impl;builtin_exec_impl"),
            (Python, None, "long_add;PyNumber_Add;collections_exec;Py_BytesMain;zend_compile"),
            (Ruby, Some(Collector), "gc_sweep_step;gc_marks_rest;rb_gc"),
            (Ruby, Some(Jit), "rb_yjit_compile_iseq;yjit::core::branch_stub_hit_body"),
            (Ruby, Some(Compiler), "pm_parse_file;rb_iseq_new_with_opt"),
            (Ruby, Some(GlobalLock), "gvl_acquire_common;thread_sched_to_running"),
            (Ruby, None, "vm_exec_core;rb_gc_writebarrier;rb_iseq_eval;thread_sched_wait_running_turn"),
            (Php, Some(Collector), "zend_gc_collect_cycles"),
            (Php, Some(Jit), "zend_jit_compile_root_trace"),
            (Php, Some(Compiler), "compile_file;zend_compile_top_stmt"),
            (Php, None, "execute_ex;compile_filename;persistent_compile_file;gc_possible_root"),
            (Java, Some(Glue), "JavaCalls::call_helper(JavaValue*);call_stub;invoke(InstanceKlass*)"),
            (Java, Some(Collector), "WorkerThread::run();VM_G1CollectFull::doit()"),
            (Java, Some(Jit), "CompileBroker::compiler_thread_loop()"),
            (Java, Some(Compiler), "ClassFileParser::ClassFileParser(ClassFileStream*)"),
            (Java, None, "JVM_Sleep;VM_GetAllStackTraces::doit();Interpreter.run();invoke.Main.run()"),
            (JavaScript, Some(Glue), "Builtins_InterpreterEntryTrampoline;Builtins_AddSmiWideHandler"),
            (JavaScript, Some(Glue), "Builtins_KeyedLoadIC_Megamorphic;v8::internal::(anonymous namespace)::Invoke(x)"),
            (JavaScript, Some(Collector), "v8::internal::ScavengerCollector::JobTask::Run(v8::JobDelegate*)"),
            (JavaScript, Some(Jit), "v8::internal::Compiler::CompileOptimizedOSR(x)"),
            (JavaScript, Some(Compiler), "v8::internal::Compiler::CompileToplevel(x)"),
            (JavaScript, None, "Builtins_ArrayPrototypeSort;Builtins_GlobalEncodeURIComponent;node::fs::Read(x)"),
        ] {
            for name in names.split(';') {
                assert_eq!(part(runtime, name), expected, "{name}");
            }
        }
    }
}
