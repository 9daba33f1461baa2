//! The grammars of options and settings.

use caliper::database::records::{Cgroup, Handling, Origin};
use caliper::plan::measurement::{self, Measurement};
use caliper::plan::quantity::parse_duration;
use caliper::plan::sampling::Spec;
use caliper::plan::source::Machine;
use caliper::plan::{Candidate, ProcessFilter, Selector, ThreadFilter};
use caliper::sys::cgroup::{container_in, mounts, pod_uid_in};

fn lines(data: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(data)
        .lines()
        .take(8)
        .map(str::to_owned)
        .collect()
}

/// Whatever is accepted must be a period that can be sampled, with or without hardware counters.
fn check_sources(measurement: &Measurement, specs: &[Spec]) {
    let with_pmu = Machine {
        nominal_hz: Some(2e9),
        max_sample_rate: Some(1e4),
        probe: |_| Ok(vec![(0, 0)]),
    };
    let without_pmu = Machine {
        probe: |event| {
            if event.needs_pmu() {
                Err(std::io::ErrorKind::NotFound.into())
            } else {
                Ok(vec![(1, 0)])
            }
        },
        ..with_pmu
    };
    for machine in [with_pmu, without_pmu] {
        for system_wide in [false, true] {
            if let Ok((source, _)) = machine.source(measurement, specs, system_wide) {
                assert!(source.variation < source.period && source.period <= 1_000_000_000_000);
            }
        }
    }
}

/// One spec a line, each laid over those before it.
pub fn sampling_spec(data: &[u8]) {
    let lines = lines(data);
    for duration in lines.iter().filter_map(|line| parse_duration(line).ok()) {
        assert!(!duration.is_zero());
    }
    let specs: Vec<Spec> = lines
        .iter()
        .filter_map(|line| Spec::parse(line).ok())
        .collect();
    check_sources(
        &Measurement::built_in(measurement::DEFAULT).unwrap(),
        &specs,
    );
}

pub fn settings(data: &[u8]) {
    if let Ok(measurement) = Measurement::parse("fuzz", "fuzz.toml", data) {
        check_sources(&measurement, &[]);
    }
}

/// A name, then one filter a line.
pub fn process_filter(data: &[u8]) {
    let lines = lines(data);
    let Some((name, specs)) = lines.split_first() else {
        return;
    };
    if let Ok(threads) = ThreadFilter::parse(specs) {
        assert!(threads.admits(name) || !threads.is_empty());
    }
    let Ok(filter) = ProcessFilter::parse(specs) else {
        return;
    };
    for origin in [Origin::Root, Origin::Fork, Origin::Exec] {
        let candidate = Candidate {
            name,
            arg0: Some(name),
            arg1: Some(name),
            origin,
            in_root_forks: origin == Origin::Root,
        };
        let handling = filter.judge(&candidate);
        assert!(handling == Handling::Measure || !filter.measures_all());
        assert!(
            filter.needs_arg1()
                || handling
                    == filter.judge(&Candidate {
                        arg1: None,
                        ..candidate
                    })
        );
    }
}

/// The kernel's tables; and a cgroup's path followed by what might select it.
pub fn cgroup_names(data: &[u8]) {
    mounts::parse_mounts(data);
    mounts::parse_memberships(data);
    let lines = lines(data);
    let Some((path, typed)) = lines.split_first() else {
        return;
    };
    let container = path.split('/').find_map(container_in).map(str::to_owned);
    let cgroup = Cgroup {
        id: 0,
        path: path.clone(),
        container,
        pod: path.split('/').find_map(pod_uid_in),
        namespace: None,
    };
    if let Some(id) = &cgroup.container {
        assert!(Selector::container(id).unwrap().matches(&cgroup));
    }
    for parse in [
        Selector::path,
        Selector::unit,
        Selector::container,
        Selector::pod,
    ] {
        for selector in typed.iter().filter_map(|word| parse(word).ok()) {
            selector.matches(&cgroup);
        }
    }
}
