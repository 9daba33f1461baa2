//! `perf record`, `perf stat` and `perf top`.

use std::path::Path;

use caliper_plan::event::{Class, EventName, split_list};
use caliper_plan::kind::Kind;
use caliper_plan::measurement::Measurement;
use caliper_plan::quantity::parse_duration;
use itertools::Itertools;

use super::options::{Table, Translation, Word, is_numbers, on_cpus};

pub const RECORD: Table = "a/all-cpus p/pid= t/tid= G/cgroup= C/cpu= e/event= F/freq= c/count= \
    g/stacks call-graph= o/output= i/no-inherit D/delay= off-cpu all-user all-kernel q/quiet \
    T/timestamp P/period s/stat d/data u/uid= m/mmap-pages= r/realtime= k/clockid= j/branch-filter= \
    b/branch-any filter= switch-output-event= max-size=";
pub const STAT: Table = "a/all-cpus p/pid= t/tid= G/cgroup= C/cpu= e/event= r/repeat= o/output= \
    i/no-inherit d/detailed D/delay= I/interval-print= M/metrics= x/field-separator= B/big-num \
    timeout= pre= post=";
pub const TOP: Table = "a/all-cpus p/pid= t/tid= G/cgroup= C/cpu= e/event= F/freq= c/count= \
    g/stacks call-graph= d/refresh= s/sort= u/uid= E/entries= f/count-filter= k/vmlinux= \
    m/mmap-pages= r/realtime= w/column-widths= comms= dsos= symbols=";

/// Without `record` or the like before it, an option that Caliper has too is perf's only if Caliper
/// could make nothing of its value.
pub fn is_perfs_by_value(name: &str, value: &str) -> bool {
    match name {
        "event" => {
            let is_event = |text: &str| text.contains(':') || EventName::parse(text).is_ok();
            parse_duration(value).is_err() && events(value).iter().all(|text| is_event(text))
        }
        "pid" | "repeat" => is_numbers(value),
        "output" => value.ends_with("perf.data"),
        _ => false,
    }
}

/// What the options have asked for so far.
#[derive(Default)]
struct Request {
    system_wide: bool,
    has_cgroup: bool,
    pids: Vec<String>,
    events: Vec<String>,
    /// `99Hz` or `100000`, and the option that gave it.
    period: Option<(String, String)>,
    modifier: &'static str,
    off_cpu: bool,
}

/// `start` is what the command begins with, and `target` what follows the options.
pub fn translate(
    measurement: &Measurement,
    start: &[&str],
    options: Vec<Word>,
    target: &[String],
) -> Translation {
    let (mut request, mut line) = (Request::default(), Translation::default());
    line.push(start);
    for option in options {
        match option {
            Word::Own(words) => request.take_own(words, &mut line),
            Word::Unknown(typed) => line.left_out.push(typed),
            Word::Perf { name, value, typed } => {
                if !request.take(name, &value, measurement, &mut line) {
                    line.left_out.push(typed);
                }
            }
        }
    }
    let waits = request.off_cpu
        || request
            .events
            .iter()
            .any(|event| event.starts_with("sched:"));
    if waits && start.is_empty() {
        line.words.insert(0, "offcpu".into());
        line.left_out
            .extend(request.period.take().map(|(_, typed)| typed));
    } else if measurement.kind == Kind::Counts {
        request.count(measurement, &mut line);
    } else {
        request.sample(measurement, &mut line);
    }
    request.aim(target, &mut line);
    line
}

impl Request {
    fn take_own(&mut self, words: Vec<String>, line: &mut Translation) {
        match words[0].as_str() {
            "-w" | "--system-wide" => return self.system_wide = true,
            "--attach" => return self.pids.extend(words.into_iter().skip(1)),
            "--cgroup" | "--unit" | "--container" | "--pod" => self.has_cgroup = true,
            _ => {}
        }
        line.words.extend(words);
    }

    /// False if the option has no counterpart.
    fn take(&mut self, name: &str, value: &str, of: &Measurement, line: &mut Translation) -> bool {
        let (samples, is_number) = (of.kind != Kind::Counts, value.parse::<u64>().is_ok());
        match (name, on_cpus(value)) {
            ("all-cpus", _) => self.system_wide = true,
            ("pid" | "tid", _) if is_numbers(value) => self.pids.push(value.to_owned()),
            ("cgroup", _) => {
                self.has_cgroup = true;
                for path in value.split(',').filter(|path| !path.is_empty()).unique() {
                    line.push(&["--cgroup", &format!("/{}", path.trim_start_matches('/'))]);
                }
            }
            ("cpu", Some(condition)) if samples => {
                self.system_wide = true;
                line.push(&["--where", &condition]);
            }
            ("event", _) => self.events.extend(events(value)),
            ("freq", _) if is_number => {
                self.period = Some((format!("{value}Hz"), format!("-F {value}")))
            }
            ("count", _) if is_number => self.period = Some((value.into(), format!("-c {value}"))),
            ("stacks" | "call-graph", _) if of.stacks => {
                (line.remarks).push("stacks are always taken, and need no frame pointers");
            }
            ("output", _) if samples && value.ends_with("perf.data") => {}
            ("output", _) => line.push(&[if samples { "-d" } else { "-o" }, value]),
            ("repeat", _) => line.push(&["--repeat", value]),
            ("no-inherit", _) => line.push(&["-p", "root"]),
            ("delay", _) if samples && is_number => line.push(&["--since", &format!("+{value}ms")]),
            ("off-cpu", _) => self.off_cpu = true,
            ("all-user", _) => self.modifier = ":u",
            ("all-kernel", _) => self.modifier = ":k",
            ("quiet", _) => line.push(&["--no-progress"]),
            ("timestamp" | "period" | "stat" | "detailed" | "big-num", _) => {}
            _ => return false,
        }
        true
    }

    /// The events that Caliper knows.
    fn known_events(&self, line: &mut Translation) -> Vec<(String, EventName)> {
        let parse = |text: &String| match EventName::parse(text) {
            Ok(event) => Ok((text.clone(), event)),
            Err(_) => Err(format!("-e {text}")),
        };
        let (known, unknown): (_, Vec<_>) = self.events.iter().map(parse).partition_result();
        line.left_out.extend(unknown);
        known
    }

    fn count(&self, measurement: &Measurement, line: &mut Translation) {
        let events = self.known_events(line);
        let is_usual = |(_, event): &(String, EventName)| {
            let name = event.full_name();
            measurement.optional_metrics.contains(&name)
                || measurement
                    .metrics
                    .iter()
                    .any(|own| own.full_name() == name)
        };
        // Asked for by name, a hardware event is an error on a host that lacks it.
        if !events.iter().all(is_usual) {
            line.push(&["-m", &events.iter().map(|(text, _)| text).join(",")]);
        } else if !events.is_empty() {
            (line.remarks).push("it counts those events anyway, where the host has them");
        }
        (line.left_out).extend(self.period.iter().map(|(_, typed)| typed.clone()));
    }

    /// A run samples one event.
    fn sample(&self, measurement: &Measurement, line: &mut Translation) {
        let mut events = self.known_events(line).into_iter();
        let first = (measurement.kind == Kind::Event)
            .then(|| events.next())
            .flatten();
        (line.left_out).extend(events.map(|(text, _)| format!("-e {text}")));
        let takes_rate = first.as_ref().map_or_else(
            || measurement.takes("sampling-spec") && !measurement.is_about_its_event(),
            |(_, event)| matches!(event.definition.class, Class::Clock | Class::Cycles),
        );
        let mut period = "";
        match &self.period {
            Some((rate, _)) if rate.ends_with("Hz") && takes_rate => period = rate,
            Some((count, _)) if !count.ends_with("Hz") && measurement.kind == Kind::Event => {
                period = count;
            }
            other => (line.left_out).extend(other.iter().map(|(_, typed)| typed.clone())),
        }
        let event = match first {
            Some((text, _)) if text.contains(':') => text,
            Some((text, _)) => text + self.modifier,
            None if !self.modifier.is_empty() => format!("cycles{}", self.modifier),
            None => String::new(),
        };
        match (period, event.as_str()) {
            ("", "") => {}
            (_, "") => line.push(&["-s", period]),
            _ => line.push(&["-s", &format!("{period},,{event}")]),
        }
    }

    fn aim(mut self, target: &[String], line: &mut Translation) {
        let mut program = target.strip_prefix(&["--".to_owned()]).unwrap_or(target);
        if !target.is_empty() && target.iter().all(|word| is_numbers(word)) {
            self.pids
                .extend(std::mem::take(&mut program).iter().cloned());
        }
        self.system_wide |= program.is_empty();
        let attaches = !self.pids.is_empty();
        if self.system_wide && !attaches && !self.has_cgroup {
            line.push(&["-w"]);
        }
        // With another target, perf's program only says how long to measure.
        match program {
            [sleep, time]
                if (self.system_wide || attaches || self.has_cgroup)
                    && Path::new(sleep).ends_with("sleep")
                    && parse_duration(time).is_ok() =>
            {
                line.push(&["-e", time]);
                program = &[];
            }
            [name, ..] if attaches => {
                line.left_out.push(name.clone());
                (line.remarks).push("it measures until Ctrl-C, or for the time that -e gives");
                program = &[];
            }
            _ => {}
        }
        line.words.extend(self.pids);
        if program.first().is_some_and(|name| !name.contains('/')) {
            line.push(&["--"]);
        }
        line.words.extend(program.iter().cloned());
    }
}

/// The events of a list or a group. Of their modifiers Caliper has `u` and `k`, and it chooses the
/// precision itself.
fn events(list: &str) -> Vec<String> {
    let is_modifier = |letter| "ukhIGHpPSDWe".contains(letter);
    let plain = |text: &str| match text.rsplit_once(':') {
        Some((name, letters)) if letters.chars().all(is_modifier) => {
            match (letters.contains('u'), letters.contains('k')) {
                (true, false) => format!("{name}:u"),
                (false, true) => format!("{name}:k"),
                _ => name.to_owned(),
            }
        }
        _ => text.to_owned(),
    };
    let list = list.replace(['{', '}'], "");
    split_list(&list).into_iter().map(plain).collect()
}
