//! A machine whose speed varies, for tests.

use std::f64::consts::TAU;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

pub struct Machine {
    pub random: StdRng,
    /// The standard deviations of the logarithm of a run's time: its own, and that of a drift
    /// which lasts for some ten runs.
    jitter: f64,
    drift: f64,
    level: f64,
    /// The chance that a run takes half as long again.
    stalls: f64,
}

impl Machine {
    pub fn new(jitter: f64, drift: f64, stalls: f64) -> Self {
        Self {
            random: StdRng::seed_from_u64(1),
            jitter,
            drift,
            level: 0.0,
            stalls,
        }
    }

    pub fn normal(&mut self) -> f64 {
        let [radius, angle] = [(); 2].map(|()| self.random.random::<f64>());
        (-2.0 * (1.0 - radius).ln()).sqrt() * (TAU * angle).cos()
    }

    /// How long the next run takes over this much work.
    pub fn time(&mut self, work: f64) -> f64 {
        self.level = 0.9 * self.level + 0.19f64.sqrt() * self.drift * self.normal();
        let stall = if self.random.random_bool(self.stalls) {
            1.5
        } else {
            1.0
        };
        work * stall * (self.level + self.jitter * self.normal()).exp()
    }
}
