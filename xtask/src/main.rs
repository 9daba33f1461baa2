//! Development tasks. It depends on nothing, so that it builds at once on a fresh machine.

mod arch;
mod bench;
mod binaries;
mod conda;
mod cross;
mod debian;
mod dist;
mod ebpf;
mod engines;
mod failures;
mod fuzz;
mod guest;
mod javascript;
mod lint;
mod qemu;
mod registers;
mod runtimes;
mod setup;
mod shell;
mod soak;
mod sysroot;
mod test;
mod vm;
mod wrapper;

use std::process::ExitCode;

use shell::Result;

const HELP: &str = "\
Usage: cargo xtask TASK

  setup                    install all that the other tasks need (Debian)
  test [--host] [FILTER...]
                           run the tests here and in the guests, or only here
  soak [FILTER...]         run the tests that take minutes each, on a release build
  runtimes [FILTER...]     test every version of each language runtime, and real programs beside
                           their own profilers, on a release build
  lint                     check formatting, and run clippy, ESLint and the type checker
  ebpf [--check]           rebuild the checked-in eBPF objects, or only compare them
  vm [OPTIONS] [FILTER...]    run the smoke and guest tests in QEMU, or the tests that match FILTER
      --arch NAME          x86_64, or arm64: cross-build, and run the smoke and arm64 tests
      --guest NAME         only in this guest: 5.10, 6.1, 6.12, cgroup-v1, 6.1-smp or 6.12-smp
      --run COMMAND        run a shell command in place of the tests
      --add FILE           copy a program or another file into the guest's /bin
  engines                  check the manual's queries on 100 hosts, in DuckDB, ClickHouse and Spark
  bench [ROUNDS] [PART...] time a release build beside perf and bpftrace: overhead, walk, start,
                           rate, replay, probes, runtimes, live, collectors and import
  dist                     make a tarball, a .deb and an .rpm of a release build, in target/dist
  fuzz [TARGET] [SECONDS]  fuzz one target or each in turn, for 60 seconds by default
";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    match dispatch(&args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(args: &[&str]) -> Result {
    match wrapper::task().as_deref() {
        Some(wrapper::EBPF) => return wrapper::compile(ebpf::make_reproducible),
        Some(_) => return wrapper::compile(fuzz::add_coverage),
        None => {}
    }
    match args {
        ["setup"] => setup::run(),
        ["test", options @ ..] => test::run(options),
        ["soak", filters @ ..] => soak::run(filters),
        ["runtimes", filters @ ..] => runtimes::run(filters),
        ["ebpf"] => ebpf::run(false),
        ["ebpf", "--check"] => ebpf::run(true),
        ["engines"] => engines::run(),
        ["bench", options @ ..] => bench::run(options),
        ["dist"] => dist::run(),
        ["lint"] => lint::run(),
        ["vm", options @ ..] => vm::run(options),
        ["fuzz", options @ ..] => fuzz::run(options),
        [] | ["help" | "--help" | "-h"] => {
            print!("{HELP}");
            Ok(())
        }
        _ => Err(format!("cannot make sense of `{}`\n\n{HELP}", args.join(" ")).into()),
    }
}
