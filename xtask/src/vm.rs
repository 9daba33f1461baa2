//! `vm`: tests in QEMU guests, for other kernels and for what must not be done to a real machine.

use std::fs;
use std::path::{Path, PathBuf};

use crate::arch::Arch;
use crate::check::{self, Built};
use crate::guest::Image;
use crate::qemu::{self, GUESTS, Guest};
use crate::setup;
use crate::shell::{Result, Run, program, root, target};

/// The unit tests that depend on the processor.
const ARM64_UNIT_TESTS: &str = "unwind::";

#[derive(Default)]
struct Options<'a> {
    arch: Arch,
    guest: Option<&'a str>,
    command: Option<&'a str>,
    files: Vec<&'a str>,
    filter: Option<&'a str>,
    /// Keep to the smoke and guest tests, even with a filter.
    marked_only: bool,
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
                (options.filter, args) = (Some(filter), rest)
            }
            _ => return Err(format!("wrong use of `{first}`; see `cargo xtask help`").into()),
        }
    }
    options.marked_only = options.filter.is_none();
    if options.arch == Arch::Arm64 {
        setup::for_arm64_guests()?;
    }
    if options.command.is_some() && std::env::var_os("CALIPER_BIN").is_some() {
        let built = with_chosen_binary(Built::default())?;
        return boot_all(&built, &built, &options);
    }
    if options.arch == Arch::X86_64 {
        let built = with_chosen_binary(check::build(Arch::X86_64, "--test e2e")?)?;
        return boot_all(&built, &built, &options);
    }
    let targets = match options.command.is_none() && options.marked_only {
        true => "--test e2e --lib",
        false => "--test e2e",
    };
    let built = with_chosen_binary(check::build(Arch::Arm64, targets)?)?;
    match options.command {
        Some(_) => boot_all(&built, &built, &options),
        None => boot_all(&built, &check::build(Arch::X86_64, "--test e2e")?, &options),
    }
}

/// `CALIPER_BIN` names another binary for the guests to run, such as a release build.
fn with_chosen_binary(mut built: Built) -> Result<Built> {
    if let Some(path) = std::env::var_os("CALIPER_BIN") {
        built.caliper = std::path::absolute(path)?;
    }
    Ok(built)
}

pub fn run_marked(built: &Built, filter: Option<&str>) -> Result {
    boot_all(
        built,
        built,
        &Options {
            filter,
            marked_only: true,
            ..Options::default()
        },
    )
}

/// `native` is what runs on this machine, to list the tests and to build their workloads.
fn boot_all(built: &Built, native: &Built, options: &Options) -> Result {
    let tests = if options.command.is_some() {
        Vec::new()
    } else {
        choose_tests(native, options)?
    };
    let job = |guest: &Guest| match options.command {
        Some(command) => {
            (guest.is_general() || options.guest.is_some()).then(|| command.to_owned())
        }
        None => test_job(built, &tests, guest),
    };
    let chosen = GUESTS
        .iter()
        .filter(|guest| guest.kernel.arch == options.arch)
        .filter(|guest| options.guest.is_none_or(|name| name == guest.name));
    let jobs: Vec<(&Guest, String)> = chosen
        .filter_map(|guest| Some((guest, job(guest)?)))
        .collect();
    if jobs.is_empty() {
        return if options.marked_only && options.filter.is_some() {
            Ok(())
        } else {
            Err("no test matches".into())
        };
    }

    let image = make_image(built, native, &tests, options)?;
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

fn choose_tests(built: &Built, options: &Options) -> Result<Vec<String>> {
    let listing = program(&built.end_to_end)
        .args(["--list", "--format=terse"])
        .args(options.filter)
        .read()?;
    // An arm64 guest has nothing to add to the tests that change the machine.
    let marks = match options.arch {
        Arch::X86_64 => ["smoke", "guest"],
        Arch::Arm64 => ["smoke", "arm64"],
    };
    // The workloads of `stacks` have x86 code, and `arm64::stacks` takes their place.
    let is_replaced = |name: &str| options.arch == Arch::Arm64 && name.starts_with("stacks::");
    let is_marked =
        |name: &str| name.split("::").any(|module| marks.contains(&module)) && !is_replaced(name);
    let names = listing
        .lines()
        .filter_map(|line| line.strip_suffix(": test"));
    Ok(names
        .filter(|name| !options.marked_only || is_marked(name))
        .map(str::to_owned)
        .collect())
}

fn workloads(arch: Arch) -> PathBuf {
    target().join(format!("guest/{}-workloads", arch.name()))
}

/// One test at a time, since a test may change the machine.
fn test_job(built: &Built, tests: &[String], guest: &Guest) -> Option<String> {
    let names: Vec<&str> = tests
        .iter()
        .map(String::as_str)
        .filter(|name| guest.suits(name))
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
    let mut add = |line: String| lines.push(format!("{line} || status=$?"));
    for binary in unit_tests(built, guest.kernel.arch) {
        add(format!("{} {ARM64_UNIT_TESTS}", run(binary)));
    }
    add(format!(
        "{} --exact {}",
        run(&built.end_to_end),
        names.join(" ")
    ));
    (!names.is_empty()).then(|| lines.join("\n") + "\nexit ${status:-0}\n")
}

fn unit_tests(built: &Built, arch: Arch) -> impl Iterator<Item = &PathBuf> {
    built.unit.iter().filter(move |_| arch == Arch::Arm64)
}

fn make_image(built: &Built, native: &Built, tests: &[String], options: &Options) -> Result<Image> {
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
        // Running the tests here compiles their workloads. What counts is how they fare in the guest.
        let workloads = workloads(arch);
        fs::create_dir_all(&workloads)?;
        let variable = match arch {
            Arch::X86_64 => "CALIPER_TEST_WORKLOADS",
            Arch::Arm64 => "CALIPER_TEST_ARM64_WORKLOADS",
        };
        check::as_root(
            &native.end_to_end,
            &[(variable, &workloads), ("CALIPER_BIN", &native.caliper)],
        )
        .arg("--exact")
        .args(tests)
        .succeeds();
        for binary in unit_tests(built, arch).chain([&built.end_to_end]) {
            image.copy_stripped(binary, "")?;
        }
        for folder in [workloads, root().join("tests/workloads")] {
            image.copy(&folder, &folder)?;
        }
    }
    Ok(image)
}
