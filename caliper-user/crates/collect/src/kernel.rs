//! Loads the eBPF object for a plan, and hands out its maps.

use std::os::fd::AsFd;

use anyhow::{Context, Result, bail};
use aya::maps::{Array, HashMap, Map, MapData, MapError, PerCpuArray, RingBuf};
use aya::{Ebpf, EbpfLoader, VerifierLogLevel};
use aya_log::EbpfLogger;
use caliper_base::error::failure;
use caliper_common::config::{Config, MAX_RINGS, NO_HIERARCHY, Offsets, Window, slot, unwind};
use caliper_common::record::{ImageKey, MAX_ARGS_BYTES, MAX_PATH_BYTES};
use caliper_common::statistics::SampleStatistics;
use caliper_common::table::{Mappings, Node, NodeKey};
use caliper_model::ProbeMode;
use caliper_plan::{Plan, SamplerKind, Unwind};
use caliper_sys::btf::{Btf, KERNEL_BTF};
use caliper_sys::{cpus, procfs};

use super::probes;
use super::programs::{self, Programs};

#[cfg(target_arch = "aarch64")]
pub static OBJECT: &[u8] = aya::include_bytes_aligned!("../ebpf/arm64.o");
#[cfg(target_arch = "x86_64")]
pub static OBJECT: &[u8] = aya::include_bytes_aligned!("../ebpf/x86_64.o");

/// A shared layout as a map's key or value.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: both traits promise a type with no padding, of which any bytes are a value.
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}

pub struct Maps {
    pub rings: Rings,
    pub counters: Counters,
    pub images: ImageMaps,
    pub cgroup_rules: HashMap<MapData, u64, u8>,
    pub windows: Array<MapData, Plain<Window>>,
    pub probes: Option<probes::Loaded>,
}

pub struct Rings {
    pub samples: Vec<RingBuf<MapData>>,
    pub lifecycle: RingBuf<MapData>,
    pub troubles: Troubles,
    pub log: EbpfLogger<&'static dyn log::Log>,
}

/// The kernel's counters of things going wrong, by [`trouble`](caliper_common::statistics::error_counter).
pub struct Troubles(PerCpuArray<MapData, u64>);

impl Troubles {
    /// Over all CPUs.
    pub fn count(&self, index: u32) -> u64 {
        let counts = self.0.get(&index, 0);
        counts.map_or(0, |counts| counts.iter().sum())
    }
}

pub struct Counters {
    pub ledgers: PerCpuArray<MapData, Plain<SampleStatistics>>,
    pub hotplug_steps: Array<MapData, u64>,
}

pub struct ImageMaps {
    pub members: HashMap<MapData, u32, u8>,
    pub muted: HashMap<MapData, Plain<ImageKey>, u8>,
    pub mappings: HashMap<MapData, Plain<ImageKey>, Plain<Mappings>>,
    pub nodes: HashMap<MapData, Plain<NodeKey>, Plain<Node>>,
}

pub fn load(plan: &Plan) -> Result<(Programs, Maps)> {
    let config = configure(plan)?;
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
    if sweeps(plan) {
        loader.map_max_entries("SCRATCH", slot::COUNT);
    } else {
        loader.map_max_entries("WAITS", 1);
    }
    if plan.counters.is_empty() {
        loader.map_max_entries("THREAD_COUNTS", 1);
    }
    if plan.probing.is_none() {
        loader.map_max_entries("HIT_COUNTERS", 1);
    }
    let mut ebpf = loader.load(OBJECT).map_err(|error| {
        let cause = anyhow::Error::new(error);
        failure(
            format!("cannot create the eBPF maps: {cause:#}"),
            "`caliper info` says what this host and user can do",
        )
    })?;

    programs::attach_all(&mut ebpf, plan)?;

    let probes = (plan.probing.as_ref().map(|_| load_probes(&mut ebpf))).transpose()?;
    let samples = ring_names.iter().map(|name| take(&mut ebpf, name));
    let maps = Maps {
        rings: Rings {
            samples: samples.collect::<Result<_>>()?,
            lifecycle: take(&mut ebpf, "LIFECYCLE")?,
            troubles: Troubles(take(&mut ebpf, "ERROR_COUNTERS")?),
            log: EbpfLogger::init(&mut ebpf)?,
        },
        counters: Counters {
            ledgers: take(&mut ebpf, "STATISTICS")?,
            hotplug_steps: take(&mut ebpf, "HOTPLUG_STEPS")?,
        },
        images: ImageMaps {
            members: take(&mut ebpf, "MEMBERS")?,
            muted: take(&mut ebpf, "MUTED")?,
            mappings: take(&mut ebpf, "MAPPINGS")?,
            nodes: take(&mut ebpf, "NODES")?,
        },
        cgroup_rules: take(&mut ebpf, "CGROUP_RULES")?,
        windows: take(&mut ebpf, "WINDOWS")?,
        probes,
    };
    Ok((Programs(ebpf), maps))
}

fn load_probes(ebpf: &mut Ebpf) -> Result<probes::Loaded> {
    let program = probes::Program::load(ebpf)?;
    // The reader takes this map too.
    let Some(Map::PerCpuArray(troubles)) = ebpf.map("ERROR_COUNTERS") else {
        bail!("no map TROUBLES");
    };
    let troubles = MapData::from_fd(troubles.fd().as_fd().try_clone_to_owned()?)?;
    Ok(probes::Loaded {
        program,
        troubles: Troubles(Map::PerCpuArray(troubles).try_into()?),
        tallies: take(ebpf, "HIT_COUNTERS")?,
    })
}

fn sweeps(plan: &Plan) -> bool {
    plan.samplers()
        .any(|source| source.kind != SamplerKind::Perf)
}

fn configure(plan: &Plan) -> Result<Config> {
    let data_addresses = plan.samplers().any(|source| source.data_addresses);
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
    Ok(Config {
        pid_namespace: procfs::pid_namespace(),
        follows_tree: follows_tree.into(),
        hierarchy: filter.hierarchy.as_ref().map_or(NO_HIERARCHY, |h| h.id()),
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
        reads_counter_times: (!plan.counters.is_empty() && super::counting::reads_counter_times())
            .into(),
        data_addresses: data_addresses.into(),
        counts_callers: (mode == Some(ProbeMode::Arcs)).into(),
        removes_probes: (mode == Some(ProbeMode::Coverage)).into(),
        offsets: kernel_offsets(data_addresses || mode.is_some() || sweeps(plan))?,
    })
}

/// How much of a process's arguments is read: all, or enough for the first two.
pub fn args_limit(plan: &Plan) -> usize {
    if plan.record_args {
        MAX_ARGS_BYTES
    } else {
        MAX_PATH_BYTES
    }
}

fn kernel_offsets(with_extras: bool) -> Result<Offsets> {
    let resolve = || {
        let file = std::fs::read(KERNEL_BTF)?;
        let btf = Btf::parse(&file)?;
        Offsets::resolve(with_extras, |path| match btf.bit_offset(path) {
            // Only a kernel that keeps scheduler statistics, or has uprobes, has these.
            Err(_)
                if [".sched_info.", ".utask", "uprobe_"]
                    .iter()
                    .any(|it| path.contains(it)) =>
            {
                Ok(0)
            }
            found => found,
        })
    };
    resolve().map_err(|error| {
        failure(
            format!("cannot use the kernel's type information in {KERNEL_BTF}: {error:#}"),
            "Caliper needs Linux 6.1 or later, built with CONFIG_DEBUG_INFO_BTF and CONFIG_CGROUPS",
        )
    })
}

pub fn take<M: TryFrom<Map, Error = MapError>>(ebpf: &mut Ebpf, name: &str) -> Result<M> {
    let map = ebpf.take_map(name);
    Ok(map.with_context(|| format!("no map {name}"))?.try_into()?)
}
