//! Opens the events for a plan, and starts the reader.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use caliper_base::threads;
use caliper_model::Note;
use caliper_plan::Plan;
use caliper_sys::{clock, cpus};
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::accounts::TreeAccount;
use super::attributes::Attributes;
use super::cgroup_filter::CgroupFilter;
use super::counters::Counters;
use super::events::Events;
use super::interpreters::Interpreters;
use super::reader::{Command, Reader};
use super::translator::{Translator, TreeState};
use super::{rings, tree};
use crate::batch::Batch;
use crate::event::Event;
use crate::files::Opener;
use crate::process::{Cgroups, HostProcfs, Images, ProcessTable, args_limit};
use crate::source::cgroup_rules::CgroupRules;
use crate::source::interface::{EventSource, Feedback, Sampling, Started};
use crate::source::phases::PhaseScheduler;
use crate::source::queue::{self, queue};
use crate::source::statistics::Statistics;
use crate::stack::{FrameInterner, ProcessRuntimes};

struct PerfSource {
    events: queue::Receiver,
    statistics: Arc<Statistics>,
    commands: Commands,
    interpreters: Arc<Interpreters>,
    /// Each batch has it, as the run may have been planned for eBPF.
    collector_note: Option<Note>,
}

struct PerfSampling {
    commands: Commands,
    reader: Option<JoinHandle<Result<u64>>>,
}

#[derive(Clone)]
struct Commands(Sender<Command>, Arc<EventFd>);

impl Commands {
    fn send(&self, command: Command) {
        // Either fails only once the reader has ended, or is awake anyway.
        let _ = self.0.send(command);
        let _ = self.1.write(1);
    }
}

/// Sampling is on when this returns. `launched` is our child, held just before its exec.
pub fn start(
    plan: &Arc<Plan>,
    launched: Option<u32>,
    table: &mut ProcessTable,
    cgroups: &mut Cgroups,
    opener: &Arc<Opener>,
    runtimes: &mut ProcessRuntimes,
) -> Result<Started> {
    let (statistics, attributes) = (Arc::new(Statistics::new(plan)), Attributes::new(plan));
    let cpus = cpus::present()?;
    let (rings, note) = rings::open_all(plan, &attributes, &cpus)?;
    note.into_iter().for_each(|note| statistics.note(note));
    let interpreters = Interpreters::new(&rings)?;
    let mut events = Events::new(plan, attributes, rings)?;
    let rules = CgroupRules::new(plan, cgroups);
    let (running, pending, tree) = if plan.target.system_wide {
        events.scope = rules.scope(plan);
        events.watch_cpus()?;
        (rules.running(cgroups, drop), Vec::new(), None)
    } else {
        let roots = Vec::from_iter(plan.target.pids.iter().copied().chain(launched));
        let mut counters = Counters::new(plan, attributes, cpus, launched.is_some());
        let found = tree::watch(&roots, launched.is_some(), &mut events, &mut counters)?;
        found
            .note
            .into_iter()
            .for_each(|note| statistics.note(note));
        let tree = TreeState {
            counters,
            account: TreeAccount::start(found.processes.keys().copied()),
            escaped: 0,
        };
        let with_cgroup = |(pid, stat)| (pid, stat, cgroups.of_process(pid));
        let running = found.processes.into_iter().map(with_cgroup).collect();
        (running, found.records, Some(tree))
    };
    let procfs = HostProcfs {
        opener: opener.clone(),
        args_limit: args_limit(plan),
    };
    let filter = CgroupFilter::new(plan, rules);
    let mut translator = Translator::new(plan.clone(), procfs, filter, interpreters.clone(), tree);
    for (pid, stat, cgroup) in &running {
        translator.add_running(*pid, stat, cgroup.unwrap_or(0));
    }
    table.add_running(running);
    runtimes.expect(plan, table.images(), opener, |pid, found| {
        interpreters.add(pid, found)
    });

    let (output, received) = queue(statistics.clone(), plan.limits().queue);
    let wake = Arc::new(EventFd::from_flags(
        EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK,
    )?);
    let (sender, waiting) = mpsc::channel();
    let mut reader = Reader {
        plan: plan.clone(),
        events,
        translator,
        interpreters: interpreters.clone(),
        phases: PhaseScheduler::new(plan),
        statistics: statistics.clone(),
        output,
        commands: (waiting, wake.clone()),
        pending,
    };
    reader.settle_counts();
    let (start_ns, commands) = (clock::now_ns(), Commands(sender, wake));
    reader.begin_turn()?;
    let mut notes = plan.notes.iter();
    Ok(Started {
        sampling: Box::new(PerfSampling {
            commands: commands.clone(),
            reader: Some(threads::spawn("reader", move || reader.run())?),
        }),
        source: Box::new(PerfSource {
            events: received,
            statistics,
            commands,
            interpreters,
            collector_note: notes
                .find(|note| note.kind == Note::PERF_COLLECTOR)
                .cloned(),
        }),
        start_ns,
    })
}

impl EventSource for PerfSource {
    fn take_events(&mut self, timeout: Duration) -> Option<Vec<Event>> {
        self.events.take(timeout)
    }

    fn feed_back(&mut self, feedback: Feedback, _: &Images) {
        match feedback {
            Feedback::Runtimes { pid, runtimes } => self.interpreters.add(pid, runtimes),
            Feedback::RuntimesEnded { pid } => self.interpreters.remove(pid),
            Feedback::FlushAt(time_ns) => self.commands.send(Command::FlushAt(time_ns)),
            _ => {}
        }
    }

    fn fill(&mut self, batch: &mut Batch, _: &Images, _: &mut FrameInterner, _: bool) {
        batch.notes.extend(self.collector_note.clone());
        self.statistics.fill(batch);
    }
}

impl Sampling for PerfSampling {
    fn has_failed(&self) -> bool {
        self.reader.as_ref().is_none_or(JoinHandle::is_finished)
    }

    fn slow_down(&self, factor: u32) {
        self.commands.send(Command::SlowDown(factor));
    }

    fn stop(mut self: Box<Self>) -> Result<u64> {
        let reader = self.reader.take();
        drop(self);
        reader.map_or_else(|| Ok(clock::now_ns()), |reader| threads::join(reader)?)
    }
}

impl Drop for PerfSampling {
    fn drop(&mut self) {
        self.commands.send(Command::Stop);
    }
}
