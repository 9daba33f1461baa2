//! Who had the thing that a thread waited for.
//!
//! Those who queue for a lock hand it on to each other, so a wait is often ended by a thread that had the
//! lock for only a moment. A waker is therefore blamed only for the time since the release before its own.

use std::ops::Range;

use caliper_model::{Micros, Wait};

/// A stretch of time, which a sampled wait makes stand for so many times as much.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub time: Range<Micros>,
    pub scale: f32,
}

impl Stretch {
    pub fn of_wait(start: Micros, weight: u64, wait: &Wait) -> Self {
        let length_ns = wait.length_ns(weight);
        Self {
            time: start..start.saturating_add((length_ns / 1000) as Micros),
            scale: weight as f32 / length_ns.max(1) as f32,
        }
    }

    /// In microseconds.
    pub fn weight(&self) -> f64 {
        (self.time.end - self.time.start) as f64 * f64::from(self.scale)
    }
}

/// The ends of the waits for one thing, each by a `Waker`.
pub struct Releases<Waker>(Vec<(Stretch, Waker)>);

impl<Waker> Default for Releases<Waker> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<Waker> Releases<Waker> {
    pub fn add(&mut self, mut stretch: Stretch, wait: &Wait, waker: Waker) {
        let time = &mut stretch.time;
        if let Some(held_ns) = wait.held_ns {
            time.start = time
                .start
                .max(time.end.saturating_sub((held_ns / 1000) as Micros));
        }
        self.0.push((stretch, waker));
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Each waker, with the time for which it had the thing while another thread waited.
    pub fn holds(mut self) -> Vec<(Stretch, Waker)> {
        self.0.sort_by_key(|(stretch, _)| stretch.time.end);
        let mut released = Micros::MIN;
        for (Stretch { time, .. }, _) in &mut self.0 {
            time.start = time.start.max(std::mem::replace(&mut released, time.end));
        }
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held(waits: &[(Range<Micros>, Option<u64>)]) -> Vec<f64> {
        let mut releases = Releases::default();
        for (time, held_ns) in waits.iter().cloned() {
            let wait = Wait {
                held_ns,
                ..Wait::default()
            };
            releases.add(Stretch { time, scale: 1.0 }, &wait, ());
        }
        releases
            .holds()
            .iter()
            .map(|hold| hold.0.weight())
            .collect()
    }

    #[test]
    fn those_who_hand_a_lock_on_are_blamed_only_for_their_own_turn() {
        assert_eq!(
            held(&[(2..102, None), (0..100, None), (3..105, None)]),
            [100.0, 2.0, 3.0]
        );
    }

    #[test]
    fn the_same_holds_if_the_wait_before_was_not_sampled() {
        assert_eq!(held(&[(2..102, Some(2000))]), [2.0]);
    }
}
