//! The thread that owns the perf events: it varies their periods, slows a default rate down, gives
//! each phase its turn, and reopens them when the CPUs or the target's cgroups change.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{Array, MapData, PerCpuArray};
use caliper_base::threads;
use caliper_common::config::MAX_SAMPLERS;
use caliper_common::statistics::{Outcome, SampleStatistics};
use caliper_model::{Note, Tally};
use caliper_plan::quantity::format_ns;
use caliper_plan::{Continuous, Plan};
use caliper_sys::perf::Reading;
use caliper_sys::{clock, host, priority};

use super::counting::Counting;
use super::object::{Plain, take};
use super::perf_events::PerfEvents;
use super::programs::link_iterator;
use super::reader::Signals;
use super::task_iterator;
use super::tracepoints::Tracepoint;
use super::windows::Windows;
use crate::source::phases::PhaseScheduler;
use crate::source::rate_limit::Window;
use crate::source::statistics::Statistics;
use crate::source::throttling;

/// Reading an event interrupts its CPU, so it is done less often than the rest.
const READ_INTERVAL: Duration = Duration::from_secs(2);
const RATE_WINDOW: Duration = Duration::from_millis(200);
const SHORTEST_TICK: Duration = Duration::from_millis(20);
const LONGEST_TICK: Duration = Duration::from_millis(200);

pub enum Command {
    /// Since this time, part of the target has been outside the events' cgroup.
    Widen {
        since_ns: u64,
    },
    SlowDown(u32),
    FlushAt(u64),
    Stop,
}

/// The records of what the threads that are still there have counted.
type LastCounts = Vec<Vec<u8>>;

/// Dropping it ends the thread.
pub struct Handle {
    commands: Sender<Command>,
    thread: Option<JoinHandle<Result<LastCounts>>>,
}

impl Handle {
    pub fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    pub fn slow_down(&self, factor: u32) {
        // It fails only if the thread has ended already.
        let _ = self.commands.send(Command::SlowDown(factor));
    }

    /// Returns when the events are off and the statistics final.
    pub fn stop(mut self) -> Result<LastCounts> {
        let thread = self.thread.take();
        drop(self);
        thread.map_or(Ok(Vec::new()), |thread| threads::join(thread)?)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // It fails only if the thread has ended already.
        let _ = self.commands.send(Command::Stop);
    }
}

/// How the controller reaches the other threads, and they it.
pub struct Peers {
    pub commands: (Sender<Command>, Receiver<Command>),
    pub reader: Arc<Signals>,
    pub statistics: Arc<Statistics>,
    pub windows: Arc<Windows>,
}

struct SamplingController {
    events: PerfEvents,
    /// By sampler.
    states: Vec<State>,
    counting: Option<Counting>,
    phases: PhaseScheduler,
    kernel_statistics: PerCpuArray<MapData, Plain<SampleStatistics>>,
    hotplug_steps: Array<MapData, u64>,
    /// The hotplug steps seen, and those that the events were opened after.
    hotplug: (u64, u64),
    peers: Peers,
    is_continuous: bool,
    flush_ns: Option<u64>,
    slowdown: u64,
    /// The kernel's limit on each CPU's samples: at the start, and now.
    kernels_limits: [Option<f64>; 2],
}

struct State {
    iterator: Option<task_iterator::Handle>,
    tracepoint: Option<Tracepoint>,
    reading: Reading,
    read_at: Instant,
    /// The start of the window over which the rate is taken.
    window: (Instant, Window),
    /// Those that have been reported.
    throttles: u64,
    longest_period: u64,
}

impl State {
    fn set_period(&mut self, period: u64) -> Result<()> {
        (self.tracepoint.iter_mut()).try_for_each(|tracepoint| tracepoint.set_period(period))
    }
}

/// Enables the events.
pub fn spawn(ebpf: &mut Ebpf, plan: &Plan, events: PerfEvents, peers: Peers) -> Result<Handle> {
    let mut states = Vec::new();
    for (index, sampler) in plan.samplers().enumerate() {
        let spawn =
            |link| task_iterator::spawn(index, sampler, link, &peers.windows, &peers.statistics);
        states.push(State {
            iterator: link_iterator(ebpf, sampler.kind)?.map(spawn).transpose()?,
            tracepoint: Tracepoint::attach(ebpf, index, sampler, &peers.windows)?,
            reading: Reading::default(),
            read_at: Instant::now(),
            window: (Instant::now(), Window::default()),
            throttles: 0,
            longest_period: sampler.period,
        });
    }
    let counting =
        (!plan.counters.is_empty()).then(|| Counting::start(ebpf, plan, peers.windows.clone()));
    let commands = peers.commands.0.clone();
    let mut controller = SamplingController {
        events,
        states,
        counting: counting.transpose()?,
        phases: PhaseScheduler::new(plan),
        kernel_statistics: take(ebpf, "STATISTICS")?,
        hotplug_steps: take(ebpf, "HOTPLUG_STEPS")?,
        hotplug: (0, 0),
        peers,
        is_continuous: plan.continuous.is_some(),
        flush_ns: None,
        slowdown: 1,
        kernels_limits: [host::max_sample_rate(); 2],
    };
    controller.begin_turn()?;
    let thread = Some(threads::spawn("controller", move || controller.run())?);
    Ok(Handle { commands, thread })
}

impl SamplingController {
    fn run(mut self) -> Result<LastCounts> {
        // On a busy host a late draw would let the samples fall into step.
        priority::set_realtime_priority();
        let controlled = self.control();
        let ended = self.end_turn();
        let counts = self
            .counting
            .as_ref()
            .map_or(Ok(Vec::new()), Counting::stop);
        let mut iterators = self
            .states
            .iter_mut()
            .filter_map(|state| state.iterator.take());
        let iterated = iterators.try_for_each(task_iterator::Handle::stop);
        for index in 0..self.states.len() {
            self.states[index].reading = self.events.of(index).read();
            self.report(index)?;
            self.note_sharing(index);
        }
        self.follow_kernels_limit();
        controlled.and(ended).and(iterated).and(counts)
    }

    fn begin_turn(&mut self) -> Result<()> {
        for index in self.phases.samplers() {
            self.events.of(index).enable()?;
            self.turn(index, true)?;
            self.states[index].window = (Instant::now(), Window::new(&self.by_cpu(index as u32)?));
        }
        Ok(())
    }

    fn end_turn(&mut self) -> Result<()> {
        for index in self.phases.samplers() {
            self.events.of(index).disable();
            self.turn(index, false)?;
        }
        Ok(())
    }

    /// For what samples without perf events of its own.
    fn turn(&mut self, index: usize, on: bool) -> Result<()> {
        if let Some(iterator) = &self.states[index].iterator {
            iterator.turn(on);
        }
        let period = u64::from(on) * self.events.of(index).mean_period();
        self.states[index].set_period(period)
    }

    fn control(&mut self) -> Result<()> {
        let has_ended = |state: &State| {
            state
                .iterator
                .as_ref()
                .is_some_and(|iterator| iterator.has_ended())
        };
        while !self.states.iter().any(has_ended) {
            let until_flush = self
                .flush_ns
                .unwrap_or(u64::MAX)
                .saturating_sub(clock::now_ns());
            let timeout = self
                .phases
                .time_left()
                .min(Duration::from_nanos(until_flush))
                .min(self.tick());
            match self.peers.commands.1.recv_timeout(timeout) {
                Ok(Command::Stop) | Err(RecvTimeoutError::Disconnected) => break,
                Ok(Command::Widen { since_ns }) => self.widen(since_ns)?,
                Ok(Command::SlowDown(factor)) => self.slow_down(factor)?,
                Ok(Command::FlushAt(time_ns)) => {
                    self.flush_ns = Some(time_ns);
                    continue;
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            let flushes = self
                .flush_ns
                .take_if(|due_ns| *due_ns <= clock::now_ns())
                .is_some();
            self.follow_hotplug()?;
            for index in self.phases.samplers() {
                let state = &mut self.states[index];
                if flushes || !self.is_continuous && state.read_at.elapsed() >= READ_INTERVAL {
                    state.reading = self.events.of(index).read();
                    state.read_at = Instant::now();
                    self.follow_kernels_limit();
                }
                let by_cpu = self.report(index)?;
                let period = self.limit_rate(index, &by_cpu);
                self.events.of(index).redraw(period, &by_cpu);
                self.states[index].set_period(period)?;
            }
            if flushes {
                self.peers.reader.tick();
            }
            if self.phases.time_left().is_zero() {
                self.end_turn()?;
                self.phases.advance();
                self.begin_turn()?;
            }
        }
        Ok(())
    }

    fn tick(&mut self) -> Duration {
        // At an agent's rate, waking up costs as much as several samples do.
        if self.is_continuous {
            return Continuous::POLL_INTERVAL;
        }
        let wanted = self
            .phases
            .samplers()
            .map(|index| self.events.of(index).draw_interval());
        wanted.fold(LONGEST_TICK, Duration::min).max(SHORTEST_TICK)
    }

    fn slow_down(&mut self, factor: u32) -> Result<()> {
        self.slowdown = factor.into();
        for index in self.phases.samplers() {
            let by_cpu = self.by_cpu(index as u32)?;
            let events = self.events.of(index);
            let period = events.sampler().period.saturating_mul(self.slowdown);
            // The agent has its own note for this.
            self.states[index].longest_period = period;
            events.redraw(period, &by_cpu);
        }
        Ok(())
    }

    fn by_cpu(&self, index: u32) -> Result<Vec<SampleStatistics>> {
        let by_cpu = self.kernel_statistics.get(&index, 0)?;
        Ok(by_cpu.iter().map(|statistics| statistics.0).collect())
    }

    /// Passes the kernel's statistics of a sampler on. Gives those of its perf events, by CPU.
    fn report(&mut self, index: usize) -> Result<Vec<SampleStatistics>> {
        let of_events = self.by_cpu(index as u32)?;
        let of_iterator = match self.events.of(index).sampler().kind {
            kind if kind.iterates_tasks() => self.by_cpu(MAX_SAMPLERS + index as u32)?,
            _ => Vec::new(),
        };
        let (events, all) = (self.events.of(index), of_events.iter().chain(&of_iterator));
        // The task iterator, waits and tracepoints have no count but their statistics.
        let uncounted = all.clone().skip(if events.has_no_events() {
            0
        } else {
            of_events.len()
        });
        let uncounted = uncounted.flat_map(|statistics| statistics.outcomes[..].iter());
        // A throttled counter stands still.
        let unseen: u64 = of_events.iter().map(|cpu| cpu.unseen).sum();
        let throttles = of_events.iter().map(|cpu| cpu.throttles).sum();
        if std::mem::replace(&mut self.states[index].throttles, throttles) < throttles
            && let Some(note) = throttling::throttled(&events.sampler().event.name, &of_events)
        {
            self.peers.statistics.note(note);
        }
        let total = |outcome: Outcome| {
            let counts = all
                .clone()
                .map(|statistics| statistics.outcomes[outcome as usize]);
            Tally {
                samples: counts.clone().map(|count| count.samples).sum(),
                weight: counts.map(|count| count.weight).sum(),
            }
        };
        self.peers.statistics.update_kernel_side(index, |event| {
            event.count = self.states[index].reading.count
                + unseen
                + uncounted.map(|count| count.weight).sum::<u64>();
            event.active_ns = events.active_ns();
            event.cpus = event.cpus.max(events.cpus());
            event.lost = total(Outcome::Lost);
            event.missed = total(Outcome::Missed);
            event.idle = total(Outcome::Idle);
            event.filtered = total(Outcome::Filtered);
            event.outside = total(Outcome::Outside);
        });
        Ok(of_events)
    }

    /// Gives the mean period that keeps the sampler within its rate.
    fn limit_rate(&mut self, index: usize, by_cpu: &[SampleStatistics]) -> u64 {
        let (events, state) = (self.events.of(index), &mut self.states[index]);
        let (sampler, mut period) = (events.sampler(), events.mean_period());
        let Some(max_rate) = sampler.max_rate else {
            return period;
        };
        let length = state.window.0.elapsed();
        if length >= RATE_WINDOW {
            let now = Window::new(by_cpu);
            let factor = state
                .window
                .1
                .factor(&now, length, max_rate, self.kernels_limits[1]);
            state.window = (Instant::now(), now);
            period = (period as f64 * factor) as u64;
            period = period.max(sampler.period.saturating_mul(self.slowdown));
        }
        if period > state.longest_period {
            state.longest_period = period;
            let message = format!(
                "the default period of {} was made up to {:.1} times as long, to stay within \
                 {max_rate} samples a second and the kernel's own limit; weights are true, and -s sets a period that is kept",
                sampler.event.name,
                period as f64 / sampler.period as f64,
            );
            self.peers
                .statistics
                .note(Note::info("rate_limited", message));
        }
        period
    }

    fn follow_kernels_limit(&mut self) {
        let now = host::max_sample_rate();
        let has_changed = std::mem::replace(&mut self.kernels_limits[1], now) != now;
        if let Some(note) = throttling::limit_lowered(self.kernels_limits).filter(|_| has_changed) {
            self.peers.statistics.note(note);
        }
    }

    fn widen(&mut self, since_ns: u64) -> Result<()> {
        if self.events.widen()? {
            let message = format!(
                "part of the target left the cgroup that was being sampled, and went unsampled for \
                 {} until sampling covered the whole host",
                format_ns(clock::now_ns().saturating_sub(since_ns) as f64),
            );
            self.peers
                .statistics
                .note(Note::info("scope_widened", message));
        }
        Ok(())
    }

    /// Waits one tick for the steps to end.
    fn follow_hotplug(&mut self) -> Result<()> {
        let steps = self.hotplug_steps.get(&0, 0)?;
        let settled = std::mem::replace(&mut self.hotplug.0, steps) == steps;
        if settled && std::mem::replace(&mut self.hotplug.1, steps) != steps {
            self.peers.reader.cpus_changed();
            self.events.reopen()?;
            self.counting.iter_mut().try_for_each(Counting::reopen)?;
            let message = format!(
                "a CPU went offline or came online; a new one is unsampled for up to {}",
                format_ns(2e9 * self.tick().as_secs_f64()),
            );
            self.peers
                .statistics
                .note(Note::info("cpu_hotplug", message));
        }
        Ok(())
    }

    /// An event does not count while another has its hardware counter.
    fn note_sharing(&mut self, index: usize) {
        let reading = self.states[index].reading;
        let share = reading.running_ns as f64 / reading.enabled_ns as f64;
        if share < 0.99 {
            let message = format!(
                "{} had a hardware counter for only {:.0}% of the time, and its totals are not \
                 scaled up; stop other users of the counters, such as perf or the NMI watchdog",
                self.events.of(index).sampler().event.name,
                share * 100.0,
            );
            self.peers
                .statistics
                .note(Note::warning("multiplexed", message));
        }
    }
}
