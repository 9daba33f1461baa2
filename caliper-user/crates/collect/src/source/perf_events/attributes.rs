//! What the kernel is asked to record, for each kind of event.

use caliper_model::Unit;
use caliper_plan::{EventSpec, Plan, Sampler, Unwind};
use caliper_sys::events::Encoding;
use caliper_sys::perf::{self, PerfEvent, Sampled, Watched};
use perf_event_open_sys::bindings::{self as abi, perf_event_attr};

use crate::source::perf_records::USER_REGISTERS;

/// A record has at most 64 KiB, and the kernel shortens a copy that would not fit.
pub const LARGEST_COPY: usize = (64 << 10) - 8;
/// Enough to get from a leaf to the function of a runtime that it works for.
const COPY_FOR_RUNTIMES: usize = 4 << 10;

/// The attributes that all events of a run have in common.
#[derive(Clone, Copy)]
pub struct Attributes {
    follows_threads: bool,
    data_mappings: bool,
    unwind: Unwind,
    runtimes: bool,
    /// Whether the kernel can say in which cgroup a sample was.
    pub has_cgroups: bool,
}

fn bits(fields: &[(u32, bool)]) -> u64 {
    let wanted = fields.iter().filter(|(_, is_wanted)| *is_wanted);
    wanted.map(|(field, _)| u64::from(*field)).sum()
}

/// The kernel opens no event for a user who may not watch it, unless it is left out.
pub fn unprivileged(mut attr: perf_event_attr) -> perf_event_attr {
    attr.set_exclude_kernel(1);
    attr
}

impl Attributes {
    pub fn new(plan: &Plan) -> Self {
        let mut trial = unprivileged(perf::dummy());
        trial.sample_type = abi::PERF_SAMPLE_CGROUP.into();
        let hierarchy = plan.cgroups.hierarchy.as_ref();
        Self {
            follows_threads: !plan.target.system_wide,
            data_mappings: plan.samplers().any(|sampler| sampler.data_addresses),
            unwind: plan.unwind,
            runtimes: plan.runtimes,
            has_cgroups: hierarchy.is_some_and(|hierarchy| hierarchy.has_perf_event())
                && PerfEvent::open_for(trial, Watched::Thread(0), None).is_ok(),
        }
    }

    /// Of forks, execs, exits, names and mappings.
    pub fn side_band(&self) -> perf_event_attr {
        let mut attr = unprivileged(perf::side_band());
        attr.set_task(1);
        attr.set_mmap_data(self.data_mappings.into());
        attr.set_inherit(self.follows_threads.into());
        attr
    }

    /// The most bytes of its stack that a sampler could use.
    pub fn wanted_copy(&self, sampler: &Sampler) -> usize {
        match (sampler.stacks, self.unwind) {
            (_, Unwind::Fp) => 0,
            (true, _) => LARGEST_COPY,
            (false, _) if self.runtimes => COPY_FOR_RUNTIMES,
            (false, _) => 0,
        }
    }

    /// Its samples do not state their period: a software event that is asked for that takes a sample
    /// each time that it occurs.
    pub fn sampling(
        &self,
        sampler: &Sampler,
        encoding: Encoding,
        (period, copy_bytes): (u64, usize),
    ) -> perf_event_attr {
        let mut attr = self.describe(&sampler.event, encoding, period);
        let has_user_chain = self.unwind == Unwind::Fp;
        let has_chain = sampler.stacks && (sampler.event.kernel || has_user_chain);
        attr.sample_type |= bits(&[
            (abi::PERF_SAMPLE_IP | abi::PERF_SAMPLE_CPU, true),
            (abi::PERF_SAMPLE_ADDR, sampler.data_addresses),
            (abi::PERF_SAMPLE_CALLCHAIN, has_chain),
            (
                abi::PERF_SAMPLE_REGS_USER | abi::PERF_SAMPLE_STACK_USER,
                copy_bytes > 0,
            ),
            (abi::PERF_SAMPLE_CGROUP, self.has_cgroups),
        ]);
        attr.set_exclude_callchain_user((!has_user_chain).into());
        attr.sample_regs_user = USER_REGISTERS;
        attr.sample_stack_user = copy_bytes as u32;
        attr
    }

    /// One that reports each descendant's count as that ends.
    pub fn counting(&self, event: &EventSpec, encoding: Encoding) -> perf_event_attr {
        let mut attr = self.describe(event, encoding, 0);
        attr.set_inherit_stat(self.follows_threads.into());
        attr
    }

    /// One that reads the counts of its group at each context switch.
    pub fn switches(&self) -> perf_event_attr {
        let switches = abi::PERF_COUNT_SW_CONTEXT_SWITCHES.into();
        let encoding = Encoding::new(abi::PERF_TYPE_SOFTWARE, switches);
        let mut attr = self.describe(&EventSpec::own(""), encoding, 1);
        attr.sample_type |= bits(&[
            (abi::PERF_SAMPLE_READ | abi::PERF_SAMPLE_CPU, true),
            (abi::PERF_SAMPLE_CGROUP, self.has_cgroups),
        ]);
        attr.read_format |= u64::from(abi::PERF_FORMAT_GROUP);
        attr
    }

    fn describe(&self, event: &EventSpec, encoding: Encoding, period: u64) -> perf_event_attr {
        let mut attr = PerfEvent::describe(Sampled {
            encoding,
            period,
            user: event.user,
            kernel: event.kernel,
        });
        attr.sample_type = (abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME).into();
        attr.set_sample_id_all(1);
        attr.set_inherit(self.follows_threads.into());
        attr
    }
}

/// `None` if the event is not one for that CPU. On a CPU all clocks are the same one.
pub fn encoding_on(event: &EventSpec, cpu: u32) -> Option<Encoding> {
    let clock = Encoding::new(abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_CPU_CLOCK.into());
    match event.unit {
        Unit::Ns => Some(clock),
        Unit::Events | Unit::Bytes => event.encoding_on(cpu),
    }
}
