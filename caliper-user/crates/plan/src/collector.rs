//! Which collector a run gets, and what is left of its plan without eBPF.

use anyhow::Result;
use caliper_base::error::{Problem, failure, usage};
use caliper_model::{Note, Unit};
use perf_event_open_sys::bindings::{
    PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS, PERF_TYPE_SOFTWARE,
};

use super::event::EventSpec;
use super::requirements::{self, BASIC, EBPF};
use super::{Collector, Phase, Plan, SamplerKind};

const KERNEL_REMEDY: &str =
    "run it with sudo, or allow that with `sudo sysctl kernel.perf_event_paranoid=1`";

pub struct Choice {
    /// `None` if eBPF is used.
    perf: Option<Perf>,
}

struct Perf {
    /// Why eBPF is not to be had, unless it was not wanted.
    lack: Option<Lack>,
    watches_kernel: bool,
}

struct Lack {
    reason: String,
    remedy: String,
}

impl Lack {
    fn of(error: &anyhow::Error) -> Self {
        let remedy = Problem::of(error).map_or("-v tells more", |problem| &problem.hint);
        Self {
            reason: error.to_string(),
            remedy: remedy.to_owned(),
        }
    }

    fn error(&self, what: &str) -> anyhow::Error {
        failure(format!("{what}, and {}", self.reason), &self.remedy)
    }
}

impl Choice {
    /// Fails if this host and user can have no collector that was asked for.
    pub fn make(wanted: Collector, system_wide: bool) -> Result<Self> {
        requirements::check(&BASIC)?;
        let lack = match (wanted != Collector::Perf).then(|| requirements::check(&EBPF)) {
            Some(Ok(())) => return Ok(Self { perf: None }),
            checked => checked.and_then(Result::err).map(|error| Lack::of(&error)),
        };
        if let Some(lack) = lack.as_ref().filter(|_| wanted == Collector::Ebpf) {
            return Err(lack.error("--collector ebpf was given"));
        }
        if system_wide && let Err(error) = requirements::cpu_wide_events() {
            return Err(Lack::of(&error).error("a host or a cgroup is measured CPU by CPU"));
        }
        Ok(Self::perf(lack))
    }

    /// For when the kernel has refused the programs after all.
    pub fn after_refusal(error: &anyhow::Error) -> Self {
        Self::perf(Some(Lack::of(error)))
    }

    fn perf(lack: Option<Lack>) -> Self {
        let watches_kernel = requirements::may_watch_kernel();
        let perf = Some(Perf {
            lack,
            watches_kernel,
        });
        Self { perf }
    }

    pub fn describe(&self) -> String {
        match &self.perf {
            None => "ebpf".to_owned(),
            Some(perf) => format!("perf, which gives up {}", perf.given_up()),
        }
    }

    /// `what` is a measurement.
    pub fn require_ebpf(&self, what: &str) -> Result<()> {
        let what = format!("{what} needs eBPF");
        match self.perf.as_ref().map(|perf| &perf.lack) {
            None => Ok(()),
            Some(Some(lack)) => Err(lack.error(&what)),
            Some(None) => Err(usage(what, "leave out --collector perf")),
        }
    }

    /// Takes out of a plan what the collector cannot do, and notes that. Fails if nothing is left.
    pub fn fit(&self, mut plan: Plan) -> Result<Plan> {
        let Some(perf) = &self.perf else {
            return Ok(plan);
        };
        let needs_ebpf = |phase: &mut Phase| {
            (phase.samplers.iter()).any(|sampler| sampler.kind != SamplerKind::Perf)
        };
        let left_out = Vec::from_iter(plan.phases.extract_if(.., needs_ebpf));
        if plan.probing.is_some() || (plan.phases.is_empty() && !left_out.is_empty()) {
            self.require_ebpf(&plan.measurement)?;
        }
        plan.collector = Collector::Perf;
        plan.notes.insert(0, perf.note());
        plan.notes.extend(left_out.iter().map(|phase| {
            let message = format!("the {} phase was left out: it needs eBPF", phase.name);
            Note::warning("phase_left_out", message)
        }));
        // The kernel does not pass a new period on to the threads that have inherited an event.
        let samplers = plan.phases.iter_mut().flat_map(|phase| &mut phase.samplers);
        samplers.for_each(|sampler| sampler.variation = 0);
        if !perf.watches_kernel {
            keep_to_user_code(&mut plan)?;
        }
        Ok(plan)
    }
}

impl Perf {
    fn given_up(&self) -> String {
        let kernel = (!self.watches_kernel).then_some("time in the kernel, ");
        format!(
            "{}very deep stacks, processes shorter than a period, and waits",
            kernel.unwrap_or_default()
        )
    }

    fn note(&self) -> Note {
        let start = "measuring with perf events alone";
        let given_up = self.given_up();
        match &self.lack {
            Some(Lack { reason, remedy }) => {
                // Errors and `caliper info` list the other ways.
                let simplest = remedy.split(';').next().unwrap_or(remedy);
                let message =
                    format!("{start}, as {reason}: that gives up {given_up}; for eBPF, {simplest}");
                Note::warning(Note::PERF_COLLECTOR, message)
            }
            None => Note::info(
                Note::PERF_COLLECTOR,
                format!("{start} (--collector perf) gives up {given_up}"),
            ),
        }
    }
}

fn keep_to_user_code(plan: &mut Plan) -> Result<()> {
    let refuse = |event: &EventSpec| {
        let message = format!(
            "{} is seen only in the kernel, which this user may not watch",
            event.name
        );
        failure(message, KERNEL_REMEDY)
    };
    for sampler in plan.phases.iter_mut().flat_map(|phase| &mut phase.samplers) {
        if is_of_kernel(&sampler.event) {
            return Err(refuse(&sampler.event));
        }
        if let Some(base) = sampler.rate_of.as_mut().filter(|_| sampler.event.kernel) {
            base.push_str(":u");
        }
        leave_kernel_out(&mut sampler.event);
    }
    let left_out = Vec::from_iter(plan.counters.extract_if(.., |event| is_of_kernel(event)));
    if let Some(first) = left_out.first() {
        if plan.counters.is_empty() && plan.phases.is_empty() {
            return Err(refuse(first));
        }
        let names = Vec::from_iter(left_out.iter().map(|event| event.name.as_str())).join(", ");
        let message =
            format!("not counted, as this user may not watch the kernel: {names}; {KERNEL_REMEDY}");
        (plan.notes).push(Note::info("kernel_counters_left_out", message));
    }
    plan.counters.iter_mut().for_each(leave_kernel_out);
    let mut names = std::collections::BTreeSet::new();
    (plan.counters).retain(|event| names.insert(event.name.clone()));
    Ok(())
}

/// Whether it would count nothing in user code.
fn is_of_kernel(event: &EventSpec) -> bool {
    let of_scheduler =
        [PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS].map(u64::from);
    let mut encodings = event.encodings.iter();
    !event.user
        || event.is_tracepoint()
        || encodings
            .any(|code| code.kind == PERF_TYPE_SOFTWARE && of_scheduler.contains(&code.config[0]))
}

/// A clock still counts the kernel's time, and so keeps its name.
fn leave_kernel_out(event: &mut EventSpec) {
    if std::mem::take(&mut event.kernel) && event.unit != Unit::Ns {
        event.name.push_str(":u");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measurement::Measurement;
    use crate::phases::Request;
    use crate::tests::WITHOUT_PMU;

    fn fit(name: &str, watches_kernel: bool) -> Result<Plan> {
        let measurement = Measurement::built_in(name)?;
        let collection = WITHOUT_PMU.collection(&measurement, &Request::default())?;
        let lack = Some(Lack::of(&failure("it is old", "upgrade")));
        let perf = Some(Perf {
            lack,
            watches_kernel,
        });
        Choice { perf }.fit(Plan {
            measurement: name.to_owned(),
            phases: collection.phases,
            counters: collection.counters,
            ..Plan::default()
        })
    }

    #[test]
    fn without_the_kernel_counts_are_named_for_user_code_and_the_schedulers_are_left_out() {
        let names = |plan: Plan| Vec::from_iter(plan.counters.into_iter().map(|event| event.name));
        assert_eq!(
            names(fit("ecount", false).unwrap()),
            ["task-clock", "page-faults:u"]
        );
        assert_eq!(names(fit("ecount", true).unwrap()).len(), 4);
    }

    #[test]
    fn what_needs_ebpf_is_left_out_or_refused_with_the_reason() {
        let overview = fit("overview", true).unwrap();
        assert_eq!(
            Vec::from_iter(overview.phases.iter().map(|phase| &*phase.name)),
            ["fprof"]
        );
        assert!(overview.notes[1].message.contains("cstack phase"));
        let error = fit("offcpu", true).unwrap_err();
        assert_eq!(error.to_string(), "offcpu needs eBPF, and it is old");
    }

    #[test]
    fn the_note_says_what_is_given_up_and_how_to_get_it() {
        let note = &fit("scgprof", false).unwrap().notes[0];
        assert!(note.warning && note.message.contains("time in the kernel"));
        assert!(note.message.ends_with("for eBPF, upgrade"));
    }
}
