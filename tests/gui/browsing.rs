//! The application in Chromium. Each test sets the scene, and a Playwright script in `browser`
//! plays the user.

use super::{Gui, record_split};
use crate::support::{
    Build, Guard, Scratch, args, binary, repository, run, spinner, workload_source,
};

#[track_caller]
fn play(scratch: &Scratch, script: &str, url: &str, facts: &[(&str, String)]) {
    let folder = repository("tests/gui/browser");
    let mut node = scratch.program("node");
    node.arg(folder.join(script)).env("TMPDIR", scratch.path());
    node.env("CALIPER", binary());
    run(node.env("URL", url).envs(facts.iter().cloned())).exits(0);
}

#[test]
fn from_an_empty_form_to_the_hot_line_and_from_attach_to_stop() {
    let scratch = Scratch::new();
    let target = Guard::start(args!["sh", "-c", "echo ready; read line"]);
    target.wait_for("ready");
    let source = std::fs::read_to_string(workload_source("split.c")).unwrap();
    let line = 1 + source
        .lines()
        .position(|line| line.contains("void work("))
        .unwrap();
    let facts = [
        ("PROGRAM", Build::c("split.c").path().display().to_string()),
        ("LINE", line.to_string()),
        ("PID", target.pid().to_string()),
    ];
    let gui = Gui::start(&scratch, args![]);
    play(&scratch, "collecting.mjs", &gui.url, &facts);
    assert!(target.is_running());
}

#[test]
fn the_views_drill_filter_compare_and_move() {
    let scratch = Scratch::new();
    let steps = Build::c("two_steps.c").path();
    for (name, second) in [("before", 100), ("after", 400)] {
        scratch.ok(args![
            "-s",
            "1ms",
            "-d",
            format!(".caliper_databases/{name}"),
            steps,
            300,
            second
        ]);
    }

    record_split(&scratch, "split", 1000);

    let folder = |name| format!(".caliper_databases/{name}");
    let diff = args![
        "diff",
        folder("before"),
        folder("after"),
        "--format",
        "json"
    ];
    let facts = [("DIFF", scratch.ok(diff).stdout)];
    let gui = Gui::start(&scratch, args![]);
    play(&scratch, "exploring.mjs", &gui.url, &facts);
    play(&scratch, "arranging.mjs", &gui.url, &[]);
    assert_eq!(
        scratch.read("split.functions.csv"),
        scratch
            .ok(args!["export", "--table", "functions", "-o", "-"])
            .stdout
    );
}

#[test]
fn names_that_are_html_stay_text_in_the_gui_and_in_the_exported_page() {
    // A thread's name is its program's, cut to 15 bytes.
    const THREAD: &str = "<img src=x id=t";
    const FUNCTION: &str = "</script><img src=x onerror=alert(1)>";
    let scratch = Scratch::new();
    let program = scratch.join(format!("{THREAD}>"));
    let rename = format!("plain={FUNCTION}");
    let objcopy = args![
        "--strip-debug",
        "--redefine-sym",
        rename,
        spinner("plain"),
        program
    ];
    run(scratch.program("objcopy").args(objcopy)).exits(0);
    scratch.ok(args![
        "-s",
        "1ms",
        "-d",
        ".caliper_databases/<img src=x>",
        "--label",
        "<img src=x>=<b>",
        program,
        300
    ]);
    scratch.ok(args!["export", "-o", "run.html"]);
    let facts = [
        ("THREAD", THREAD.to_owned()),
        ("FUNCTION", FUNCTION.to_owned()),
        (
            "PAGE",
            format!("file://{}", scratch.join("run.html").display()),
        ),
    ];
    let gui = Gui::start(&scratch, args![]);
    play(&scratch, "names.mjs", &gui.url, &facts);
}

#[test]
fn a_drilled_process_is_the_scope_of_every_view_and_a_database_is_renamed_and_deleted() {
    let scratch = Scratch::new();
    let script = format!("{0} 900; {0} 300", Build::c("split.c").path().display());
    scratch.ok(args![
        "-s",
        "1ms",
        "-d",
        ".caliper_databases/pair",
        "sh",
        "-c",
        script
    ]);
    let gui = Gui::start(&scratch, args![]);
    play(&scratch, "keeping.mjs", &gui.url, &[]);
}

#[test]
fn a_runtimes_frames_are_folded_until_all_are_chosen() {
    let scratch = Scratch::new();
    crate::synthetic::python("/srv").save(&scratch.join("db"));
    let gui = Gui::start(&scratch, args!["db"]);
    play(&scratch, "runtimes.mjs", &gui.url, &[]);
    let source = gui.get("source?db=db&function=Work.six").json();
    assert_eq!(source["files"][0]["lines"][0]["self"]["samples"], 60);
    assert_eq!(source["listings"]["total"], 0);
}
