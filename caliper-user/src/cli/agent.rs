//! `caliper agent`.

use std::ffi::OsString;
use std::net::{AddrParseError, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use caliper_base::error::usage;
use caliper_database::store::{self, layout};
use caliper_database::{databases_folder, default_path};
use caliper_plan::Continuous;
use caliper_plan::measurement::{self, Measurement};
use caliper_plan::quantity::{Quantity, parse_duration};
use caliper_plan::sampling::Spec;
use caliper_sys::host;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, ValueHint};

use super::command::measuring_command;
use super::layers::{self, Layer};
use super::measure_options::MeasureOptions;
use super::store_options::{StoreOptions, parse_size};
use crate::agent::{self, Settings, journal};

const NAME: &str = "agent";
const RATE: &str = "19Hz";
const LEAST_MEMORY: u64 = 32_000_000;

/// The options of a system-wide measurement that the agent takes too.
const SHARED: [&str; 15] = [
    "system-wide",
    "duration",
    "sampling-spec",
    "collector",
    "unwind",
    "no-runtimes",
    "label",
    "record-args",
    "process",
    "thread-include",
    "cgroup",
    "exclude-cgroup",
    "unit",
    "container",
    "pod",
];

const EXAMPLES: &str = "\
It samples the whole host at 19 Hz unless -s and the filters say otherwise.

Examples:
  caliper agent --store /var/lib/caliper --retain 7d    a week of this host
  caliper agent --store s3://profiles/prod --label az=b one host of a fleet
  caliper agent --max-cpu 1% --listen 127.0.0.1:9464    with a budget, and /metrics
  caliper report /var/lib/caliper --since 1h            what ran in the last hour";

#[derive(Args, Clone, Debug)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct AgentArgs {
    /// Where to write [default: .caliper_databases/agent]
    #[arg(long, value_name = "DIR|s3://BUCKET/PREFIX", value_hint = ValueHint::DirPath)]
    store: Option<PathBuf>,

    /// How much time each file covers, from 100ms to 1h
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_interval)]
    interval: Duration,

    /// This host's name in the store [default: its own]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,

    /// Sample less while the agent uses more than this share of one core
    #[arg(long, value_name = "PCT%", value_parser = parse_share)]
    max_cpu: Option<f64>,

    /// Give up caches while the agent uses more, its helpers and kernel maps included
    #[arg(long, value_name = "SIZE", default_value = "200MB", value_parser = parse_size)]
    max_memory: u64,

    /// Serve /metrics and /healthz here, to anyone who can connect
    #[arg(long, value_name = "ADDRESS:PORT", value_parser = parse_address)]
    listen: Option<SocketAddr>,

    /// Only check the options, this host and the rights, and exit
    #[arg(long)]
    check: bool,

    /// The form of the log, on stderr
    #[arg(long, value_name = "FORMAT", default_value = "json")]
    log_format: journal::Format,

    #[command(flatten)]
    store_options: StoreOptions,

    /// Where intervals wait for the bucket [default: a folder in .caliper_databases]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "S3")]
    spool: Option<PathBuf>,

    /// Past this size the spool drops its oldest intervals
    #[arg(long, value_name = "SIZE", default_value = "1GB", value_parser = parse_size, help_heading = "S3")]
    max_spool: u64,

    #[command(flatten)]
    shared: Shared,
}

impl AgentArgs {
    pub fn run(self) -> Result<()> {
        let settings = self.settings()?;
        let measurement = Measurement {
            name: NAME.to_owned(),
            system_wide_sampling: Spec::parse(RATE)?,
            ..Measurement::built_in(measurement::DEFAULT)?
        };
        let words = self.shared.0.into_iter().chain(["-w".into()]);
        let matches = measuring_command()
            .no_binary_name(true)
            .try_get_matches_from(words)?;
        let plan = MeasureOptions::from_arg_matches(&matches)?.plan(&measurement)?;
        if self.check {
            return Ok(());
        }
        journal::open(self.log_format);
        agent::run(plan, &settings)
    }

    fn settings(&self) -> Result<Settings> {
        let host = self.host.clone().unwrap_or_else(|| host::uname().host);
        if !layout::is_plain_host(&host) {
            return Err(usage(
                format!("`{host:.300}` cannot name a host in a store"),
                "give --host up to 200 letters, digits, dots, dashes and underscores",
            ));
        }
        if self.max_memory < LEAST_MEMORY {
            return Err(usage(
                "--max-memory is less than the agent needs to start",
                "give a size with its unit; 100MB suits most hosts, and 32MB is the least",
            ));
        }
        let store = self.store.clone().unwrap_or_else(|| default_path(NAME));
        self.store_options.check(&store)?;
        if self.spool.is_some() && !store::is_remote(&store) {
            let hint = "a folder is written directly";
            return Err(usage("--spool needs a store in S3", hint));
        }
        // What waits for one bucket must not go to another.
        let address = store.to_string_lossy();
        let digest = xxhash_rust::xxh3::xxh3_64(address.trim_end_matches('/').as_bytes());
        let own_spool = || databases_folder().join(format!(".spool-{digest:016x}"));
        Ok(Settings {
            continuous: Continuous {
                interval: self.interval,
                max_memory: self.max_memory,
            },
            host,
            spool: self.spool.clone().unwrap_or_else(own_spool),
            store,
            access: self.store_options.access(),
            max_spool: self.max_spool,
            limits: self.store_options.limits(),
            max_cpu: self.max_cpu,
            listen: self.listen,
        })
    }
}

/// The [`SHARED`] options, as words for the measuring command.
#[derive(Clone, Debug)]
struct Shared(Vec<OsString>);

impl Args for Shared {
    fn augment_args(command: Command) -> Command {
        let always = "Measure the whole host, as the agent always does";
        let is_shared = |arg: &&Arg| arg.get_long().is_some_and(|long| SHARED.contains(&long));
        (command.args(measuring_command().get_arguments().filter(is_shared)))
            .mut_arg("system_wide", |arg| arg.help(always))
            .mut_arg("duration", |arg| arg.help("Stop after this long (30, 5m)"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Shared {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = Layer::from_matches(&Self::augment_args(Command::new(NAME)), matches);
        Ok(Self(layers::combine(vec![given], |_| true)))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|fresh| *self = fresh)
    }
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(3600);
    let interval = parse_duration(text)
        .ok()
        .filter(|time| allowed.contains(time));
    interval.ok_or("give seconds, or a time from 100ms to 1h")
}

/// A bare `0.5` could mean half a core or a two-hundredth.
fn parse_share(text: &str) -> Result<f64, &'static str> {
    match Quantity::parse(text) {
        Some(Quantity::Percent(percent)) if percent > 0.0 => Ok(percent / 100.0),
        _ => Err("give a percentage of one core above 0, such as 1% or 0.5%"),
    }
}

/// An IPv6 address needs no brackets, since Kubernetes gives a pod's without them.
fn parse_address(text: &str) -> Result<SocketAddr, AddrParseError> {
    let bare = || {
        let (address, port) = text.rsplit_once(':')?;
        Some(SocketAddr::new(address.parse().ok()?, port.parse().ok()?))
    };
    bare().map_or_else(|| text.parse(), Ok)
}
