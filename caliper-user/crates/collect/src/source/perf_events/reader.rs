//! The thread that owns the events. It drains their rings, passes the records on in the order of time,
//! gives each phase its turn, and reopens the events of whole CPUs when those or the cgroups change.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::Result;
use caliper_model::{Note, Tally, Unit};
use caliper_plan::{Continuous, Plan};
use caliper_sys::{clock, priority};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::EventFd;

use super::accounts::Moment;
use super::events::Events;
use super::interpreters::Interpreters;
use super::rings::{Stream, Timed, period_of};
use super::switches::visit_each_cpu;
use super::translator::Translator;
use crate::event::Kind;
use crate::source::perf_records::Record;
use crate::source::phases::PhaseScheduler;
use crate::source::queue;
use crate::source::statistics::Statistics;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const UPKEEP_NS: u64 = 1_000_000_000;
/// Every so many rounds of upkeep, processes that have vanished are looked for.
const UPKEEPS_PER_SWEEP: u64 = 15;

pub enum Command {
    SlowDown(u32),
    FlushAt(u64),
    Stop,
}

pub struct Reader {
    pub plan: Arc<Plan>,
    pub events: Events,
    pub translator: Translator,
    pub interpreters: Arc<Interpreters>,
    pub phases: PhaseScheduler,
    pub statistics: Arc<Statistics>,
    pub output: queue::Sender,
    /// Each command also raises the descriptor.
    pub commands: (Receiver<Command>, Arc<EventFd>),
    /// Read, but not yet known to be next in time.
    pub pending: Vec<Timed>,
}

impl Reader {
    pub fn begin_turn(&mut self) -> Result<()> {
        let mut samplers = self.events.samplers[self.phases.samplers()].iter_mut();
        Ok(samplers.try_for_each(|events| events.enable())?)
    }

    /// Gives the time at which the sampling ended.
    pub fn run(mut self) -> Result<u64> {
        let priority = priority::set_realtime_priority();
        log::debug!("reading at {priority} priority");
        let controlled = self.control();
        self.settle_counts();
        self.events.stop();
        let end_ns = clock::now_ns();
        self.finish();
        controlled.map(|()| end_ns)
    }

    pub fn settle_counts(&self) {
        match &self.translator.tree {
            None if !self.plan.counters.is_empty() => visit_each_cpu(self.events.cpus()),
            _ => {}
        }
    }

    fn control(&mut self) -> Result<()> {
        let (mut flush_ns, mut upkeep) = (None, (clock::now_ns(), 0));
        loop {
            let until_flush = flush_ns.unwrap_or(u64::MAX).saturating_sub(clock::now_ns());
            self.wait(
                self.phases
                    .time_left()
                    .min(Duration::from_nanos(until_flush)),
            );
            while let Ok(command) = self.commands.0.try_recv() {
                match command {
                    Command::Stop => return Ok(()),
                    Command::SlowDown(factor) => self.slow_down(factor)?,
                    Command::FlushAt(time_ns) => {
                        flush_ns = Some(time_ns + self.interpreters.hold_ns());
                    }
                }
            }
            let now_ns = clock::now_ns();
            let flushes = flush_ns.take_if(|due_ns| *due_ns <= now_ns).is_some();
            let is_due = now_ns >= upkeep.0 + UPKEEP_NS;
            // Reading an event interrupts its CPU, which an agent does only once in an interval.
            let reads = flushes || (is_due && self.plan.continuous.is_none());
            let counts = reads.then(|| self.read_counts());
            let time_ns = self.pass(clock::now_ns() - self.interpreters.hold_ns());
            counts.inspect(|counts| self.publish(counts, flushes));
            if flushes {
                self.translator.tasks.emit(time_ns, Kind::Tick);
            }
            if is_due {
                upkeep = (now_ns, upkeep.1 + 1);
                self.keep_up(time_ns, upkeep.1 % UPKEEPS_PER_SWEEP == 0)?;
            }
            self.output.send(self.translator.tasks.take_events());
            if self.phases.time_left().is_zero() {
                (self.events.samplers.iter_mut()).for_each(|events| events.disable());
                self.phases.advance();
                self.begin_turn()?;
            }
        }
    }

    fn wait(&self, most: Duration) {
        let rings = self.events.rings.iter();
        // Those rings would wake the reader for each sample, so it comes before they are a quarter full.
        let timed = rings.clone().filter(|ring| ring.shape.wakes_always());
        let usual = self
            .plan
            .continuous
            .map_or(POLL_INTERVAL, |_| Continuous::POLL_INTERVAL);
        let mut timeout = (timed.filter_map(|ring| Some(ring.shape.fills_in? / 4)))
            .fold(usual.min(most), Duration::min);
        if self
            .pending
            .iter()
            .any(|(_, stream, _)| *stream == Stream::SideBand)
        {
            timeout = timeout.min(Duration::from_millis(1));
        }
        let polled = rings
            .filter(|ring| !ring.shape.wakes_always())
            .map(|ring| ring.as_fd());
        let polled = polled.chain([self.commands.1.as_fd()]);
        let mut polled = Vec::from_iter(polled.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
        let milliseconds = timeout.as_micros().div_ceil(1000);
        // An interrupted wait is only a short one.
        let _ = poll(
            &mut polled,
            PollTimeout::try_from(milliseconds).unwrap_or(PollTimeout::MAX),
        );
        if polled.last().and_then(PollFd::any) == Some(true) {
            let _ = self.commands.1.read();
        }
    }

    fn drain(&mut self) {
        let start = self.pending.len();
        for ring in &self.events.rings {
            let before = self.pending.len();
            if ring.drain(&mut self.pending) && ring.stream == Stream::SideBand {
                let last = self.pending[before..].last().map(|(time_ns, ..)| *time_ns);
                (self.pending).extend(last.map(|time_ns| (time_ns, ring.stream, Record::Lost(0))));
            }
        }
        if let Some(tree) = &mut self.translator.tree {
            tree.counters.drain(&mut self.pending);
        }
        for (_, stream, record) in &self.pending[start..] {
            if let (&Stream::Sampler(index), &Record::Lost(samples)) = (stream, record) {
                let weight = samples * self.events.samplers[index].period;
                self.translator.accounts[index].lost += Tally { samples, weight };
            }
        }
    }

    /// Translates what happened up to a time that has passed, and gives that time. A record that one
    /// of those depends on was written earlier still, so it has been read too.
    fn pass(&mut self, time_ns: u64) -> u64 {
        self.drain();
        self.pending.sort_by_key(|(time_ns, ..)| *time_ns);
        let due = (self.pending).partition_point(|(written_ns, ..)| *written_ns <= time_ns);
        for record in self.pending.drain(..due) {
            self.translator.translate(record);
        }
        self.translator.settle(time_ns, time_ns);
        time_ns
    }

    /// By sampler.
    fn read_counts(&mut self) -> Vec<u64> {
        let Translator { tree, tasks, .. } = &mut self.translator;
        tree.iter_mut()
            .for_each(|tree| tree.account.read(tasks.pids()));
        self.events
            .samplers
            .iter()
            .map(|events| events.read().count)
            .collect()
    }

    /// `counts` were read before the last pass.
    fn publish(&mut self, counts: &[u64], ends_interval: bool) {
        let Translator { accounts, tree, .. } = &mut self.translator;
        for (index, (account, events)) in accounts.iter_mut().zip(&self.events.samplers).enumerate()
        {
            let stream = Stream::Sampler(index);
            let mut rings = self
                .events
                .rings
                .iter()
                .filter(|ring| ring.stream == stream);
            let is_held =
                |(_, of, record): &&Timed| *of == stream && matches!(record, Record::Sample(_));
            let held = self.pending.iter().filter(is_held).count() as u64;
            let moment = Moment {
                count: counts[index].saturating_sub(held * events.period),
                cpus: self.events.cpus().len() as u32,
                may_have_lost: tree.is_some() && rings.any(|ring| ring.may_have_lost()),
                kernel_share: tree.as_ref().map(|tree| tree.account.kernel_share()),
            };
            (self.statistics)
                .update_kernel_side(index, |totals| account.publish(events, &moment, totals));
            account.note_throttling(events, &self.statistics);
        }
        let notes = [
            self.interpreters.note(ends_interval),
            self.translator.switches.note(),
        ];
        (notes.into_iter().flatten()).for_each(|note| self.statistics.note(note));
    }

    fn keep_up(&mut self, time_ns: u64, sweeps: bool) -> Result<()> {
        if sweeps {
            self.translator.sweep();
        }
        let Translator { tree, tasks, .. } = &mut self.translator;
        if let Some(tree) = tree {
            tree.counters.remind(time_ns, tasks);
            return Ok(());
        }
        let hierarchy = self.plan.cgroups.hierarchy.as_ref();
        let is_gone = |path: &str, id| hierarchy.and_then(|of| of.id_of(path)) != Some(id);
        let note = if (self
            .events
            .scope
            .take_if(|scope| is_gone(&scope.path, scope.id)))
        .is_some()
        {
            let message = "the cgroup that was being sampled was removed; one of that name went \
                unsampled for up to 2 s, until sampling covered the whole host";
            Note::info("scope_widened", message)
        } else if self.events.have_cpus_changed() {
            let message = "a CPU went offline or came online; a new one is unsampled for up to 2 s";
            Note::info("cpu_hotplug", message)
        } else {
            return Ok(());
        };
        self.statistics.note(note);
        self.reopen()
    }

    /// A timer's samples keep the period that it was opened with, so the events are opened anew.
    fn slow_down(&mut self, factor: u32) -> Result<()> {
        self.events
            .samplers
            .iter_mut()
            .for_each(|events| events.close());
        self.drain();
        let cpus = self.events.cpus().len();
        for events in &mut self.events.samplers {
            events.period =
                period_of(&events.sampler, &self.plan, cpus).saturating_mul(factor.into());
        }
        self.reopen()
    }

    fn reopen(&mut self) -> Result<()> {
        self.translator.switches.skip(0);
        (self.pending).push((clock::now_ns(), Stream::SideBand, Record::Lost(0)));
        self.events.watch_cpus()?;
        log::debug!("reopened the events");
        Ok(())
    }

    fn finish(&mut self) {
        self.translator
            .tree
            .iter()
            .for_each(|tree| tree.counters.stop());
        std::thread::sleep(Duration::from_nanos(self.interpreters.hold_ns()));
        self.interpreters.stop();
        let counts = self.read_counts();
        let time_ns = self.pass(clock::now_ns());
        self.translator.settle(time_ns, u64::MAX);
        self.publish(&counts, false);
        let mut notes = Vec::from_iter(self.translator.escape_note());
        let Translator {
            tree,
            tasks,
            accounts,
            ..
        } = &mut self.translator;
        if let Some(tree) = tree {
            notes.extend(tree.counters.finish(time_ns, tasks));
            let is_clock = |event: &caliper_plan::EventSpec| event.unit == Unit::Ns && event.user;
            if let Some(index) = self
                .plan
                .samplers()
                .position(|sampler| is_clock(&sampler.event))
            {
                self.statistics.update_kernel_side(index, |totals| {
                    let excluded_ns = totals.filtered.weight - accounts[index].filtered.weight;
                    notes.extend(tree.account.note(totals, excluded_ns));
                });
            }
        }
        notes
            .into_iter()
            .for_each(|note| self.statistics.note(note));
        self.output.send(self.translator.tasks.take_events());
    }
}
