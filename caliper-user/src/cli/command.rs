//! The command that measures, and its help.

use clap::{Arg, ArgAction, Args, Command};

use super::measure_options::MeasureOptions;

const USAGE_LINES: &str = "\
caliper [MEASUREMENT] [OPTIONS] [--] PROGRAM [ARG...]
       caliper [MEASUREMENT] [OPTIONS] PID...
       caliper [MEASUREMENT] [OPTIONS] -w
       caliper COMMAND [OPTIONS]";

const AFTER_HELP: &str = "\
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
  FILE.toml  one of your own

Examples:
  caliper ./server --port 8080          launch a program; options end at its name
  caliper fprof -p cc1:ld make -j8      only the compiler and the linker of a build
  caliper -e 30 1234                    attach to a process for 30 seconds
  caliper -w -e 10                      the whole host, kernel included
  caliper --unit nginx -e 1m            one systemd service
  caliper -s 250us,10% -d fast ./bench  sample faster, and save in ./fast
  caliper overview -o rpt ./server      CPU time, cache misses and waits in one report
  caliper offcpu --min-wait 5ms 1234    what a process waits for
  caliper ecount --repeat 5 ./bench     exact totals, with their mean and spread
  caliper fcount ./server               how often each function is called
  caliper report                        print the latest run again
  caliper advise                        what stands out in it
  caliper diff scgprof.old scgprof      what changed since the run before
  caliper agent --store /srv/profiles   always on, at 19 Hz
  caliper gui                           do all this in a browser
  caliper info                          what this host and user can do";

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
        .after_help(AFTER_HELP)
        .args_override_self(true)
        .max_term_width(110)
}
