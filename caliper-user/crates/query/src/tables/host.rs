//! The tables of host context: `hosts`, `pressure`, `throttling`, `delays` and `neighbours`.

use anyhow::Result;
use caliper_database::columns::{integers, maybe_texts, texts, times};
use caliper_model::{CpuTimes, HostReading, Micros, Pressure};
use polars::prelude::*;

use crate::dataset::Dataset;

/// The rows of a table, each with its host, its start and its end.
struct Rows<'a, T>(Vec<(&'a str, Micros, Micros, T)>);

impl<'a, T> Rows<'a, T> {
    /// `start` gives a row's own, if it has one.
    fn read(
        dataset: &'a Dataset,
        of: impl Fn(HostReading) -> Vec<T>,
        start: impl Fn(&T) -> Option<Micros>,
    ) -> Result<Self> {
        let mut rows = Vec::new();
        dataset.scan_host(|run, reading| {
            let (host, from, to) = (run.host.as_str(), reading.start, reading.end);
            let place = |row| (host, start(&row).unwrap_or(from), to, row);
            rows.extend(of(reading).into_iter().map(place));
        })?;
        Ok(Self(rows))
    }

    fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|row| &row.3)
    }

    fn number<N: Into<Option<u64>>>(&self, name: &str, of: impl Fn(&T) -> N) -> Column {
        let fit = |value: u64| value.min(i64::MAX as u64);
        integers(name, self.values().map(|row| of(row).into().map(fit)))
    }

    fn text(&self, name: &str, of: impl Fn(&T) -> Option<&str>) -> Column {
        maybe_texts(name, self.values().map(of))
    }

    fn stalls(&self, of: impl Fn(&T) -> Pressure) -> [Column; 6] {
        [
            self.number("cpu_some_ns", |row| of(row).cpu_some_ns),
            self.number("cpu_full_ns", |row| of(row).cpu_full_ns),
            self.number("memory_some_ns", |row| of(row).memory_some_ns),
            self.number("memory_full_ns", |row| of(row).memory_full_ns),
            self.number("io_some_ns", |row| of(row).io_some_ns),
            self.number("io_full_ns", |row| of(row).io_full_ns),
        ]
    }

    /// `time` is the start, under the name that it has in `samples`.
    fn table(&self, own: impl IntoIterator<Item = Column>) -> Result<DataFrame> {
        let rows = || self.0.iter();
        let lengths = rows().map(|row| (row.2 - row.1).saturating_mul(1000));
        let mut columns = vec![
            texts("host", rows().map(|row| row.0)),
            times("time", rows().map(|row| row.1)),
            integers("length_ns", lengths),
        ];
        columns.extend(own);
        Ok(DataFrame::new_infer_height(columns)?)
    }
}

pub fn hosts(dataset: &Dataset) -> Result<DataFrame> {
    let of = |reading: HostReading| vec![(reading.cpu, reading.pressure)];
    let rows = Rows::read(dataset, of, |_| None)?;
    let cpu = |name, of: fn(CpuTimes) -> u64| rows.number(name, |row| row.0.map(of));
    let columns = [
        cpu("cpus", |cpu| cpu.cpus.into()),
        cpu("user_ns", |cpu| cpu.user_ns),
        cpu("system_ns", |cpu| cpu.system_ns),
        cpu("idle_ns", |cpu| cpu.idle_ns),
        cpu("iowait_ns", |cpu| cpu.iowait_ns),
        cpu("steal_ns", |cpu| cpu.steal_ns),
    ];
    let stalls = rows.stalls(|row| row.1).into_iter();
    rows.table((columns.into_iter()).chain(stalls.filter(|column| column.name() != "cpu_full_ns")))
}

pub fn pressure(dataset: &Dataset) -> Result<DataFrame> {
    let rows = Rows::read(dataset, |reading| reading.cgroups, |row| Some(row.start))?;
    let cgroup = rows.text("cgroup", |row| Some(&row.cgroup));
    rows.table([cgroup].into_iter().chain(rows.stalls(|row| row.pressure)))
}

pub fn throttling(dataset: &Dataset) -> Result<DataFrame> {
    let rows = Rows::read(dataset, |reading| reading.throttling, |row| Some(row.start))?;
    rows.table([
        rows.text("cgroup", |row| Some(&row.cgroup)),
        rows.number("quota_ns", |row| row.quota_ns),
        rows.number("period_ns", |row| row.period_ns),
        rows.number("periods", |row| row.periods),
        rows.number("throttled_periods", |row| row.throttled_periods),
        rows.number("throttled_ns", |row| row.throttled_ns),
    ])
}

pub fn delays(dataset: &Dataset) -> Result<DataFrame> {
    let rows = Rows::read(dataset, |reading| reading.delays, |_| None)?;
    rows.table([
        integers("pid", rows.values().map(|row| row.pid)),
        rows.text("cgroup", |row| row.cgroup.as_deref()),
        rows.number("run_ns", |row| row.run_ns),
        rows.number("wait_ns", |row| row.wait_ns),
    ])
}

pub fn neighbours(dataset: &Dataset) -> Result<DataFrame> {
    let rows = Rows::read(dataset, |reading| reading.neighbours, |_| None)?;
    rows.table([
        integers("pid", rows.values().map(|row| row.pid)),
        rows.text("cgroup", |row| row.cgroup.as_deref()),
        rows.text("holder", |row| Some(row.holder.name())),
        rows.text("holder_process", |row| row.holder_process.as_deref()),
        integers("holder_pid", rows.values().map(|row| row.holder_pid)),
        rows.text("holder_cgroup", |row| row.holder_cgroup.as_deref()),
        rows.number("samples", |row| row.samples),
        rows.number("wait_ns", |row| row.wait_ns),
    ])
}
