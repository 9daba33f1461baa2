//! The command that measures, and its help.

use clap::{Arg, ArgAction, Args, Command};

use super::measure_options::MeasureOptions;

pub const USAGE_LINES: &str = "\
caliper [MEASUREMENT] [OPTIONS] [--] PROGRAM [ARG...]
       caliper [MEASUREMENT] [OPTIONS] PID...
       caliper [MEASUREMENT] [OPTIONS] -w
       caliper COMMAND [OPTIONS]";

pub const DESCRIPTION: &str = "\
Caliper measures a program that it launches, running processes, a cgroup or the whole host. It saves
the run as a database and prints a report. Stacks need no frame pointers, and include the functions
of Python, Java, JavaScript, Ruby and PHP.

Your own programs need no root; the kernel, waits and the whole host do, and `caliper info` says
what is missing. A command that reads a run also takes a perf.data, a pprof profile or folded
stacks. `caliper help MEASUREMENT` explains a measurement, and `caliper help perf` translates
perf's commands.";

const MEASUREMENTS: &str = "\
Measurements:
  scgprof    call graph: callers, callees and hot call paths (the default)
  fprof      flat profile: takes no stacks, so it costs the least
  cstack     wall clock: the stack of every thread, running, runnable or blocked
  offcpu     each wait: how long, where, why, and who ended it
  ecount     exact totals of CPU time and other events, with no sampling
  overview   a first look: fprof, dcache and cstack in turn
  traps      page faults, by code and by the data touched
  dcache, icache, dtlb, itlb, branch, stalls
             where misses, mispredictions and stalls happen (need hardware counters)
  fcount     exact calls of each function; cgprof adds callers and sampled time
  acount     exact runs of each basic block of the functions that --function names
  fcover     which functions ran, and which did not
  FILE.toml  one of your own";

const EXAMPLES: &str = "\
Examples:
  caliper ./server --port 8080          launch a program; options end at its name
  caliper fprof -p cc1:ld make -j8      only the compiler and the linker of a build
  caliper -e 30 1234                    attach to a process for 30 seconds
  caliper -w -e 10                      the whole host, kernel included
  caliper --live -w                     the whole host, on a screen that updates
  caliper -o out.svg ./app              a flame graph; the extension names the format
  caliper --unit nginx -e 1m            one systemd service
  caliper -s 250us,10% -d fast ./bench  sample faster, and save in ./fast
  caliper overview -o rpt ./server      CPU time, cache misses and waits in one report
  caliper offcpu --min-wait 5ms 1234    what a process waits for
  caliper heap ./app                    who allocates, and who never frees
  caliper ecount --repeat 5 ./bench     exact totals, with their mean and spread
  caliper fcount ./server               how often each function is called
  caliper report                        print the latest run again
  caliper advise                        what stands out in it
  caliper diff scgprof.old scgprof      what changed since the run before
  caliper diff --run --strict --fail-above 10% ./old ./new
                                        measure two commands by turns, as a gate for CI
  caliper agent --store /srv/profiles   always on, at 19 Hz
  caliper gui                           do all this in a browser
  caliper info                          what this host and user can do";

const EXIT_STATUS: &str = "\
Exit status:
  0      The run was saved and reported, or the command did what was asked.
  N      A launched program that ended during the run passes its own status on.
  1      diff: the total grew by more than --fail-above.
  2      The command line or a settings file is wrong.
  3      diff --strict: the noise leaves the gate undecided.
  125    Caliper failed: it lacks rights, the target does not exist, or it cannot write.
  126    The program cannot be run.
  127    The program does not exist.
  128+N  Signal N ended the launched program, or ended the run before it.";

pub const FILES: &str = "\
Files:
  .caliper_databases/NAME           The last run of a measurement. NAME.old is the one before.
  .caliper_databases/latest         A link to the last run, which is read if no DB is named.
  ./.caliperinit, ~/.caliperinit    Defaults for sampling and for reports, in TOML.
  ~/.config/caliper/measurements/   Your own measurements, as NAME.toml.
  ~/.cache/caliper/debuginfod/      Debug files that were downloaded.";

pub const ENVIRONMENT: &str = "\
Environment:
  CALIPER_OPTS        Options for every measurement, quoted as in a shell.
  CALIPER_DATABASES   The folder for runs, in place of .caliper_databases.
  CALIPER_HOST_ROOT   In a container, where the host's root is mounted, for the names of pods.
  DEBUGINFOD_URLS     Servers to ask for debug files that are missing.
  PAGER               What shows a long report on a terminal, unless --no-pager is given.
  NO_COLOR            If it is set, reports have no colour.
  TMPDIR              Where large queries and stores are worked on.
  XDG_CONFIG_HOME     The folder that stands for ~/.config.
  AWS_*               The keys, the region and the endpoint of a store in S3.";

/// It knows no subcommands, so that a program may have any name.
pub fn measuring_command() -> Command {
    let verbose = Arg::new("verbose")
        .short('v')
        .long("verbose")
        .action(ArgAction::Count)
        .global(true)
        .help("Log what Caliper and its eBPF programs do; twice, its libraries too");
    MeasureOptions::augment_args(Command::new("caliper").arg(verbose))
        .bin_name("caliper")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Measures where a program, a process, a cgroup or the whole host spends its time")
        .override_usage(USAGE_LINES)
        .long_about(DESCRIPTION)
        .after_help([MEASUREMENTS, EXAMPLES, EXIT_STATUS, FILES, ENVIRONMENT].join("\n\n"))
        .args_override_self(true)
        .max_term_width(110)
}
