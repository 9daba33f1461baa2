//! Rules on where the CPU time goes.

use anyhow::Result;
use caliper_base::text::sql_literal;
use caliper_model::Language;
use caliper_profile::ids::{FunctionId, Items, StackId};
use caliper_profile::queries::{Summarized, Summary};
use caliper_profile::view::{ranked, sum};
use caliper_profile::{Catalog, View};
use regex::Regex;

use super::runtimes;
use super::subject::{FEW_SAMPLES, Finding, Subject, fraction};
use crate::numbers::{counted, percent};
use crate::quality;

struct Rule {
    name: &'static str,
    title: &'static str,
    /// The least share of the CPU time.
    limit: f64,
    sign: Sign,
    advice: &'static str,
    /// The advice where a runtime does this for its program, if that differs.
    for_runtime: Option<&'static str>,
    /// The measurement that says more, if the call graph does not.
    next: Option<&'static str>,
}

/// How a sample shows that it is a rule's.
enum Sign {
    /// A function outside the kernel with such a name is on its stack.
    Under(&'static str),
    /// Its innermost code outside the kernel is the dynamic loader's.
    Loader,
    Fault,
    /// It is in the kernel, and no fault.
    Kernel,
}

const FAULTS: &str =
    "^(asm_exc_page_fault|exc_page_fault|do_page_fault|handle_mm_fault|el0_da|el0_ia)$";
const SYSTEM_CALLS: &str = "^__(x64|ia32|arm64|do|se)_sys_";

const RULES: [Rule; 9] = [
    Rule {
        name: "allocator",
        title: "Much time goes to allocating memory",
        limit: 0.1,
        sign: Sign::Under(
            r"(je_|tc_|mi_|int_|rust_|rdl_|c)?(malloc|calloc|realloc|free|memalign|posix_memalign|aligned_alloc)(@.*)?$|(rust|rdl)_(de|re)?alloc|operator (new|delete)|runtime\.(mallocgc|gcBgMarkWorker)",
        ),
        advice: "Allocate less often: reuse buffers, reserve capacity, or take small objects from an arena. If that is not enough, try another allocator.",
        for_runtime: Some(
            "Make fewer large strings, arrays and buffers, and reuse those that you can.",
        ),
        next: None,
    },
    Rule {
        name: "dynamic-loader",
        title: "Much time goes to loading libraries",
        limit: 0.1,
        sign: Sign::Loader,
        advice: "Start fewer processes, keep libraries open, link fewer of them, or link statically.",
        for_runtime: Some(
            "Start fewer processes, and load native extensions only where they are needed.",
        ),
        next: None,
    },
    Rule {
        name: "kernel",
        title: "Much time is spent in the kernel",
        limit: 0.3,
        sign: Sign::Kernel,
        advice: "Make fewer and larger system calls: buffer reads and writes, batch requests, and wait for events instead of polling.",
        for_runtime: None,
        next: None,
    },
    Rule {
        name: "page-faults",
        title: "Much time goes to page faults",
        limit: 0.1,
        sign: Sign::Fault,
        advice: "The first touch of each new page traps into the kernel. Reuse memory instead of unmapping it, or ask for huge pages.",
        for_runtime: Some(
            "The first touch of each new page traps into the kernel. Hold less data at once, or keep the process running so that its heap is used again.",
        ),
        next: Some("traps"),
    },
    Rule {
        name: "copying",
        title: "Much time goes to copying or clearing memory",
        limit: 0.2,
        sign: Sign::Under(
            r"(memcpy|memmove|mempcpy|memset|bzero)($|[_@])|runtime\.(memmove|memclr)",
        ),
        advice: "Pass references or move values instead of copying them, and size buffers once instead of growing them.",
        for_runtime: Some(
            "Join strings once instead of adding to them in a loop, and do not copy large strings or arrays to take a part of them.",
        ),
        next: None,
    },
    Rule {
        name: "locking",
        title: "Much time goes to taking locks or spinning",
        limit: 0.1,
        sign: Sign::Under(
            r"pthread_(mutex|spin|rwlock)_(try|timed)?(rd|wr|un)?lock|lll_lock_w|sched_yield|std::sys::.*::lock_contended|parking_lot::raw_|sync\.\(\*Mutex\)\.lockSlow",
        ),
        advice: "Hold locks for less time, give each thread data of its own, or sleep instead of spinning.",
        for_runtime: Some("Run fewer threads, or let them share less."),
        next: Some("offcpu"),
    },
    Rule {
        name: "exceptions",
        title: "Much time goes to throwing exceptions",
        limit: 0.05,
        sign: Sign::Under(r"cxa_(re)?throw|Unwind_(RaiseException|Resume)"),
        advice: "A throw unwinds the stack frame by frame. Return a value for outcomes that are expected.",
        for_runtime: Some("Raise fewer exceptions: return a value for outcomes that are expected."),
        next: None,
    },
    Rule {
        name: "clock-reads",
        title: "Much time goes to reading the clock",
        limit: 0.1,
        sign: Sign::Under(r"(vdso_|kernel_)?(clock_gettime|gettimeofday)"),
        advice: "Read the clock once for a batch of work, use CLOCK_MONOTONIC_COARSE, or sleep until a deadline instead of polling for it.",
        for_runtime: Some(
            "Read the clock once for a batch of work, or sleep until a deadline instead of polling for it.",
        ),
        next: None,
    },
    Rule {
        name: "thread-churn",
        title: "Much time goes to starting threads",
        limit: 0.1,
        sign: Sign::Under(r"pthread_(create|join|clockjoin)"),
        advice: "Keep a pool of threads, and hand them work.",
        for_runtime: None,
        next: None,
    },
];

/// The least share of one function that makes it the place to start.
const HOT_SPOT: f64 = 0.5;
pub const HOT_SPOT_RULE: &str = "hot-spot";

pub fn findings(subject: &Subject) -> Result<Vec<Finding>> {
    let Some(view) = subject.cpu() else {
        return Ok(Vec::new());
    };
    let found = RULES.iter().map(|rule| rule.check(subject, view));
    let found = found.chain([hot_spot(subject, view)]);
    found.filter_map(Result::transpose).collect()
}

/// For each function, whether it is of that language and has such a name.
fn matching(
    catalog: &Catalog,
    language: Language,
    pattern: &str,
) -> Result<Items<FunctionId, bool>> {
    let pattern = Regex::new(pattern)?;
    Ok(catalog.functions.map(|function| {
        catalog.modules[function.module].language == language && pattern.is_match(&function.name)
    }))
}

impl Rule {
    fn check(&self, subject: &Subject, view: &View) -> Result<Option<Finding>> {
        let (catalog, whole) = (view.catalog, view.total.weight);
        let marked = match self.sign {
            // glibc has many names for one function, such as `__GI___libc_malloc`.
            Sign::Under(names) => matching(
                catalog,
                Language::Native,
                &format!("^(_+GI)?_*(libc_)?({names})"),
            )?,
            _ => matching(catalog, Language::Kernel, FAULTS)?,
        };
        let system_calls = matching(catalog, Language::Kernel, SYSTEM_CALLS)?;
        let outermost = |stack, marks: &Items<_, bool>| catalog.path(stack).rfind(|&id| marks[id]);
        let is_loader = |&function: &FunctionId| {
            let name = &catalog.module_of(function).name;
            name.starts_with("ld-linux") || name.starts_with("ld-2.")
        };
        // The function by which a sample came into the rule's code.
        let entry = |stack: StackId| {
            let leaf = catalog.leaf_position(stack).function;
            match self.sign {
                Sign::Under(_) | Sign::Fault => outermost(stack, &marked),
                Sign::Loader => Some(catalog.user_position(stack)?.function).filter(is_loader),
                Sign::Kernel if !catalog.module_of(leaf).language.is_kernel() => None,
                Sign::Kernel if outermost(stack, &marked).is_some() => None,
                Sign::Kernel => outermost(stack, &system_calls).or(Some(leaf)),
            }
        };
        let hits = (view.stacks()).filter_map(|(stack, tally)| Some((stack, entry(stack)?, tally)));
        let hits: Vec<_> = hits.collect();
        let entries = ranked(hits.iter().map(|&(_, entry, tally)| (entry, tally)));
        let total = sum(&entries);
        if total.samples < FEW_SAMPLES || fraction(total.weight, whole) < self.limit {
            return Ok(None);
        }
        let mut evidence = vec![format!(
            "{} of the CPU time, in {}: {}",
            percent(total.weight, whole),
            counted(total.samples as usize, "sample"),
            subject.leading(&entries, whole)
        )];
        let callers = ranked(hits.iter().filter_map(|&(stack, entry, tally)| {
            let above = catalog.path(stack).rev().take_while(|&id| id != entry);
            let own = above.filter(|&id| !catalog.module_of(id).is_system());
            Some((own.last()?, tally))
        }));
        if !callers.is_empty() {
            evidence.push(format!("called from {}", subject.leading(&callers, whole)));
        }
        let of_runtimes = hits.iter().filter(|&&(stack, ..)| {
            let caller = catalog.module_of(catalog.call_site(stack).function);
            caller.served_language().is_some()
        });
        let is_of_runtimes = of_runtimes.map(|hit| hit.2.weight).sum::<u64>() > total.weight / 2;
        let first = entries[0].0;
        let condition = match self.sign {
            Sign::Under(_) | Sign::Fault => subject.on_stack(first),
            _ => format!("module = {}", sql_literal(&catalog.module_of(first).name)),
        };
        let next = match self.next {
            None if view.has_stacks() => subject.report(&["--where", &condition]),
            other => subject.measure(other.or(Some("scgprof")), &[]),
        };
        Ok(Some(Finding {
            rule: self.name,
            title: self.title,
            share: fraction(total.weight, whole),
            evidence,
            advice: (self.for_runtime.filter(|_| is_of_runtimes)).unwrap_or(self.advice),
            next,
        }))
    }
}

fn hot_spot(subject: &Subject, view: &View) -> Result<Option<Finding>> {
    let (catalog, whole) = (view.catalog, view.total.weight);
    let view = Summarized::new(subject.profile, view.clone());
    let Some(&(key, own)) = view.summary(Summary::Functions)?.first() else {
        return Ok(None);
    };
    let function = view.frame_of(key).positions[0].function;
    let (share, module) = (fraction(own.weight, whole), catalog.module_of(function));
    // Nobody can start on a runtime's own code, or on a function that could not be read.
    let is_own =
        !module.is_system() && module.runtime.is_none() && !quality::is_unread(catalog, key.stack);
    if own.samples < FEW_SAMPLES || share < HOT_SPOT || !is_own {
        return Ok(None);
    }
    let mut evidence = vec![format!(
        "{} of the CPU time, in {}, is in {} of {}",
        percent(own.weight, whole),
        counted(own.samples as usize, "sample"),
        subject.name(function),
        module.name
    )];
    let statements = view.statements()?;
    let hottest = statements.iter().find(|(at, _)| at.function == function);
    evidence.extend(hottest.and_then(|&(at, tally)| {
        let ((file, line), share) = (catalog.source_line(at)?, percent(tally.weight, whole));
        Some(format!("its hottest line is {file}:{line} ({share})"))
    }));
    let (advice, details) = if module.language.is_runtime() {
        (runtimes::for_hot_function(module.language), "statement")
    } else {
        (
            "Start here: nothing else can gain as much. Call it less often, or look at its hottest lines and instructions.",
            "all",
        )
    };
    Ok(Some(Finding {
        rule: HOT_SPOT_RULE,
        title: "One function takes most of the time",
        share,
        evidence,
        advice,
        next: subject.report(&["-r", details, "--top", "1"]),
    }))
}
