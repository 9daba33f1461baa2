//! Rules on Python, Java, JavaScript, Ruby and PHP.

use anyhow::Result;
use caliper_model::Language::{self, *};
use caliper_model::{EventKind, Tally, ThreadState};
use caliper_profile::awaited::Awaited;
use caliper_profile::ids::{FunctionId, Items, StackId};
use caliper_profile::queries::Summarized;
use caliper_profile::runtimes::machinery::{Part, part};
use caliper_profile::view::{ranked, sum};
use caliper_profile::{Catalog, View};

use super::subject::{FEW_SAMPLES, Finding, Subject, fraction};
use crate::numbers::{counted, percent, span};

struct Rule {
    name: &'static str,
    title: &'static str,
    part: Part,
    /// The least share of the CPU time.
    limit: f64,
    advice: fn(Language) -> &'static str,
}

const RULES: [Rule; 3] = [
    Rule {
        name: "garbage-collection",
        title: "Much time goes to collecting garbage",
        part: Part::Collector,
        limit: 0.1,
        advice: |language| match language {
            Python => {
                "Make fewer container objects. Call gc.freeze() once the long-lived ones exist, or raise gc.set_threshold()."
            }
            Java => {
                "Allocate less, or give the heap more room with -Xmx. -Xlog:gc, or -verbose:gc on Java 8, shows how full it is after each collection."
            }
            JavaScript => {
                "Make fewer short-lived objects, or raise --max-semi-space-size. If the heap is nearly full, raise --max-old-space-size."
            }
            Ruby => {
                "Make fewer objects, for example by freezing strings, or let the heap grow sooner with RUBY_GC_HEAP_GROWTH_FACTOR and RUBY_GC_MALLOC_LIMIT."
            }
            _ => {
                "Make fewer cycles of references, or call gc_disable() around work that keeps its objects. gc_status() shows whether the runs free anything."
            }
        },
    },
    Rule {
        name: "jit-compiling",
        title: "Much time goes to the JIT compiler",
        part: Part::Jit,
        limit: 0.15,
        advice: |language| match language {
            Java => {
                "It is still warming up, so leave the start out with --since. For a short job, try -XX:TieredStopAtLevel=1. If it never ends, see whether the code cache is full."
            }
            JavaScript => {
                "It is still warming up, so leave the start out with --since. If it never ends, --trace-deopt shows the functions whose types keep changing."
            }
            _ => {
                "It is still warming up, so leave the start out with --since. A short job may be faster with the JIT turned off."
            }
        },
    },
    Rule {
        name: "loading-code",
        title: "Much time goes to loading and compiling code",
        part: Part::Compiler,
        limit: 0.2,
        advice: |language| match language {
            Python => {
                "Import large modules only where they are needed, and see that __pycache__ can be written. python -X importtime gives the time of each."
            }
            Java => {
                "Keep the process running, or start it from a class data archive (-XX:SharedArchiveFile)."
            }
            JavaScript => {
                "Load modules only where they are needed, or keep their bytecode with NODE_COMPILE_CACHE (Node 22 and later)."
            }
            Ruby => {
                "Require files only where they are needed, or keep their bytecode with bootsnap."
            }
            _ => {
                "Turn opcache on (opcache.enable, or opcache.enable_cli with opcache.file_cache), and see with opcache_get_status() that all scripts fit."
            }
        },
    },
];

/// A language's own functions under which it loads code, by the start of their names.
const IMPORTS: [(Language, &str); 3] = [
    (Python, "_find_and_load"),
    (Java, "java.lang.ClassLoader.loadClass("),
    (Ruby, "Kernel#require"),
];

/// Of the time that threads ran or waited for the lock.
const CONTENDED: f64 = 0.2;
/// The least share of the hottest few interpreted functions.
const INTERPRETED: f64 = 0.5;
const FEW_FUNCTIONS: usize = 3;

/// The part of its runtime that each function belongs to.
struct Parts<'a> {
    catalog: &'a Catalog,
    of: Items<FunctionId, Option<Part>>,
}

pub fn findings(subject: &Subject, has_hot_spot: bool) -> Result<Vec<Finding>> {
    let catalog = &subject.profile.catalog;
    if (catalog.modules.values()).all(|module| module.served_language().is_none()) {
        return Ok(Vec::new());
    }
    let parts = Parts::new(catalog);
    let mut found = Vec::from_iter(global_lock(subject));
    if let Some(view) = subject.cpu() {
        found.extend((RULES.iter()).filter_map(|rule| rule.check(subject, view, &parts)));
        if !has_hot_spot {
            found.extend(interpreted(subject, view)?);
        }
    }
    Ok(found)
}

/// What to do about a function that takes much time itself.
pub fn for_hot_function(language: Language) -> &'static str {
    match language {
        Python => {
            "Call such a function less often, or cache its results. Hand its loops to built-ins or to a library such as NumPy, which do not go through the interpreter for each item."
        }
        Java => {
            "Call it less often, or look at its hottest lines for boxing, copying and a collection that does not suit them."
        }
        JavaScript => {
            "Call it less often, or look at its hottest lines. Give it objects of one shape and arrays of one type, so that it stays optimized."
        }
        Ruby => {
            "Call such a function less often, or cache its results. Hand its loops to core methods, and turn YJIT on (--yjit) if it is off."
        }
        _ => {
            "Call such a function less often, or cache its results. Hand its loops to built-in functions, and turn opcache's JIT on (opcache.jit) if it is off."
        }
    }
}

impl<'a> Parts<'a> {
    fn new(catalog: &'a Catalog) -> Self {
        let of = catalog.functions.map(|function| {
            let (module, name) = (&catalog.modules[function.module], function.plain_name());
            let imports = |&(language, start): &(Language, &str)| {
                module.language == language && name.starts_with(start)
            };
            match module.runtime {
                Some(runtime) => part(runtime, name),
                None => IMPORTS.iter().any(imports).then_some(Part::Compiler),
            }
        });
        Self { catalog, of }
    }

    /// The function by which a sample came into a part. What a part calls back, such as a
    /// finalizer, is not its own work, but all that runs under an import is that of loading.
    fn entry(&self, stack: StackId, wanted: Part) -> Option<FunctionId> {
        let (mut entry, mut is_own_work) = (None, true);
        for function in self.catalog.path(stack) {
            let is_runtime = self.catalog.module_of(function).language.is_runtime();
            if self.of[function] == Some(wanted) && (is_own_work || is_runtime) {
                entry = Some(function);
            }
            is_own_work &= !is_runtime;
        }
        entry
    }

    fn language(&self, function: FunctionId) -> Option<Language> {
        self.catalog.module_of(function).served_language()
    }
}

impl Rule {
    /// For the runtime that has the most.
    fn check(&self, subject: &Subject, view: &View, parts: &Parts) -> Option<Finding> {
        let mut entries = view.rank_stacks(|stack| parts.entry(stack, self.part));
        let languages = (entries.iter()).filter_map(|&(id, of)| Some((parts.language(id)?, of)));
        let (language, total) = *ranked(languages).first()?;
        let whole = view.total.weight;
        if total.samples < FEW_SAMPLES || fraction(total.weight, whole) < self.limit {
            return None;
        }
        entries.retain(|&(id, _)| parts.language(id) == Some(language));
        Some(Finding {
            rule: self.name,
            title: self.title,
            share: fraction(total.weight, whole),
            evidence: vec![format!(
                "{} of the CPU time, in {} of {}: {}",
                percent(total.weight, whole),
                counted(total.samples as usize, "sample"),
                language.title(),
                subject.leading(&entries, whole)
            )],
            advice: (self.advice)(language),
            next: subject.report(&["--where", &subject.on_stack(entries[0].0)]),
        })
    }
}

fn global_lock(subject: &Subject) -> Option<Finding> {
    let view = (subject.of_kind(EventKind::WallClock)).or(subject.of_kind(EventKind::Waits))?;
    let blocked = view
        .pairs()
        .filter(|row| row.1.state == ThreadState::Blocked);
    let waits = blocked.filter_map(|(stack, _, of)| match view.catalog.stacks[stack].awaited {
        Awaited::GlobalLock(language) => Some((language, stack, of)),
        _ => None,
    });
    let waits = Vec::from_iter(waits);
    let (language, total) = *ranked(waits.iter().map(|row| (row.0, row.2))).first()?;
    let wanted = total.weight.saturating_add(subject.running_ns(view)?);
    if total.samples < FEW_SAMPLES || fraction(total.weight, wanted) < CONTENDED {
        return None;
    }
    let own = waits.iter().filter(|row| row.0 == language);
    let sites = ranked(own.map(|&(_, stack, of)| (view.catalog.call_site(stack).function, of)));
    let (lock, advice) = match language {
        Python => (
            "GIL",
            "Only one thread runs Python at a time. Use processes for work on the CPU, move it into an extension that releases the GIL, or try a free-threaded build.",
        ),
        _ => (
            "GVL",
            "Only one thread runs Ruby at a time. Use more processes and fewer threads in each.",
        ),
    };
    Some(Finding {
        rule: "interpreter-lock",
        title: "Threads wait for the interpreter's lock",
        share: fraction(total.weight, wanted),
        evidence: vec![
            format!(
                "they ran for {}, and waited for {}'s {lock} for {} ({} of both)",
                span(wanted - total.weight),
                language.title(),
                span(total.weight),
                percent(total.weight, wanted)
            ),
            format!("in {}", subject.leading(&sites, total.weight)),
        ],
        advice,
        next: subject.measure(Some("scgprof"), &[]),
    })
}

fn interpreted(subject: &Subject, view: &View) -> Result<Option<Finding>> {
    let (catalog, whole) = (view.catalog, view.total.weight);
    let statements = Summarized::new(subject.profile, view.clone()).statements()?;
    let language = |function| catalog.module_of(function).language;
    let own = statements.iter().filter(|(at, _)| {
        matches!(language(at.function), Python | Ruby | Php) && at.line.is_some()
    });
    let mut functions = ranked(own.map(|&(at, tally)| (at.function, tally)));
    let Some(first) = functions.first().map(|row| language(row.0)) else {
        return Ok(None);
    };
    functions.retain(|row| language(row.0) == first);
    functions.truncate(FEW_FUNCTIONS);
    let total = sum(&functions);
    let place = |&(function, tally): &(FunctionId, Tally)| {
        let mut own = statements.iter().filter(|row| row.0.function == function);
        let (file, line) = own.find_map(|row| catalog.source_line(row.0))?;
        let (share, name) = (percent(tally.weight, whole), subject.name(function));
        Some(format!(
            "{share} of the CPU time is in {name}, most of all at {file}:{line}"
        ))
    };
    let share = fraction(total.weight, whole);
    Ok(
        (total.samples >= FEW_SAMPLES && share >= INTERPRETED).then(|| Finding {
            rule: "interpreted-code",
            title: "A few interpreted functions take most of the time",
            share,
            evidence: functions.iter().filter_map(place).collect(),
            advice: for_hot_function(first),
            next: subject.report(&["--top", &functions.len().to_string()]),
        }),
    )
}
