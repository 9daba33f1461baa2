//! The thread that owns the sampling events: it varies their periods, slows a default rate down,
//! gives each phase its turn, and reopens them when the CPUs or the target's cgroups change.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;
use caliper_base::threads;
use caliper_common::config::MAX_SAMPLERS;
use caliper_common::statistics::{Outcome, SampleStatistics};
use caliper_model::{Micros, Note};
use caliper_plan::SamplerKind;
use caliper_plan::quantity::format_ns;
use caliper_sys::perf::Reading;
use caliper_sys::{clock, priority};

use super::accounts::Accounts;
use super::counting::Counting;
use super::event::Event;
use super::intervals::{LEAST_STEP, LEISURE, next_boundary};
use super::kernel::Counters;
use super::phases::Rota;
use super::reader::Signals;
use super::sampling::{Events, SourceEvents};
use super::sweeper;

/// A CPU's period is drawn again after this many samples of the target, or four times as many of
/// anything. Going by time would starve a target that runs less than one period between draws.
const SAMPLES_PER_DRAW: u64 = 16;
const MAX_DRAWS_PER_SECOND: f64 = 2000.0;
/// Reading an event interrupts its CPU, so it is done less often than the rest.
const READ_INTERVAL: Duration = Duration::from_secs(2);
const RATE_WINDOW: Duration = Duration::from_millis(200);

pub enum Command {
    /// Since this time, part of the target has been outside the events' cgroup.
    Widen {
        since_ns: u64,
    },
    /// Make each period this many times as long as the plan's.
    SlowDown(u32),
    Stop,
}

/// Dropping it ends the thread.
pub struct Handle {
    commands: Sender<Command>,
    thread: Option<JoinHandle<Result<Vec<Event>>>>,
}

impl Handle {
    pub fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    pub fn slow_down(&self, factor: u32) {
        // It fails only if the thread has ended already.
        let _ = self.commands.send(Command::SlowDown(factor));
    }

    /// Returns when the events are off and the accounts closed, with the last exact counts.
    pub fn stop(mut self) -> Result<Vec<Event>> {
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

/// All that measures.
pub struct Instruments {
    pub events: Events,
    /// By source.
    pub sweepers: Vec<Option<sweeper::Handle>>,
    pub counting: Option<Counting>,
    pub rota: Rota,
}

struct Pacer {
    events: Events,
    sweepers: Vec<Option<sweeper::Handle>>,
    counting: Option<Counting>,
    rota: Rota,
    counters: Counters,
    accounts: Arc<Accounts>,
    reader: Arc<Signals>,
    /// By source.
    states: Vec<State>,
    /// The hotplug steps seen, and those that the events were opened after.
    hotplug: (u64, u64),
    slowdown: u64,
}

struct State {
    reading: Reading,
    read_at: Instant,
    /// The start of the window over which the rate is taken, and the samples until then.
    window: (Instant, u64),
    longest_period: u64,
}

/// Enables the events.
pub fn spawn(
    Instruments {
        events,
        sweepers,
        counting,
        rota,
    }: Instruments,
    counters: Counters,
    accounts: Arc<Accounts>,
    (commands, waiting): (Sender<Command>, Receiver<Command>),
    reader: Arc<Signals>,
) -> Result<Handle> {
    let states = events.sources.iter().map(|events| State {
        reading: Reading::default(),
        read_at: Instant::now(),
        window: (Instant::now(), 0),
        longest_period: events.source.period,
    });
    let states = states.collect();
    let mut pacer = Pacer {
        events,
        sweepers,
        counting,
        rota,
        counters,
        accounts,
        reader,
        states,
        hotplug: (0, 0),
        slowdown: 1,
    };
    pacer.counting.iter_mut().try_for_each(Counting::start)?;
    pacer.begin_turn()?;
    let thread = Some(threads::spawn("pacer", move || pacer.run(&waiting))?);
    Ok(Handle { commands, thread })
}

impl Pacer {
    fn run(mut self, commands: &Receiver<Command>) -> Result<Vec<Event>> {
        // On a busy host a late draw would let the samples fall into step.
        priority::set_realtime_priority();
        let paced = self.pace(commands);
        self.end_turn();
        let counts = self
            .counting
            .as_ref()
            .map_or(Ok(Vec::new()), Counting::stop);
        let swept = self
            .sweepers
            .drain(..)
            .flatten()
            .try_for_each(sweeper::Handle::stop);
        for index in 0..self.states.len() {
            self.states[index].reading = self.events.sources[index].read();
            self.report(index)?;
            self.note_sharing(index);
        }
        paced.and(swept).and(counts)
    }

    fn begin_turn(&mut self) -> Result<()> {
        for index in self.rota.sources() {
            self.events.sources[index].enable()?;
            self.sweepers[index].iter().for_each(|it| it.turn(true));
            let taken = self.ledgers(index as u32)?.iter().map(samples_taken).sum();
            self.states[index].window = (Instant::now(), taken);
        }
        Ok(())
    }

    fn end_turn(&mut self) {
        for index in self.rota.sources() {
            self.events.sources[index].disable();
            self.sweepers[index].iter().for_each(|it| it.turn(false));
        }
    }

    fn pace(&mut self, commands: &Receiver<Command>) -> Result<()> {
        let mut boundary = self.next_boundary();
        while !self
            .sweepers
            .iter()
            .flatten()
            .any(sweeper::Handle::has_ended)
        {
            // A step back of the clock brings another boundary nearer.
            boundary = boundary.min(self.next_boundary());
            let left = boundary.map_or(self.rota.time_left(), time_until);
            match commands.recv_timeout(self.tick().min(left)) {
                Ok(Command::Stop) | Err(RecvTimeoutError::Disconnected) => break,
                Ok(Command::Widen { since_ns }) => self.widen(since_ns)?,
                Ok(Command::SlowDown(factor)) => self.slow_down(factor)?,
                Err(RecvTimeoutError::Timeout) => {}
            }
            let is_boundary = boundary.is_some_and(|it| time_until(it).is_zero());
            self.follow_hotplug()?;
            for index in self.rota.sources() {
                let (events, state) = (&self.events.sources[index], &mut self.states[index]);
                if is_boundary || boundary.is_none() && state.read_at.elapsed() >= READ_INTERVAL {
                    (state.reading, state.read_at) = (events.read(), Instant::now());
                }
                let ledgers = self.report(index)?;
                let slowed = self.limit_rate(index, &ledgers);
                redraw(&mut self.events.sources[index], &ledgers, slowed);
            }
            if is_boundary {
                self.reader.tick();
                boundary = self.next_boundary();
            }
            if self.rota.time_left().is_zero() {
                self.end_turn();
                self.rota.advance();
                self.begin_turn()?;
            }
        }
        Ok(())
    }

    /// When the assembler, whose clock may lag a little, is sure to close the agent's interval.
    fn next_boundary(&self) -> Option<Micros> {
        Some(next_boundary(clock::utc_now() - LEAST_STEP, self.events.interval?) + LEAST_STEP)
    }

    fn tick(&self) -> Duration {
        // At an agent's rate, waking up costs as much as several samples do.
        if self.events.interval.is_some() {
            return LEISURE;
        }
        let seconds = self.events.sources[self.rota.sources()]
            .iter()
            .map(|events| {
                let ns_per_count = events.source.event.ns_per_count;
                let ns_per_count = ns_per_count.unwrap_or(events.is_clock().into());
                let period_ns = ns_per_count * events.mean_period as f64;
                let needed = if events.source.variation == 0 {
                    f64::MAX
                } else {
                    period_ns * SAMPLES_PER_DRAW as f64 / 1e9
                };
                needed.max(events.on_cpus.len() as f64 / MAX_DRAWS_PER_SECOND)
            });
        Duration::from_secs_f64(seconds.fold(0.2, f64::min).max(0.02))
    }

    fn slow_down(&mut self, factor: u32) -> Result<()> {
        self.slowdown = factor.into();
        for index in self.rota.sources() {
            let ledgers = self.ledgers(index as u32)?;
            let events = &mut self.events.sources[index];
            events.mean_period = events.source.period.saturating_mul(self.slowdown);
            // The agent has its own note for this.
            self.states[index].longest_period = events.mean_period;
            redraw(events, &ledgers, true);
        }
        Ok(())
    }

    /// By CPU.
    fn ledgers(&self, index: u32) -> Result<Vec<SampleStatistics>> {
        let ledgers = self.counters.ledgers.get(&index, 0)?;
        Ok(ledgers.iter().map(|ledger| ledger.0).collect())
    }

    /// Gives the ledgers of the source's perf events, by CPU.
    fn report(&self, index: usize) -> Result<Vec<SampleStatistics>> {
        let events = &self.events.sources[index];
        let mut activity = events.activity(self.states[index].reading);
        let mut ledgers = self.ledgers(index as u32)?;
        let cpus = ledgers.len();
        if events.source.kind != SamplerKind::Perf {
            ledgers.extend(self.ledgers(MAX_SAMPLERS + index as u32)?);
        }
        // Sweeps and waits have no count but their ledgers'.
        let is_timed = !matches!(events.source.kind, SamplerKind::Waits { .. });
        let others = ledgers[if is_timed { cpus } else { 0 }..].iter();
        activity.count += others
            .flat_map(|it| it.tallies)
            .map(|tally| tally.weight)
            .sum::<u64>();
        self.accounts.set_kernel_side(index, &ledgers, activity);
        ledgers.truncate(cpus);
        Ok(ledgers)
    }

    /// Gives true if the period has changed by much.
    fn limit_rate(&mut self, index: usize, ledgers: &[SampleStatistics]) -> bool {
        let (events, state) = (&mut self.events.sources[index], &mut self.states[index]);
        let (began, before) = state.window;
        let Some(max_rate) = events.source.max_rate else {
            return false;
        };
        let mut changed = false;
        if began.elapsed() >= RATE_WINDOW {
            let taken: u64 = ledgers.iter().map(samples_taken).sum();
            state.window = (Instant::now(), taken);
            let load = (taken - before) as f64 / began.elapsed().as_secs_f64() / max_rate as f64;
            if !(0.4..=1.05).contains(&load) {
                // It speeds up again in steps, in case the lull is short.
                let period = (events.mean_period as f64 * load.max(0.5)) as u64;
                let period = period.max(events.source.period.saturating_mul(self.slowdown));
                changed = std::mem::replace(&mut events.mean_period, period) != period;
            }
        }
        if events.mean_period > state.longest_period {
            state.longest_period = events.mean_period;
            let message = format!(
                "the default period of {} was made up to {:.1} times as long, to stay within \
                 {max_rate} samples a second; weights are true, and -s sets a period that is kept",
                events.source.event.name,
                events.mean_period as f64 / events.source.period as f64,
            );
            self.accounts.note(Note::info("rate_limited", message));
        }
        changed
    }

    fn widen(&mut self, since_ns: u64) -> Result<()> {
        if self.events.widen()? {
            let message = format!(
                "part of the target left the cgroup that was being sampled, and went unsampled for \
                 {} until sampling covered the whole host",
                format_ns(clock::now_ns().saturating_sub(since_ns) as f64),
            );
            self.accounts.note(Note::info("scope_widened", message));
        }
        Ok(())
    }

    /// Waits one tick for the steps to end.
    fn follow_hotplug(&mut self) -> Result<()> {
        let steps = self.counters.hotplug_steps.get(&0, 0)?;
        let settled = std::mem::replace(&mut self.hotplug.0, steps) == steps;
        if settled && std::mem::replace(&mut self.hotplug.1, steps) != steps {
            self.reader.cpus_changed();
            self.events.reopen()?;
            self.counting.iter_mut().try_for_each(Counting::reopen)?;
            let message = format!(
                "a CPU went offline or came online; a new one is unsampled for up to {}",
                format_ns(2e9 * self.tick().as_secs_f64()),
            );
            self.accounts.note(Note::info("cpu_hotplug", message));
        }
        Ok(())
    }

    /// An event does not count while another has its hardware counter.
    fn note_sharing(&self, index: usize) {
        let reading = self.states[index].reading;
        let share = reading.running_ns as f64 / reading.enabled_ns as f64;
        if share < 0.99 {
            let message = format!(
                "{} had a hardware counter for only {:.0}% of the time, and its totals are not \
                 scaled up; stop other users of the counters, such as perf or the NMI watchdog",
                self.events.sources[index].source.event.name,
                share * 100.0,
            );
            self.accounts.note(Note::warning("multiplexed", message));
        }
    }
}

fn time_until(time: Micros) -> Duration {
    Duration::from_micros((time - clock::utc_now()).max(0) as u64)
}

fn samples_taken(ledger: &SampleStatistics) -> u64 {
    ledger.outcomes[Outcome::Sent as usize].samples
        + ledger.outcomes[Outcome::Lost as usize].samples
}

fn redraw(events: &mut SourceEvents, ledgers: &[SampleStatistics], at_once: bool) {
    for index in 0..events.on_cpus.len() {
        let period = events.draw_period();
        let on = &mut events.on_cpus[index];
        let Some(ledger) = ledgers.get(on.cpu as usize) else {
            continue;
        };
        let now = (ledger.runs, samples_taken(ledger));
        let is_due = now.0 >= on.drawn_at.0 + 4 * SAMPLES_PER_DRAW
            || now.1 >= on.drawn_at.1 + SAMPLES_PER_DRAW;
        // The program sees a restart only as a change of the period.
        if (is_due || at_once) && period != on.period && on.event.set_period(period).is_ok() {
            (on.period, on.drawn_at) = (period, now);
        }
    }
}
