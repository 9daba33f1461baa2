//! The periods that suit each class of event.

use anyhow::Result;
use caliper_base::error::usage;
use caliper_model::Unit;

use super::Sampler;
use super::event::{Class, Definition};
use super::quantity::format_ns;

/// Below this, taking the samples leaves a CPU little time for anything else.
const SHORTEST_NS: f64 = 20e3;
/// The kernel lengthens any shorter timer period, which would make the weights wrong.
const TIMER_FLOOR_NS: u64 = 10_000;
const LONGEST_NS: f64 = 60e9;
/// Each tick of the wall clock visits every thread.
const SHORTEST_WALL_NS: f64 = 1e6;
const LARGEST_COUNT: f64 = 1e12;

/// The period for an event that the measurement's own period does not suit.
pub fn usual_period(class: Class) -> f64 {
    match class {
        Class::Clock => 1e6,
        Class::Cycles | Class::Frequent => 500_000.0,
        Class::Hardware => 10_000.0,
        Class::Other => 100_000.0,
        Class::Faults => 100.0,
        Class::Software => 1.0,
    }
}

pub fn check_period(period: f64, event: &Definition) -> Result<()> {
    let (least, most) = match event.class {
        Class::Clock => (SHORTEST_NS, LONGEST_NS),
        Class::Cycles | Class::Frequent => (10_000.0, LARGEST_COUNT),
        Class::Hardware | Class::Other => (10.0, LARGEST_COUNT),
        Class::Faults | Class::Software => (1.0, LARGEST_COUNT),
    };
    if (least..=most).contains(&period) {
        return Ok(());
    }
    let show = |count: f64| match event.class {
        Class::Clock => format_ns(count),
        _ => format!("{count} {}", event.name),
    };
    let fault = if period < least {
        "short: sampling would swamp the host"
    } else {
        "long to yield a profile"
    };
    Err(usage(
        format!("a period of {} is too {fault}", show(period)),
        format!(
            "give one from {} to {}; a time needs its unit (1ms), and so does a rate (99Hz)",
            show(least),
            show(most)
        ),
    ))
}

pub fn check_variation(sampler: &Sampler) -> Result<()> {
    if sampler.variation >= sampler.period {
        return Err(usage(
            "the variation is not less than the period",
            "give a smaller one, such as 10%",
        ));
    }
    if sampler.event.unit == Unit::Ns && sampler.period - sampler.variation < TIMER_FLOOR_NS {
        return Err(usage(
            "the variation would draw periods under 10us, which the kernel's timer cannot keep",
            "give a smaller variation or a longer period",
        ));
    }
    Ok(())
}

pub fn check_wall_period(ns: f64) -> Result<()> {
    if (SHORTEST_WALL_NS..=LONGEST_NS).contains(&ns) {
        return Ok(());
    }
    Err(usage(
        format!("the wall clock cannot be sampled every {}", format_ns(ns)),
        format!(
            "give a period from {} to {}; `caliper offcpu` records shorter waits",
            format_ns(SHORTEST_WALL_NS),
            format_ns(LONGEST_NS)
        ),
    ))
}
