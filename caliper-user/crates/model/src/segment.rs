//! What one commit stores.

use super::host::HostReading;
use super::probes::*;
use super::rows::*;

/// The rows that are new since the previous segment.
#[derive(Clone, Debug, Default)]
pub struct Segment {
    pub samples: Vec<Sample>,
    pub stacks: Vec<Stack>,
    pub frames: Vec<Frame>,
    pub modules: Vec<Module>,
    pub code: Vec<Code>,
    pub processes: Vec<Process>,
    pub threads: Vec<Thread>,
    pub cgroups: Vec<Cgroup>,
    pub data: Vec<Data>,
    pub counters: Vec<Counter>,
    pub sites: Vec<Site>,
    pub hits: Vec<Hits>,
    pub timings: Vec<Timing>,
    pub slow_calls: Vec<SlowCall>,
    pub inlined: Vec<Inlined>,
    pub host: Vec<HostReading>,
}

impl Segment {
    pub fn append(&mut self, mut later: Self) {
        self.samples.append(&mut later.samples);
        self.stacks.append(&mut later.stacks);
        self.frames.append(&mut later.frames);
        self.modules.append(&mut later.modules);
        self.code.append(&mut later.code);
        self.processes.append(&mut later.processes);
        self.threads.append(&mut later.threads);
        self.cgroups.append(&mut later.cgroups);
        self.data.append(&mut later.data);
        self.counters.append(&mut later.counters);
        self.sites.append(&mut later.sites);
        self.hits.append(&mut later.hits);
        self.timings.append(&mut later.timings);
        self.slow_calls.append(&mut later.slow_calls);
        self.inlined.append(&mut later.inlined);
        self.host.append(&mut later.host);
    }
}
