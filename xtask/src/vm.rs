//! `vm`: tests in QEMU guests, for other kernels and for what must not be done to a real machine.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::arch::Arch;
use crate::binaries::{ALL_TESTS, Binaries, END_TO_END, is_in};
use crate::guest::Image;
use crate::qemu::{self, GUESTS, Guest};
use crate::setup;
use crate::shell::{Result, Run, root, target};

/// The crate whose unit tests depend on the processor.
const ARM64_CRATE: &str = "unwind";
/// It makes a test fail if CI does not expect it to be skipped.
const STRICT: &str = "CALIPER_TEST_STRICT";

#[derive(Default)]
struct Options<'a> {
    arch: Arch,
    guest: Option<&'a str>,
    command: Option<&'a str>,
    files: Vec<&'a str>,
    filters: Vec<&'a str>,
}

pub fn run(mut args: &[&str]) -> Result {
    let mut options = Options::default();
    while let [first, rest @ ..] = args {
        args = rest.get(1..).unwrap_or_default();
        match (*first, rest.first().copied()) {
            ("--guest", Some(name)) if GUESTS.iter().any(|guest| guest.name == name) => {
                options.guest = Some(name)
            }
            ("--arch", Some("x86_64")) => options.arch = Arch::X86_64,
            ("--arch", Some("arm64")) => options.arch = Arch::Arm64,
            ("--run", Some(command)) => options.command = Some(command),
            ("--add", Some(file)) => options.files.push(file),
            (filter, _) if !filter.starts_with('-') => {
                options.filters.push(filter);
                args = rest;
            }
            _ => return Err(format!("wrong use of `{first}`; see `cargo xtask help`").into()),
        }
    }
    let arch = options.arch;
    if arch == Arch::Arm64 {
        setup::for_arm64_guests()?;
    }
    if options.command.is_some() {
        let built = match env::var_os("CALIPER_BIN") {
            Some(_) => Binaries::default().with_chosen_caliper()?,
            None => Binaries::build(arch, END_TO_END)?,
        };
        return boot_all(&built, &[], &options);
    }
    let native = Binaries::build(Arch::X86_64, END_TO_END)?;
    let mut tests = native.list(&options.filters)?;
    let is_filtered = !options.filters.is_empty();
    tests.retain(|test| is_filtered || is_marked(arch, test));
    // What counts is how they fare in the guest.
    run_on_host(&native, arch, &tests)
        .ok_or("no test matches")?
        .succeeds();
    let built = match (arch, is_filtered) {
        (Arch::X86_64, _) => native,
        (Arch::Arm64, false) => Binaries::build(arch, ALL_TESTS)?,
        (Arch::Arm64, true) => Binaries::build(arch, END_TO_END)?,
    };
    boot_all(&built, &tests, &options)
}

/// Runs tests in the guests for x86-64, once [`run_on_host`] has built their workloads.
pub fn run_tests(built: &Binaries, tests: &[String]) -> Result {
    if tests.is_empty() {
        return Ok(());
    }
    boot_all(built, tests, &Options::default())
}

/// The command that runs the guests' tests on this machine, which builds their workloads. It takes
/// them one at a time, since some are tests of accuracy.
pub fn run_on_host(native: &Binaries, arch: Arch, tests: &[String]) -> Option<Command> {
    let variable = match arch {
        Arch::X86_64 => "CALIPER_TEST_WORKLOADS",
        Arch::Arm64 => "CALIPER_TEST_ARM64_WORKLOADS",
    };
    let mut run = native.end_to_end();
    run.env(variable, workloads(arch));
    run.args(["--test-threads=1", "--exact"]).args(tests);
    (!tests.is_empty()).then_some(run)
}

/// Whether the guests run a test by default.
pub fn is_marked(arch: Arch, test: &str) -> bool {
    match arch {
        Arch::X86_64 => is_in("smoke", test) || is_in("guest", test),
        // An arm64 guest has nothing to add to the tests that change the machine. The workloads of
        // `stacks` have x86 code, and `arm64::stacks` takes their place.
        Arch::Arm64 => is_in("arm64", test) || is_in("smoke", test) && !is_in("stacks", test),
    }
}

fn boot_all(built: &Binaries, tests: &[String], options: &Options) -> Result {
    let job = |guest: &Guest| match options.command {
        Some(command) => {
            (guest.is_general() || options.guest.is_some()).then(|| command.to_owned())
        }
        None => test_job(built, tests, guest, options.guest.is_some()),
    };
    let chosen = GUESTS
        .iter()
        .filter(|guest| guest.kernel.arch == options.arch)
        .filter(|guest| options.guest.is_none_or(|name| name == guest.name));
    let jobs: Vec<(&Guest, String)> = chosen
        .filter_map(|guest| Some((guest, job(guest)?)))
        .collect();
    if jobs.is_empty() {
        return Err("no test matches".into());
    }

    let image = make_image(built, tests, options)?;
    for (guest, job) in &jobs {
        let modules = format!("/modules-{}", guest.kernel.series);
        image.copy(&guest.kernel.fetch()?.join("modules"), Path::new(&modules))?;
        image.write(&format!("/jobs/{}", guest.name), job)?;
    }
    let archive = image.pack()?;
    let guests: Vec<&Guest> = jobs.iter().map(|job| job.0).collect();
    let outcome = qemu::boot_all(&guests, &archive);
    fs::remove_file(archive)?;
    outcome
}

fn workloads(arch: Arch) -> PathBuf {
    target().join(format!("guest/{}-workloads", arch.name()))
}

/// One test at a time, since a test may change the machine.
fn test_job(built: &Binaries, tests: &[String], guest: &Guest, is_named: bool) -> Option<String> {
    let names: Vec<&str> = tests
        .iter()
        .map(String::as_str)
        .filter(|name| guest.suits(name, is_named))
        .collect();
    let run = |binary: &Path| {
        // Showing each test's time is not stable yet.
        let options = "--test-threads=1 --color=never --nocapture -Zunstable-options --report-time";
        format!("RUSTC_BOOTSTRAP=1 '{}' {options}", binary.display())
    };
    let mut lines = vec![format!(
        "export CALIPER_BIN='{}' CALIPER_TEST_WORKLOADS='{}'",
        built.caliper.display(),
        workloads(guest.kernel.arch).display()
    )];
    if env::var_os(STRICT).is_some() {
        lines.push(format!("export {STRICT}=1"));
    }
    let mut add = |line: String| lines.push(format!("{line} || status=$?"));
    for binary in unit_tests(built, guest.kernel.arch) {
        add(run(binary));
    }
    add(format!(
        "{} --exact {}",
        run(&built.end_to_end),
        names.join(" ")
    ));
    (!names.is_empty()).then(|| lines.join("\n") + "\nexit ${status:-0}\n")
}

fn unit_tests(built: &Binaries, arch: Arch) -> impl Iterator<Item = &PathBuf> {
    let is_wanted = move |package: &Path| arch == Arch::Arm64 && package.ends_with(ARM64_CRATE);
    let wanted = built
        .unit
        .iter()
        .filter(move |tests| is_wanted(&tests.package));
    wanted.map(|tests| &tests.binary)
}

fn make_image(built: &Binaries, tests: &[String], options: &Options) -> Result<Image> {
    let arch = options.arch;
    let image = Image::new(target().join("guest").join(arch.name()), arch)?;
    // With `-w` Caliper samples itself, and under emulation it would take minutes to read this much.
    image.copy_stripped(&built.caliper, "-R .eh_frame -R .eh_frame_hdr")?;
    image.write(
        "/bin/caliper",
        &format!("#!/bin/sh\nexec '{}' \"$@\"\n", built.caliper.display()),
    )?;
    for file in options.files.iter().map(Path::new) {
        image.copy(
            file,
            &Path::new("/bin").join(file.file_name().ok_or("--add needs a file")?),
        )?;
    }
    if !tests.is_empty() {
        let workloads = workloads(arch);
        fs::create_dir_all(&workloads)?;
        for binary in unit_tests(built, arch).chain([&built.end_to_end]) {
            image.copy_stripped(binary, "")?;
        }
        image.add_python(arch)?;
        for folder in [workloads, root().join("tests/workloads")] {
            image.copy(&folder, &folder)?;
        }
    }
    Ok(image)
}
