//! The eBPF programs: which of them a plan needs, and attaching those.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use aya::programs::{BtfTracePoint, Iter, PerfEvent, ProgramError, RawTracePoint, TracePoint};
use aya::{Btf, Ebpf};
use caliper_base::error::failure;
use caliper_common::config::Config;
use caliper_plan::{Plan, SamplerKind};
use caliper_sys::bpf;

use super::object::descriptor;
use super::{run_queues, tracepoints};

/// The tracepoint at which a thread leaves the scheduler, in recent kernels.
pub const RESUMPTION: &str = "sched_exit_tp";

/// The link of the task iterator, for a sampler that has one.
pub fn link_iterator(ebpf: &Ebpf, kind: SamplerKind) -> Result<Option<OwnedFd>> {
    let link = |name| {
        bpf::link_iterator(descriptor(ebpf, name)?.as_fd()).context("cannot link a task iterator")
    };
    iterator_of(kind).map(link).transpose()
}

fn iterator_of(kind: SamplerKind) -> Option<&'static str> {
    match kind {
        SamplerKind::Perf | SamplerKind::Allocations { .. } | SamplerKind::LiveBlocks => None,
        SamplerKind::WallClock => Some("iterate_threads"),
        SamplerKind::Waits { .. } => Some("iterate_waits"),
    }
}

pub fn has_preemptible_walks(plan: &Plan) -> bool {
    plan.heap().is_some() || plan.times_calls() || samples_tracepoints(plan)
}

fn samples_tracepoints(plan: &Plan) -> bool {
    plan.samplers().any(|sampler| sampler.event.is_tracepoint())
}

/// The sampling programs and the iterators are only loaded.
pub fn attach_all(ebpf: &mut Ebpf, plan: &Plan, config: &Config) -> Result<()> {
    let of_queues = (config.reads_run_queues == 1).then_some(run_queues::PROGRAM);
    for name in ["sample"].into_iter().chain(of_queues) {
        let sample: &mut PerfEvent = program(ebpf, name)?;
        sample.load().map_err(|error| refused(name, error))?;
    }
    for sampler in plan.samplers() {
        let Some(name) = iterator_of(sampler.kind) else {
            continue;
        };
        let btf = Btf::from_sys_fs()?;
        let iterator: &mut Iter = program(ebpf, name)?;
        iterator
            .load("task", &btf)
            .map_err(|error| refused(name, error))?;
        if sampler.kind != SamplerKind::WallClock {
            attach(ebpf, "sched_waking", "sched_waking")?;
            attach_typed(ebpf, &btf, "switch_waits", "sched_switch")?;
            if config.walks_on_resuming == 1 {
                attach_typed(ebpf, &btf, "resume_waits", RESUMPTION)?;
            }
        }
    }
    if samples_tracepoints(plan) {
        let sample: &mut TracePoint = program(ebpf, tracepoints::PROGRAM)?;
        sample
            .load()
            .map_err(|error| refused(tracepoints::PROGRAM, error))?;
    }
    if let Some(probing) = plan.probing.as_ref().filter(|_| plan.times_calls()) {
        attach(ebpf, "wake_calls", "sched_waking")?;
        attach(ebpf, "switch_calls", "sched_switch")?;
        if_present(attach(ebpf, "resume_calls", RESUMPTION));
        if !probing.system_calls.numbers.is_empty() {
            attach(ebpf, "leave_system_call", "sys_exit")?;
            attach(ebpf, "enter_system_call", "sys_enter")?;
        }
    }
    if !plan.counters.is_empty() {
        if_present(attach(ebpf, "resume_counts", RESUMPTION));
        attach(ebpf, "rename_counts", "task_rename")?;
        attach(ebpf, "settle_counts", "cgroup_attach_task")?;
    }
    // Exits first, so that no process is seen to start and never to end.
    let mut tracepoints = vec![
        "sched_process_free",
        "sched_process_exit",
        "sched_process_exec",
        "sched_process_fork",
    ];
    if plan.cgroups.hierarchy.is_some() {
        tracepoints.extend(["cgroup_mkdir", "cgroup_attach_task"]);
    }
    for name in tracepoints {
        attach(ebpf, name, name)?;
    }
    // A kernel built without CPU hotplug lacks it.
    if_present(attach(ebpf, "cpuhp_exit", "cpuhp_exit"));
    Ok(())
}

/// For a tracepoint that not every kernel has.
fn if_present(attached: Result<()>) {
    if let Err(error) = attached {
        log::debug!("{error:#}");
    }
}

fn program<'a, P>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut P>
where
    &'a mut P: TryFrom<&'a mut aya::programs::Program, Error = ProgramError>,
{
    let program = ebpf.program_mut(name);
    Ok(program
        .with_context(|| format!("no program {name}"))?
        .try_into()?)
}

pub fn attach(ebpf: &mut Ebpf, name: &str, tracepoint: &str) -> Result<()> {
    let program: &mut RawTracePoint = program(ebpf, name)?;
    program.load().map_err(|error| refused(name, error))?;
    let attached = program.attach(tracepoint);
    attached.with_context(|| format!("cannot attach to the tracepoint {tracepoint}"))?;
    Ok(())
}

fn attach_typed(ebpf: &mut Ebpf, btf: &Btf, name: &str, tracepoint: &str) -> Result<()> {
    let program: &mut BtfTracePoint = program(ebpf, name)?;
    let loaded = program.load(tracepoint, btf);
    loaded.map_err(|error| refused(name, error))?;
    let attached = program.attach();
    attached.with_context(|| format!("cannot attach to the tracepoint {tracepoint}"))?;
    Ok(())
}

fn refused(name: &str, error: ProgramError) -> anyhow::Error {
    let cause = match &error {
        ProgramError::LoadError { io_error, .. } => io_error.to_string(),
        other => other.to_string(),
    };
    refusal(name, &cause, &error.to_string())
}

pub fn refusal(name: &str, cause: &str, reasons: &str) -> anyhow::Error {
    reasons.lines().for_each(|line| log::debug!("{line}"));
    failure(
        format!("the kernel refused the eBPF program {name}: {cause}"),
        "-v shows the verifier's reasons; a kernel in confidentiality lockdown refuses all profilers",
    )
}
