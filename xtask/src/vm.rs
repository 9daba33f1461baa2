//! `vm`: tests in QEMU guests, for other kernels and for what must not be done to a real machine.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::check::{self, Built};
use crate::guest::{Image, KERNELS, Kernel};
use crate::shell::{Result, Run, command, program, root, target};

struct Guest {
    name: &'static str,
    kernel: &'static Kernel,
    /// It runs only the tests with this in their names.
    subject: &'static str,
}

const GUESTS: [Guest; 3] = [
    Guest {
        name: "6.1",
        kernel: &KERNELS[0],
        subject: "",
    },
    Guest {
        name: "6.12",
        kernel: &KERNELS[1],
        subject: "",
    },
    Guest {
        name: "cgroup-v1",
        kernel: &KERNELS[0],
        subject: "cgroup",
    },
];

/// The guest has no network and no disk. The time limit only ends one that hangs.
const QEMU: &str = "timeout --foreground 1800 qemu-system-x86_64 -accel tcg,thread=multi -smp 2 -m 3G \
    -nodefaults -nic none -display none -serial stdio -no-reboot";
/// Emulation is too slow for the kernel's watchdogs and its checks of the clock.
const KERNEL_OPTIONS: &str = "console=ttyS0 quiet loglevel=3 panic=-1 mitigations=off nowatchdog no_timer_check tsc=reliable cryptomgr.notests";

#[derive(Default)]
struct Options<'a> {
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
            ("--run", Some(command)) => options.command = Some(command),
            ("--add", Some(file)) => options.files.push(file),
            (filter, _) if !filter.starts_with('-') => {
                (options.filter, args) = (Some(filter), rest)
            }
            _ => return Err(format!("wrong use of `{first}`; see `cargo xtask help`").into()),
        }
    }
    options.marked_only = options.filter.is_none();
    boot_all(&check::build("--test e2e")?, &options)
}

pub fn run_marked(built: &Built, filter: Option<&str>) -> Result {
    boot_all(
        built,
        &Options {
            filter,
            marked_only: true,
            ..Options::default()
        },
    )
}

fn boot_all(built: &Built, options: &Options) -> Result {
    let tests = if options.command.is_some() {
        Vec::new()
    } else {
        choose_tests(built, options)?
    };
    let job = |guest: &Guest| match options.command {
        Some(command) => {
            (guest.subject.is_empty() || options.guest.is_some()).then(|| command.to_owned())
        }
        None => test_job(built, &tests, guest),
    };
    let chosen = GUESTS
        .iter()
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

    let image = make_image(built, &tests, &options.files)?;
    for (guest, job) in &jobs {
        let modules = format!("/modules-{}", guest.kernel.series);
        image.copy(&guest.kernel.fetch()?.join("modules"), Path::new(&modules))?;
        image.write(&format!("/jobs/{}", guest.name), job)?;
    }
    let archive = image.pack()?;
    let results: Vec<Result> = jobs
        .iter()
        .map(|(guest, _)| boot(guest, &archive))
        .collect();
    fs::remove_file(archive)?;
    results.into_iter().collect()
}

fn choose_tests(built: &Built, options: &Options) -> Result<Vec<String>> {
    let listing = program(&built.end_to_end)
        .args(["--list", "--format=terse"])
        .args(options.filter)
        .read()?;
    let is_marked = |name: &str| {
        name.split("::")
            .any(|module| module == "smoke" || module == "guest")
    };
    let names = listing
        .lines()
        .filter_map(|line| line.strip_suffix(": test"));
    Ok(names
        .filter(|name| !options.marked_only || is_marked(name))
        .map(str::to_owned)
        .collect())
}

fn workloads() -> PathBuf {
    target().join("guest/workloads")
}

/// One test at a time, since a test may change the machine.
fn test_job(built: &Built, tests: &[String], guest: &Guest) -> Option<String> {
    let names: Vec<&str> = tests
        .iter()
        .map(String::as_str)
        .filter(|name| name.contains(guest.subject))
        .collect();
    let (workloads, binary) = (workloads(), built.end_to_end.display());
    let line = format!(
        "CALIPER_TEST_WORKLOADS='{}' '{binary}' --test-threads=1 --color=never --exact",
        workloads.display()
    );
    (!names.is_empty()).then(|| format!("{line} {}", names.join(" ")))
}

fn make_image(built: &Built, tests: &[String], files: &[&str]) -> Result<Image> {
    let image = Image::new(target().join("guest/root"))?;
    image.copy_stripped(&built.caliper)?;
    image.write(
        "/bin/caliper",
        &format!("#!/bin/sh\nexec '{}' \"$@\"\n", built.caliper.display()),
    )?;
    for file in files.iter().map(Path::new) {
        image.copy(
            file,
            &Path::new("/bin").join(file.file_name().ok_or("--add needs a file")?),
        )?;
    }
    if !tests.is_empty() {
        // Running the tests here compiles their workloads. What counts is how they fare in the guest.
        let workloads = workloads();
        fs::create_dir_all(&workloads)?;
        check::as_root(&built.end_to_end, &[("CALIPER_TEST_WORKLOADS", &workloads)])
            .arg("--exact")
            .args(tests)
            .succeeds();
        image.copy_stripped(&built.end_to_end)?;
        for folder in [workloads, root().join("tests/workloads")] {
            image.copy(&folder, &folder)?;
        }
    }
    Ok(image)
}

fn boot(guest: &Guest, archive: &Path) -> Result {
    let mut qemu = command(QEMU);
    qemu.arg("-kernel")
        .arg(guest.kernel.fetch()?.join("vmlinuz"))
        .arg("-initrd")
        .arg(archive);
    qemu.arg("-append").arg(format!(
        "{KERNEL_OPTIONS} guest={} series={}",
        guest.name, guest.kernel.series
    ));
    let mut qemu = qemu.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut outcome = None;
    for line in BufReader::new(qemu.stdout.take().ok_or("QEMU has no output")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        match line.rsplit_once("guest finished: ") {
            Some((_, status)) => outcome = Some(status.to_owned()),
            None => println!("{line}"),
        }
    }
    qemu.wait()?;
    match outcome.as_deref() {
        Some("0") => Ok(()),
        Some(status) => Err(format!("the job in guest {} failed ({status})", guest.name).into()),
        None => Err(format!("guest {} crashed or hung", guest.name).into()),
    }
}
