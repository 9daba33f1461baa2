//! Turns on and off the programs that no perf event drives.

use std::sync::Mutex;

use anyhow::Result;
use aya::maps::{Array, MapData};
use caliper_base::threads::lock;
use caliper_common::config::Window;
use caliper_sys::clock;

use super::object::Plain;

/// By [`window`](caliper_common::config::window).
pub struct Windows(Mutex<Array<MapData, Plain<Window>>>);

impl Windows {
    pub fn new(map: Array<MapData, Plain<Window>>) -> Self {
        Self(Mutex::new(map))
    }

    pub fn open(&self, index: u32, sampler: usize, weight: u64) -> Result<()> {
        let mut window = Window {
            weight,
            cookie: sampler as u64,
            ..Window::default()
        };
        // A program may see a write half done, so the start goes last.
        let mut map = lock(&self.0);
        map.set(index, Plain(window), 0)?;
        window.start_ns = clock::now_ns();
        Ok(map.set(index, Plain(window), 0)?)
    }

    /// Opens it, with no moment at which an open one is closed.
    pub fn reweigh(&self, index: u32, weight: u64) -> Result<()> {
        let mut map = lock(&self.0);
        let mut window = map.get(&index, 0)?;
        window.0.weight = weight;
        map.set(index, window, 0)?;
        window.0.start_ns = window.0.start_ns.max(1);
        window.0.end_ns = 0;
        Ok(map.set(index, window, 0)?)
    }

    pub fn close(&self, index: u32) -> Result<()> {
        let mut map = lock(&self.0);
        let mut window = map.get(&index, 0)?;
        window.0.end_ns = clock::now_ns();
        Ok(map.set(index, window, 0)?)
    }
}
