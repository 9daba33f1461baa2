//! Measurement files, `.caliperinit` and `CALIPER_OPTS`.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use crate::support::{FAULTS, Scratch, args, run, spinner, tool};

/// The period in milliseconds of a run with these options.
#[track_caller]
fn period(scratch: &Scratch, variable: &str, words: Vec<OsString>) -> i64 {
    run(scratch
        .command(words)
        .arg("true")
        .env("CALIPER_OPTS", variable))
    .exits(0);
    scratch.table("runs").only().int("period") / 1_000_000
}

#[test]
fn each_place_overrides_the_weaker_ones() {
    let scratch = Scratch::new();
    scratch.write("mine.toml", "sampling-spec = \"2ms\"\n");
    assert_eq!(period(&scratch, "", args!["mine.toml"]), 2);
    scratch.write(".caliperinit", "sampling-spec = \"3ms\"\n");
    assert_eq!(period(&scratch, "", args!["mine.toml"]), 3);
    assert_eq!(period(&scratch, "-s '4 ms'", args!["mine.toml"]), 4);
    assert_eq!(
        period(&scratch, "-s 4ms", args!["mine.toml", "-s", "200Hz"]),
        5
    );
    assert_eq!(
        period(&scratch, "-s 4ms", args!["mine.toml", "-s", ",10%"]),
        4
    );
}

#[test]
fn labels_add_up_and_filters_are_replaced() {
    let scratch = Scratch::new();
    let words = args![
        "-s",
        FAULTS,
        "--label",
        "b=typed",
        "-p",
        "(track)other",
        spinner("spin"),
        100
    ];
    run(scratch.command(words).env(
        "CALIPER_OPTS",
        "--label a=kept --label b=lost -p (ignore)spin",
    ))
    .exits(0);
    let labels = scratch.table("runs").only().get("labels").to_string();
    assert!(
        labels.contains("kept") && labels.contains("typed") && !labels.contains("lost"),
        "{labels}"
    );
    scratch.table("samples").assert_faults("spin", 100);
}

#[test]
fn the_home_folder_stands_in_for_the_current_one() {
    let (scratch, home) = (Scratch::new(), Scratch::new());
    home.write(".caliperinit", "sampling-spec = \"3ms\"\n");
    let period = || {
        run(scratch.command(args!["true"]).env("HOME", home.path())).exits(0);
        scratch.table("runs").only().int("period")
    };
    assert_eq!(period(), 3_000_000);
    scratch.write(".caliperinit", "sampling-spec = \"2ms\"\n");
    assert_eq!(period(), 2_000_000);
}

#[test]
fn a_users_own_measurement_is_found_by_name() {
    let scratch = Scratch::new();
    let text =
        "description = \"mine\"\nextends = \"fprof\"\nsampling-spec = \"1,,page-faults:u\"\n";
    scratch.write(".config/caliper/measurements/touches.toml", text);
    scratch
        .ok(args!["info", "touches"])
        .prints("mine")
        .prints("page-faults:u every 1 ");
    scratch.ok(args!["touches", "true"]);
    let samples = scratch.table_of("samples", args!["touches"]);
    assert_eq!(samples.distinct("event"), ["page-faults:u"]);
    assert_eq!(samples.distinct("stack_status"), ["not_walked"]);
}

#[test]
fn a_file_from_windows_works() {
    let scratch = Scratch::new();
    scratch.write(
        ".caliperinit",
        "\u{feff}# comment\r\nsampling_spec = \"7ms\"\r\nsort-by = \"name\"\r\n",
    );
    assert_eq!(period(&scratch, "", args![]), 7);
}

#[test]
fn report_style_holds_for_later_reports_too() {
    let scratch = Scratch::new();
    scratch.write(
        ".caliperinit",
        "report-details = \"none\"\nsort-by = \"name\"\n",
    );
    let first = scratch.ok(args![spinner("spin"), 100]).stdout;
    let body = |report: String| {
        report
            .split_once("Function")
            .map(|(_, body)| body.to_owned())
            .unwrap()
    };
    let styled = body(first);
    assert_eq!(body(scratch.ok(args!["report"]).stdout), styled);
    assert_ne!(
        body(scratch.ok(args!["report", "-r", "all"]).stdout),
        styled
    );
    fs::remove_file(scratch.join(".caliperinit")).unwrap();
    assert_ne!(body(scratch.ok(args!["report"]).stdout), styled);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let scratch = Scratch::new();
    for (line, text) in [
        ("samplng-spec = \"1ms\"", "did you mean `sampling-spec`"),
        ("sampling-spec = 1ms", "the file is TOML"),
        ("sampling-spec = \"fast\"", "`fast` is not a period"),
        ("sort-by = \"size\"", "self, total"),
        ("sort-by = [\"self\", \"name\"]", "takes one value"),
        ("user = \"root\"", "cannot be set in a file"),
        ("output_file = \"out\"", "cannot be set in a file"),
        ("record-args = true", "cannot be set in a file"),
    ] {
        for (file, first) in [("mine.toml", "mine.toml"), (".caliperinit", "fprof")] {
            let path = scratch.write(file, format!("# settings\r\n\r\n{line}\r\n"));
            scratch
                .caliper(args![first, "true"])
                .exits(2)
                .says(&format!("{file}, line 3"))
                .says(text);
            fs::remove_file(path).unwrap();
        }
    }
    for (value, text) in [
        ("--sort-bye name", "--sort-by"),
        ("ls", "not an option"),
        ("-s '1ms", "open quote"),
        ("-s 0", "cannot be 0"),
    ] {
        run(scratch.command(args!["true"]).env("CALIPER_OPTS", value))
            .exits(2)
            .says("CALIPER_OPTS")
            .says(text);
    }
}

#[test]
fn a_caliperinit_that_others_could_have_written_is_ignored() {
    let scratch = Scratch::new();
    let assert_ignored = |reason| {
        scratch
            .ok(args!["true"])
            .says("ignoring .caliperinit")
            .says(reason);
        assert_ne!(scratch.table("runs").only().int("period"), 7_000_000);
    };
    let path = scratch.write(".caliperinit", "sampling-spec = \"7ms\"\n");
    fs::set_permissions(&path, Permissions::from_mode(0o664)).unwrap();
    assert_ignored("others can write it");
    fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
    chown(&path, Some(4242), None).unwrap();
    assert_ignored("another user");
    fs::remove_file(&path).unwrap();
    tool("mkfifo", args![path]);
    assert_ignored("not a regular file");
}

#[test]
fn a_file_turns_runtime_frames_off_and_a_stronger_one_turns_them_on_again() {
    let scratch = Scratch::new();
    let is_off = || {
        scratch.ok(args!["mine.toml", "true"]);
        scratch
            .table("runs")
            .only()
            .text("notes")
            .contains("no_runtimes")
    };
    scratch.write("mine.toml", "no-runtimes = true");
    assert!(is_off());
    scratch.write(".caliperinit", "no-runtimes = false");
    assert!(!is_off());
    scratch.write(".caliperinit", "no-runtimes = 1");
    scratch.caliper(args!["true"]).says("either true or false");
}
