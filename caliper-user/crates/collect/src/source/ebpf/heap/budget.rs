//! Keeps the probes' cost within a share of the target's time, by taking them out between windows.
//!
//! The target earns credit as it runs, and the probes spend it. Once they have overspent, they are out
//! until that is repaid. The samples of each window are then scaled up to stand for the gap before it
//! too. The scale goes by the target's own CPU time: by the clock, it would miss that a busy program
//! allocates more slowly while it is probed.

/// The cost of a hit is measured in a tight loop, and is a little more in a real program.
const AIM: f64 = 0.8;
/// Of that, what windows may spend on hits. Moving the probes holds the target up too.
const AIM_OF_WINDOWS: f64 = 0.75;
/// The credit of so much time can be saved up for a burst.
const SAVED_NS: f64 = 10e9;
/// The credit of so much time is given in advance, so that one burst does not cost `live`.
const ADVANCE_NS: f64 = 2e9;
/// And that of so much is what a window may spend.
const WINDOW_NS: f64 = 0.25e9;
/// Samples wait for their scale for about this long, while the probes stay.
const SLICE_NS: u64 = 100_000_000;
/// A window that has seen less than this part of the work in its gap is too short to stand for it.
const LEAST_SHARE: f64 = 0.05;
/// So is one that closes before it has spent the credit of so much time, as when the target got no CPU.
const LEAST_WINDOW_NS: f64 = WINDOW_NS / 4.0;
/// Where nearly all the time is the probes', what is left of it is known only roughly.
const LEAST_OWN_SHARE: f64 = 0.02;
/// An error in the cost of a hit is so many times larger in the scale. Past this, a tenth is a half.
const MOST_EXACT_OVERHEAD: f64 = 5.0;

/// Totals since the run began.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub time_ns: u64,
    /// The target's, with that of the probes.
    pub cpu_ns: u64,
    pub probe_ns: u64,
}

/// The samples up to this time, from the end of the last slice on, stand for `scale` times as much.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slice {
    pub until_ns: u64,
    pub scale: f64,
}

/// The target's own CPU time with the probes in place, and without.
#[derive(Clone, Copy, Default)]
struct Work {
    measured: f64,
    unmeasured: f64,
    /// What the probes added to `measured`.
    cost: f64,
}

impl Work {
    fn add(&mut self, other: Self) {
        self.measured += other.measured;
        self.unmeasured += other.unmeasured;
        self.cost += other.cost;
    }

    fn scale(self) -> f64 {
        1.0 + self.unmeasured / self.measured.max(1e3)
    }
}

pub struct Budget {
    /// The cost that is allowed for each nanosecond of the target's.
    share: f64,
    advance_ns: f64,
    credit_ns: f64,
    is_open: bool,
    has_closed: bool,
    last: Reading,
    /// The slice that is under way, with its start; and the one before, with its end. If the run
    /// ends in a gap, that one has to stand for it.
    current: (u64, Work),
    previous: Option<(u64, Work)>,
    all: Work,
}

impl Budget {
    /// A run that is to be shorter than the usual advance gets less.
    pub fn new(max_slowdown: f64, length_ns: Option<f64>, first: Reading) -> Self {
        Self {
            share: AIM * max_slowdown,
            advance_ns: length_ns.map_or(ADVANCE_NS, |length| ADVANCE_NS.min(length / 2.0)),
            credit_ns: 0.0,
            is_open: true,
            has_closed: false,
            last: first,
            current: (first.time_ns, Work::default()),
            previous: None,
            all: Work::default(),
        }
    }

    /// Whether the probes are to be in place.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Once there has been a gap, the share of the target's work that was not in one.
    pub fn measured_share(&self) -> Option<f64> {
        self.has_closed.then(|| self.all.scale().recip())
    }

    /// The probes' time for each nanosecond of the target's own, while they were in place.
    fn overhead(&self) -> f64 {
        self.last.probe_ns as f64 / self.all.measured.max(1.0)
    }

    /// Whether there have been gaps, and the windows were mostly the probes' own time.
    pub fn is_scale_rough(&self) -> bool {
        self.has_closed && self.overhead() > MOST_EXACT_OVERHEAD
    }

    /// About the scale of a window that opens now, and 1 before any gap.
    pub fn expected_scale(&self) -> f64 {
        1.0 + self.current.1.unmeasured * self.overhead() / (self.share * WINDOW_NS)
    }

    /// Counts the time since the last reading as part of a gap, whatever was decided for it.
    pub fn pass(&mut self, now: Reading) {
        let unmeasured = self.charge(now).measured;
        self.add(Work {
            unmeasured,
            ..Work::default()
        });
    }

    pub fn update(&mut self, now: Reading) -> Option<Slice> {
        if !self.is_open {
            self.pass(now);
            self.is_open = self.credit_ns >= 0.0;
            return None;
        }
        let seen = self.charge(now);
        self.add(seen);
        let advance_ns = if self.has_closed {
            WINDOW_NS
        } else {
            self.advance_ns
        };
        self.is_open = self.credit_ns > -self.share * advance_ns;
        self.has_closed |= !self.is_open;
        let (start_ns, mut work) = self.current;
        let is_full =
            now.time_ns - start_ns >= SLICE_NS && work.measured >= LEAST_SHARE * work.unmeasured;
        if !is_full {
            let has_gap = work.unmeasured > 0.0;
            if self.is_open || (has_gap && work.cost < self.share * LEAST_WINDOW_NS) {
                return None;
            }
            // The last moments before a gap have too few samples to stand for it alone.
            if let Some((_, before)) = self.previous.take_if(|_| !has_gap) {
                work.add(before);
            }
        }
        self.current = (now.time_ns, Work::default());
        self.previous.replace((now.time_ns, work)).map(slice)
    }

    /// The last slice, which has no end.
    pub fn finish(&mut self) -> Slice {
        let mut work = self.current.1;
        work.add(self.previous.take().unwrap_or_default().1);
        slice((u64::MAX, work))
    }

    fn add(&mut self, work: Work) {
        self.current.1.add(work);
        self.all.add(work);
    }

    /// Gives the work since the last reading, as if all of it had been measured.
    fn charge(&mut self, now: Reading) -> Work {
        let last = std::mem::replace(&mut self.last, now);
        let [elapsed, cpu, cost] = [
            now.time_ns - last.time_ns,
            now.cpu_ns.saturating_sub(last.cpu_ns),
            now.probe_ns.saturating_sub(last.probe_ns),
        ]
        .map(|ns| ns as f64);
        let aim = if self.has_closed { AIM_OF_WINDOWS } else { 1.0 };
        let earned = aim * self.share * (elapsed.max(cpu) - cost).max(0.0);
        self.credit_ns = (self.credit_ns + earned - cost).min(self.share * SAVED_NS);
        Work {
            measured: (cpu - cost).max(cpu * LEAST_OWN_SHARE),
            unmeasured: 0.0,
            cost,
        }
    }
}

fn slice((until_ns, work): (u64, Work)) -> Slice {
    let scale = work.scale();
    Slice { until_ns, scale }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A busy thread for 20 s, whose probes add this much to its time. Gives its slowdown, the work
    /// that the scaled windows claim as a share of the truth, and whether there were gaps.
    fn run(overhead: f64) -> (f64, f64, bool) {
        const TICK_NS: u64 = 5_000_000;
        let mut now = Reading::default();
        let mut budget = Budget::new(0.05, None, now);
        let (mut seen, mut slices) = (Vec::new(), Vec::new());
        for _ in 0..4000 {
            if budget.is_open() {
                let own = TICK_NS as f64 / (1.0 + overhead);
                now.probe_ns += TICK_NS - own as u64;
                seen.push((now.time_ns + TICK_NS, own));
            }
            now.time_ns += TICK_NS;
            now.cpu_ns += TICK_NS;
            slices.extend(budget.update(now));
        }
        slices.push(budget.finish());
        let scale = |time| {
            slices
                .iter()
                .find(|slice| time <= slice.until_ns)
                .unwrap()
                .scale
        };
        let claimed: f64 = seen.iter().map(|&(time, own)| own * scale(time)).sum();
        let work = (now.cpu_ns - now.probe_ns) as f64;
        let has_gaps = budget.measured_share().is_some();
        (now.probe_ns as f64 / work, claimed / work, has_gaps)
    }

    #[test]
    fn a_windows_scale_is_foreseen_from_its_gap_and_the_cost_so_far() {
        let mut budget = Budget::new(0.05, None, Reading::default());
        assert_eq!(budget.expected_scale(), 1.0);
        // The probes double the time, so a window of 10 ms of cost sees as much of the work.
        budget.update(at(200, 200, 100));
        budget.pass(at(1200, 1200, 100));
        assert!((budget.expected_scale() - 101.0).abs() < 1e-6);
    }

    #[test]
    fn a_scale_is_rough_if_the_windows_were_nearly_all_probes() {
        for (probe_ms, is_rough) in [(700, false), (900, true)] {
            let mut budget = Budget::new(0.05, None, Reading::default());
            budget.update(at(1000, 1000, probe_ms));
            assert_eq!(budget.is_scale_rough(), is_rough, "{probe_ms}");
        }
    }

    /// The totals so far, in milliseconds.
    fn at(time: u64, cpu: u64, probe: u64) -> Reading {
        let [time_ns, cpu_ns, probe_ns] = [time, cpu, probe].map(|ms| ms * 1_000_000);
        Reading {
            time_ns,
            cpu_ns,
            probe_ns,
        }
    }

    #[test]
    fn a_gap_at_the_end_does_not_rest_on_the_last_moments_before_it() {
        let mut budget = Budget::new(0.05, None, Reading::default());
        assert_eq!(budget.update(at(100, 100, 75)), None);
        assert_eq!(budget.update(at(110, 110, 84)), None);
        assert!(!budget.is_open());
        budget.update(at(370, 370, 84));
        assert_eq!(budget.finish().scale, 1.0 + 260.0 / 26.0);
    }

    #[test]
    fn a_window_in_which_the_target_did_not_run_hands_its_gap_on() {
        // Placing the probes uses up the credit, and the target then waits for a CPU.
        let after_empty_window = || {
            let mut budget = Budget::new(0.05, None, Reading::default());
            budget.update(at(120, 120, 90));
            budget.update(at(3120, 3120, 90));
            assert!(budget.is_open());
            budget.pass(at(3150, 3150, 120));
            assert_eq!(budget.update(at(3157, 3150, 120)), None);
            assert!(!budget.is_open());
            budget
        };
        let scale = after_empty_window().finish().scale;
        assert!((scale - (1.0 + 3000.6 / 30.0)).abs() < 1e-6, "{scale}");

        let mut budget = after_empty_window();
        budget.update(at(4157, 4150, 120));
        assert_eq!(budget.update(at(4187, 4180, 140)).unwrap().scale, 1.0);
        let scale = budget.finish().scale;
        assert!((scale - (1.0 + 4000.6 / 10.0)).abs() < 1e-6, "{scale}");
    }

    #[test]
    fn cheap_probes_stay_and_nothing_is_scaled() {
        let (slowdown, claimed, has_gaps) = run(0.03);
        assert!((slowdown - 0.03).abs() < 1e-4 && (claimed - 1.0).abs() < 1e-4 && !has_gaps);
    }

    #[test]
    fn dear_probes_keep_to_the_budget_and_their_windows_stand_for_all_the_work() {
        for overhead in [0.15, 1.5, 20.0] {
            let (slowdown, claimed, has_gaps) = run(overhead);
            assert!(
                (0.025..0.035).contains(&slowdown) && has_gaps,
                "{overhead}: {slowdown}"
            );
            assert!((claimed - 1.0).abs() < 1e-3, "{overhead}: {claimed}");
        }
    }
}
