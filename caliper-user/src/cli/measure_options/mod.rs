//! The options of the measuring command, and the plan that they make.

pub mod sampling;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use caliper_base::error::usage;
use caliper_model::Note;
use caliper_plan::collector::Choice;
use caliper_plan::kind::Kind;
use caliper_plan::measurement::Measurement;
use caliper_plan::probes::Probing;
use caliper_plan::quantity::parse_duration;
use caliper_plan::{CgroupFilter, Machine, Plan, Target, requirements, target};
use clap::{Args, ValueHint};

use self::sampling::SamplingOptions;
use super::report::ReportOptions;
use super::selection::SelectionOptions;

const MAX_REPEATS: i64 = 1000;

#[derive(Args, Clone, Debug)]
pub struct MeasureOptions {
    /// The program to launch, with its arguments; or the PIDs to attach to
    #[arg(value_name = "TARGET", trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub target: Vec<OsString>,

    /// Attach to these processes, with all their threads and descendants
    #[arg(
        long,
        value_name = "PID[,PID...]",
        value_delimiter = ',',
        help_heading = "Target"
    )]
    pub attach: Vec<u32>,

    /// Measure the whole host, kernel included, until -e, Ctrl-C or the end of PROGRAM
    #[arg(short = 'w', long, help_heading = "Target")]
    system_wide: bool,

    /// Stop after this long (30, 500ms, 5m) and leave the target running
    #[arg(short = 'e', long, value_name = "TIME", help_heading = "Target")]
    duration: Option<String>,

    /// When the run ends, end the launched program and its descendants
    #[arg(long, help_heading = "Target")]
    kill: bool,

    /// Run the program N times, for a mean and its spread
    #[arg(
        long,
        value_name = "N",
        value_parser = clap::value_parser!(u32).range(1..=MAX_REPEATS),
        help_heading = "Target"
    )]
    pub repeat: Option<u32>,

    /// Who runs the launched program [default under sudo: the invoking user]
    #[arg(long, value_name = "NAME", value_hint = ValueHint::Username, help_heading = "Target")]
    pub user: Option<String>,

    #[command(flatten)]
    pub sampling: SamplingOptions,

    /// Probe only these functions, of the main executable or of --module-include (repeatable)
    #[arg(long, value_name = "GLOB", help_heading = "Precise measurements")]
    function: Vec<String>,

    /// latency: time these system calls (repeatable)
    #[arg(long, value_name = "GLOB", help_heading = "Precise measurements")]
    syscall: Vec<String>,

    /// Where to save the run [default: .caliper_databases/MEASUREMENT]
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Database")]
    database: Option<PathBuf>,

    /// Store a label with the run (repeatable)
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Database")]
    label: Vec<String>,

    /// Store every process's arguments, not only argv[0]
    #[arg(long, help_heading = "Database")]
    record_args: bool,

    /// Watch the samples on a screen that updates, as top does; q saves the run and prints its report
    #[arg(long)]
    pub live: bool,

    /// Show no progress line
    #[arg(long)]
    pub no_progress: bool,

    #[command(flatten)]
    pub selection: SelectionOptions,

    #[command(flatten)]
    pub report: ReportOptions,
}

impl MeasureOptions {
    /// Finds mistakes of usage first, then what the host lacks.
    pub fn plan(&self, measurement: &Measurement) -> Result<Plan> {
        let duration = self.duration.as_deref().map(parse_duration);
        let duration = duration.transpose().context("-e")?;
        let filters = &self.selection.filters;
        let (processes, threads) = (filters.processes()?, filters.threads()?);
        let selection = filters.cgroups()?;
        let labels = self.labels()?;
        let system_wide = self.is_system_wide()?;
        let launches = !self.target.is_empty();
        let request = self
            .sampling
            .request(system_wide, launches && !system_wide)?;
        self.check_target(system_wide)?;
        let is_heap = measurement.kind == Kind::Heap;
        if is_heap && system_wide && filters.typed().is_empty() {
            return Err(usage(
                format!("{} cannot measure the whole host", measurement.name),
                "its probes slow each process that has them, so choose some with --cgroup, --unit or -p",
            ));
        }
        if self.live && self.repeat.is_some() {
            return Err(usage(
                "--live cannot be combined with --repeat",
                "watch one run with --live, and measure the series without it",
            ));
        }
        let modules = &self.report.modules;
        let patterns = [
            &modules.module_include[..],
            &modules.module_exclude,
            &self.function,
            &self.syscall,
        ];
        let probing = Probing::new(measurement, patterns, system_wide)?;

        let program = launches
            .then(|| target::program(self.target.clone(), self.user.as_deref()))
            .transpose()?;
        let collector = Choice::make(self.sampling.collector, system_wide)?;
        if probing.as_ref().is_some_and(Probing::has_uprobes) || is_heap {
            requirements::uprobes()?;
        }
        let collection = Machine::this().collection(measurement, &request)?;
        let mut notes = collection.notes;
        if self.sampling.no_runtimes && !collection.phases.is_empty() {
            let message =
                "with --no-runtimes, no Python, Java, JavaScript, Ruby or PHP frames were read";
            notes.push(Note::info("no_runtimes", message));
        }
        let pids = target::processes(&self.attach, &mut notes)?;
        let usual_place = caliper_database::default_path(&measurement.name);
        collector.fit(Plan {
            measurement: measurement.name.clone(),
            collector: self.sampling.collector,
            target: Target {
                program,
                pids,
                system_wide,
            },
            duration,
            kill: self.kill,
            phases: collection.phases,
            switch_interval: request.switch_interval,
            counters: collection.counters,
            probing,
            repeat: None,
            unwind: self.sampling.unwind,
            runtimes: !self.sampling.no_runtimes,
            cgroups: CgroupFilter::resolve(&selection)?,
            processes,
            threads,
            record_args: self.record_args,
            database: self.database.clone().unwrap_or(usual_place),
            labels,
            filters: filters.typed(),
            notes,
            continuous: None,
        })
    }

    pub fn is_system_wide(&self) -> Result<bool> {
        Ok(self.system_wide || !self.selection.filters.cgroups()?.is_empty())
    }

    fn check_target(&self, system_wide: bool) -> Result<()> {
        let (launches, attaches) = (!self.target.is_empty(), !self.attach.is_empty());
        let (message, hint) = if !launches && !attaches && !system_wide {
            let usual =
                "name a program to launch or a PID to attach to, or give -w for the whole host";
            let hint = self.selection.filters.attach_hint();
            let hint = hint.as_deref().unwrap_or(usual);
            return Err(usage("there is nothing to measure", hint));
        } else if attaches && launches {
            (
                "cannot both attach to a process and launch a program",
                "to measure a process for a time, give -e",
            )
        } else if attaches && system_wide {
            (
                "cannot both attach to a process and measure the host or a cgroup",
                "drop the PIDs or the other option; with -w, -p chooses processes by name",
            )
        } else if self.kill && !launches {
            (
                "--kill needs a program to launch",
                "Caliper ends only what it started",
            )
        } else if self.repeat.is_some() && !launches {
            (
                "--repeat needs a program to launch",
                "to sum several runs of another target, measure each with -d and give them all to `caliper report`",
            )
        } else if self.repeat > Some(1) && self.duration.is_some() && !self.kill {
            (
                "--repeat with -e needs --kill",
                "without it, each run's program would go on beside the next one",
            )
        } else if self.user.is_some() && !launches {
            (
                "--user needs a program to launch",
                "it says who runs the program, and is not a filter",
            )
        } else {
            return Ok(());
        };
        Err(usage(message, hint))
    }

    fn labels(&self) -> Result<BTreeMap<String, String>> {
        let parse = |label: &String| match label.split_once('=') {
            Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
            _ => Err(usage(
                format!("`{label}` is not a label"),
                "give KEY=VALUE, as in --label commit=4f2a9c1",
            )),
        };
        self.label.iter().map(parse).collect()
    }
}
