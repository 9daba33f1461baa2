//! Loads the eBPF object for a plan.

use std::borrow::Cow;

use anyhow::Result;
use aya::{Ebpf, EbpfLoader, VerifierLogLevel};
use caliper_base::error::failure;
use caliper_common::config::{
    Config, MAX_RINGS, NO_HIERARCHY, Offsets, RANGES_PER_NODE, slot, unwind,
};
use caliper_model::ProbeMode;
use caliper_plan::{Plan, SamplerKind, Unwind};
use caliper_sys::btf::{Btf, KERNEL_BTF};
use caliper_sys::{clock, cpus, procfs};

use super::counting::reads_counter_times;
use super::object::{OBJECT, Plain};
use super::{preallocation, programs, system_calls};
use crate::process::args_limit;

/// Parts of the names of fields that a kernel has only if it keeps scheduler statistics, schedules
/// by cgroup, has uprobes, is not real-time, or has IPv6, Unix sockets or `epoll` built in.
const OPTIONAL: [&str; 10] = [
    ".sched_info.",
    "cfs_",
    ".group_node",
    ".utask",
    "uprobe_",
    ".mmap_lock.",
    "_v6_",
    "unix_",
    "eventpoll.",
    "epitem.",
];

/// Any number of threads can be preempted while each walks its stack, but seldom are so many.
const LEAST_POOLED_SLOTS: u32 = 32;

/// The object, and the names of the sample rings that are in use.
pub struct Loaded(pub(super) Ebpf, pub(super) Vec<String>);

pub fn load(plan: &Plan, launches: bool) -> Result<Loaded> {
    let config = configure(plan, launches)?;
    let ring_names: Vec<String> = (0..config.rings).map(|n| format!("SAMPLES_{n}")).collect();
    let (global, verbose) = (Plain(config), log::log_enabled!(log::Level::Debug));
    let log_level = if verbose { u8::MAX } else { 0 };
    let mut loader = EbpfLoader::new();
    loader
        .verifier_log_level(VerifierLogLevel::DEBUG)
        .override_global("CONFIG", &global, true)
        .override_global(aya_log::LEVEL, &log_level, true);
    for name in &ring_names {
        loader.map_max_entries(name, config.ring_bytes);
    }
    if iterates_tasks(plan) {
        loader.map_max_entries("SCRATCH", slot::COUNT);
        loader.map_max_entries("WORKSPACES", slot::COUNT);
    } else {
        loader.map_max_entries("WAITS", 1);
        loader.map_max_entries("EARLY_STACKS", 1);
    }
    let nodes = super::loaded_tables::most_nodes(plan.limits().kernel_tables);
    loader.map_max_entries("NODES", nodes);
    loader.map_max_entries("RANGES", RANGES_PER_NODE * nodes);
    if plan.target.system_wide {
        loader.map_max_entries("MEMBERS", 1);
    }
    if plan.counters.is_empty() {
        loader.map_max_entries("THREAD_COUNTS", 1);
    }
    if plan.probing.is_none() {
        loader.map_max_entries("HIT_COUNTERS", 1);
    }
    if config.probes_heap == 0 {
        loader.map_max_entries("HEAP_BLOCKS", 1);
        loader.map_max_entries("HEAP_THREADS", 1);
    }
    if !plan.times_calls() {
        for name in ["CALLING_THREADS", "FUNCTION_CALLS", "SLOWEST_CALLS"] {
            loader.map_max_entries(name, 1);
        }
    }
    loader.map_max_entries("POOL", config.pooled_slots);
    let mut object = Cow::Borrowed(OBJECT);
    if preallocation::is_needed() {
        object = preallocation::preallocated(OBJECT)?.into();
        for (name, entries) in preallocation::SMALLER_MAPS {
            loader.map_max_entries(name, entries);
        }
    }
    let mut ebpf = loader.load(&object).map_err(|error| {
        let cause = anyhow::Error::new(error);
        failure(
            format!("the kernel refused the eBPF maps: {cause:#}"),
            "`caliper info` says what this host and user can do",
        )
    })?;
    programs::attach_all(&mut ebpf, plan, &config)?;
    Ok(Loaded(ebpf, ring_names))
}

fn iterates_tasks(plan: &Plan) -> bool {
    plan.samplers().any(|sampler| sampler.kind.iterates_tasks())
}

fn configure(plan: &Plan, launches: bool) -> Result<Config> {
    let mut of_events = plan
        .samplers()
        .filter(|sampler| sampler.kind == SamplerKind::Perf);
    let data_addresses = of_events.any(|sampler| sampler.data_addresses);
    let mode = plan.probing.as_ref().map(|probing| probing.mode);
    let cpus = cpus::online()?.len() as u32;
    let rings = cpus.next_power_of_two().min(MAX_RINGS);
    let (filter, follows_tree) = (&plan.cgroups, !plan.target.system_wide);
    // In a tree the rules filter nothing. They tell when a member leaves the events' cgroup.
    let has_rules = match &filter.hierarchy {
        Some(hierarchy) if follows_tree => hierarchy.has_perf_event(),
        _ => !(filter.include.is_empty() && filter.exclude.is_empty()),
    };
    // The agent samples slowly, and its rings count twice towards its resident memory.
    let ring_mib = match plan.continuous {
        Some(_) => cpus.div_ceil(4 * rings).next_power_of_two().min(4),
        None => cpus.div_ceil(rings).next_power_of_two().clamp(4, 16),
    };
    let has_probes = mode.is_some() || plan.heap().is_some();
    let (offsets, has_resumption) =
        kernel_types(data_addresses || has_probes || iterates_tasks(plan))?;
    let of_queues = [
        offsets.task_run_delay,
        offsets.task_queue_node,
        offsets.task_group_queue,
        offsets.group_queue_cpu,
        offsets.queue_tasks,
    ];
    // A launched program's process is older than the run, but has done next to nothing.
    let accounts_since_ns = if launches && follows_tree {
        0
    } else {
        clock::now_ns()
    };
    Ok(Config {
        pid_namespace: procfs::pid_namespace(),
        follows_tree: follows_tree.into(),
        hierarchy: filter
            .hierarchy
            .as_ref()
            .map_or(NO_HIERARCHY, |hierarchy| hierarchy.id()),
        has_cgroup_rules: has_rules.into(),
        matches_by_default: (!follows_tree && filter.include.is_empty()).into(),
        unwind: match plan.unwind {
            Unwind::Auto => unwind::AUTO,
            Unwind::Copy => unwind::COPY,
            Unwind::Fp => unwind::FRAME_POINTER,
        },
        args_bytes: args_limit(plan) as u32,
        rings,
        ring_bytes: ring_mib << 20,
        counters: plan.counters.len() as u32,
        reads_counter_times: (!plan.counters.is_empty() && reads_counter_times()).into(),
        data_addresses: data_addresses.into(),
        counts_callers: (mode == Some(ProbeMode::Arcs)).into(),
        removes_probes: (mode == Some(ProbeMode::Coverage)).into(),
        probes_heap: plan.heap().is_some().into(),
        pooled_slots: if programs::has_preemptible_walks(plan) {
            (2 * cpus).next_power_of_two().max(LEAST_POOLED_SLOTS)
        } else {
            1
        },
        slowest_by_thread: (!plan.processes.measures_all() || !plan.threads.is_empty()).into(),
        runtimes: plan.runtimes.into(),
        reads_run_queues: (!of_queues.contains(&0)).into(),
        accounts_since_ns: bytemuck::cast(accounts_since_ns),
        walks_on_resuming: has_resumption.into(),
        samples_short_waits: plan
            .samplers()
            .any(|sampler| sampler.kind.samples_short_waits())
            .into(),
        system_calls: system_calls::waiting(plan),
        timed_calls: system_calls::timed(plan),
        offsets,
    })
}

/// With whether the kernel has a tracepoint at which a thread resumes.
fn kernel_types(with_extras: bool) -> Result<(Offsets, bool)> {
    let resolve = || {
        let file = std::fs::read(KERNEL_BTF)?;
        let btf = Btf::parse(&file)?;
        let offsets = Offsets::resolve(with_extras, |path| match btf.bit_offset(path) {
            Err(_) if OPTIONAL.iter().any(|part| path.contains(part)) => Ok(0),
            found => found,
        });
        offsets.map(|offsets| (offsets, btf.has_tracepoint(programs::RESUMPTION)))
    };
    resolve().map_err(|error| {
        failure(
            format!("the kernel's type information in {KERNEL_BTF} is of no use: {error:#}"),
            "boot Linux 6.1.36 or later, built with CONFIG_DEBUG_INFO_BTF and CONFIG_CGROUPS",
        )
    })
}
