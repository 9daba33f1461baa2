//! `--live` in a real terminal: tmux.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{
    Build, Cgroup, FAULTS, Guard, Scratch, args, holds_in_time, is_running, spinner, tool,
    wait_until,
};
use crate::terminal::Terminal;

/// An interactive shell would mend the terminal's modes itself, so one that is not stands between.
const SESSION: &str = r#"#!/bin/sh
trap : INT
stty -g > modes
sh -c 'echo $$ > pid; exec ./caliper --live "$@"' - "$@"
echo status=$? | tee status
exec cat
"#;

struct Live(Terminal);

impl Live {
    fn new() -> Self {
        let live = Self(Terminal::new());
        live.0.scratch.script("live", SESSION);
        live.resize(120, 40);
        live
    }

    /// `words` follow `caliper --live`.
    fn start(words: &str) -> Self {
        let live = Self::new();
        live.0.enter(&format!("./live {words}"));
        live
    }

    fn resize(&self, columns: u32, rows: u32) {
        (self.0).tmux(&[
            "resize-window",
            "-x",
            &columns.to_string(),
            "-y",
            &rows.to_string(),
        ]);
    }

    /// Types each of the keys, which are between spaces.
    fn press(&self, keys: &str) {
        keys.split(' ').for_each(|key| self.0.press(key));
    }

    /// Waits for a screen that passes. It has one space between words.
    #[track_caller]
    fn wait_until(&self, what: &str, passes: impl Fn(&str) -> bool) -> String {
        let screen = || {
            let screen = self.0.tmux(&["capture-pane", "-p"]);
            let line = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ") + "\n";
            String::from_iter(screen.lines().map(line))
        };
        // Another capture could fall into the middle of the next drawing.
        let mut last = String::new();
        let passed = holds_in_time(|| {
            last = screen();
            passes(&last)
        });
        assert!(passed, "no {what:?} in:\n{last}");
        last
    }

    /// Waits for a line that has all of these parts.
    #[track_caller]
    fn shows(&self, parts: &[&str]) -> String {
        let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
        self.wait_until(&parts.join("..."), |screen| screen.lines().any(has_all))
    }

    fn number(&self, file: &str) -> u32 {
        self.0.scratch.read(file).trim().parse().unwrap()
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.number("pid") as i32), signal).unwrap();
    }

    fn has_the_usual_screen(&self) -> bool {
        let flags = "#{alternate_on} #{cursor_flag} #{wrap_flag}";
        self.0.tmux(&["display-message", "-p", flags]) == "0 1 1\n"
    }

    #[track_caller]
    fn assert_restored(&self) {
        let device = self.0.tmux(&["display-message", "-p", "#{pane_tty}"]);
        let modes = || tool("stty", args!["-g", "-F", device.trim()]);
        wait_until("the usual screen is back", || self.has_the_usual_screen());
        wait_until("the modes are back", || {
            modes() == self.0.scratch.read("modes")
        });
    }

    #[track_caller]
    fn ends_with(&self, status: i32) {
        self.0.wait_for(&format!("status={status}\n"));
        self.assert_restored();
    }
}

/// A launched program that has taken its 100 faults in `spin`, and then waits.
fn launched(before: &str) -> Live {
    let live = Live::new();
    let script = "#!/bin/sh\necho $$ > program\necho early words\n./spin 100\nexec sleep 600\n";
    live.0.scratch.script("job", script);
    live.0
        .enter(&format!("{before} ./live -s {FAULTS} -o report ./job"));
    live.shows(&["Caliper scgprof · ./job"]);
    live.press("w");
    live.shows(&[" 100 100 ", " spin "]);
    assert!(!live.has_the_usual_screen());
    live
}

#[test]
fn keys_lead_from_a_cgroup_to_the_callers_and_source_of_its_function() {
    let (all, split) = (Cgroup::new(), Build::c("split.c").path());
    let (web, other) = (all.child("web"), all.child("other"));
    let live = Live::start(&format!("-s {FAULTS} -o report --cgroup {}", all.path()));
    live.shows(&["Caliper scgprof · --cgroup"]);
    live.press("w");
    web.start(args![split, 500]).wait().exits(0);
    other.start(args![spinner("elsewhere"), 50]).wait().exits(0);
    live.shows(&[" 500 500 ", " work "]);
    live.shows(&[" 50 50 ", " elsewhere "]);

    live.press("Enter");
    let screen = live.shows(&["All › ", "/web"]);
    assert!(!screen.contains("elsewhere"), "{screen}");
    live.press("Enter / w o r k Enter Enter");
    live.shows(&["› split ", "› work"]);
    // `work` and what it calls take a few faults of their own as they first run.
    let faults = |name: &str| -> u32 {
        let screen = live.shows(&["% ", name]);
        let line = screen.lines().find(|line| line.contains(name)).unwrap();
        line.split(' ').nth(2).unwrap().parse::<u32>().unwrap() / 10 * 10
    };
    assert_eq!(
        [" sixty split", " thirty split", " ten split"].map(faults),
        [300, 150, 50]
    );
    assert_eq!(
        faults(" 7 NAMED void work(double ms) { BURN_MS(ms); }"),
        500
    );
    live.press("Down Enter");
    live.shows(&["› work › thirty"]);
    live.press("Escape Escape Escape Escape Escape ?");
    live.shows(&["Sort by Self, by Total or by name"]);
    live.press("?");
    live.shows(&["Cgroups (2)"]);

    live.press("q");
    live.ends_with(0);
    live.0.scratch.table("samples").assert_faults("work", 500);
    assert!(live.0.scratch.read("report").contains("sixty"));
}

#[test]
fn the_screen_of_an_attached_process_follows_the_size_and_q_leaves_the_process_alone() {
    let script = "import time\ndef busy():\n    for _ in range(9999): pass\nwhile True: busy(); time.sleep(0.002)";
    let target = Guard::start(args!["/usr/bin/python3", "-c", script]);
    let live = Live::start(&format!("{} > report", target.pid()));
    // The shell's own words go to the file too.
    let screen = live.shows(&["% ", " busy [python] python3"]);
    assert!(
        screen.contains("Trend") && screen.contains(" busy"),
        "{screen}"
    );

    live.resize(40, 6);
    let is_small = |screen: &str| {
        screen.contains("Total Functions")
            && screen
                .lines()
                .nth(5)
                .is_some_and(|line| line.starts_with("q quit"))
    };
    live.wait_until("small screen", is_small);
    live.resize(2, 2);
    live.resize(150, 50);
    live.wait_until("large screen", |screen| {
        screen
            .lines()
            .nth(49)
            .is_some_and(|line| line.ends_with("z zoom"))
    });
    live.press("q");
    wait_until("Caliper has ended", || {
        live.0.scratch.read("report").contains("status=0")
    });
    live.assert_restored();
    assert!(live.0.scratch.read("report").contains("busy") && target.is_running());
}

#[test]
fn a_program_gets_no_keys_and_its_output_comes_whole_after_the_screen() {
    let live = Live::new();
    let script = "#!/bin/sh\ntest -t 1 && seq 101 200\nread line || echo no input > /dev/stderr\n\
                  (: < /dev/tty) 2> /dev/null || echo no terminal\nread line < go\nexit 7\n";
    live.0.scratch.script("job", script);
    tool("mkfifo", args![live.0.scratch.join("go")]);
    live.0.enter("./live --no-pager ./job");
    let screen = live.shows(&["o output"]);
    assert!(!screen.contains("no input"), "{screen}");
    live.press("o");
    live.wait_until("output", |screen| {
        screen.contains("\n200\nno input\nno terminal\n")
    });

    std::fs::write(live.0.scratch.join("go"), "\n").unwrap();
    live.ends_with(7);
    let numbers = String::from_iter((101..=200).map(|number| format!("{number}\n")));
    let screen = live.0.screen();
    let (_, after) = screen
        .split_once(&format!("{numbers}no input\nno terminal\n"))
        .expect(&screen);
    assert!(after.contains("scgprof"), "{screen}");
}

#[test]
fn a_program_that_outlives_the_run_can_still_write_to_the_terminal() {
    let live = Live::new();
    tool("mkfifo", args![live.0.scratch.join("go")]);
    live.0
        .enter("./live -e 300ms -o report sh -c 'read word < go; echo later $word'");
    live.ends_with(0);
    live.0.wait_for("the program is still running");
    std::fs::write(live.0.scratch.join("go"), "words\n").unwrap();
    live.0.wait_for("later words");
}

#[test]
fn q_ctrl_c_and_signals_end_the_program_restore_the_terminal_and_save_the_run() {
    for (ending, status) in [
        (Ok("q"), 0),
        (Ok("C-c"), 130),
        (Err(Signal::SIGTERM), 143),
        (Err(Signal::SIGHUP), 129),
    ] {
        let live = launched("");
        ending.map_or_else(|signal| live.signal(signal), |key| live.press(key));
        live.ends_with(status);
        live.0.wait_for("early words");
        assert!(!is_running(live.number("program")));
        live.0.scratch.table("samples").assert_faults("spin", 100);
    }
}

#[test]
fn kill_9_leaves_the_terminal_restored_with_the_output_and_the_program_running() {
    let live = launched("NO_COLOR=1");
    let styled = live.0.tmux(&["capture-pane", "-p", "-e"]);
    assert!(
        styled.contains("7m") && !styled.contains("\x1b[38;"),
        "{styled}"
    );
    live.signal(Signal::SIGKILL);
    // The shell does not wait for the keeper, so its words may go with the alternate screen.
    let status = || std::fs::read_to_string(live.0.scratch.join("status")).unwrap_or_default();
    wait_until("the status is 137", || status() == "status=137\n");
    live.assert_restored();
    live.0.wait_for("early words");
    assert!(is_running(live.number("program")));
}

#[test]
fn closing_the_terminal_saves_the_run() {
    let live = launched("");
    live.0.tmux(&["kill-session"]);
    wait_until("Caliper has ended", || !is_running(live.number("pid")));
    live.0.scratch.table("samples").assert_faults("spin", 100);
}

#[test]
fn ctrl_z_gives_the_terminal_back_and_only_fg_takes_it_again() {
    let live = Live::new();
    live.0.enter("./caliper --live -o report sleep 600");
    live.shows(&["Caliper scgprof · sleep 600"]);
    live.press("C-z");
    live.shows(&["Stopped"]);
    live.0.enter("bg; sleep 0.5; jobs");
    live.shows(&["Running"]);
    assert!(live.has_the_usual_screen());
    live.0.enter("fg; echo status=$?");
    live.shows(&["Caliper scgprof · sleep 600"]);
    live.press("q");
    live.0.wait_for("status=0");
    assert!(live.has_the_usual_screen());
}

#[test]
fn a_warning_is_on_the_screen_and_an_error_restores_the_terminal() {
    let live = Live::new();
    // The first commit fails.
    live.0
        .enter("ulimit -f 1; ./live -p 424242 --kill sleep 600");
    live.shows(&["1 warning (m): "]);
    live.ends_with(125);
    let screen = live.0.screen();
    assert!(
        screen.contains("warning: ") && screen.contains("error: "),
        "{screen}"
    );
}

#[test]
fn what_cannot_be_shown_live_is_refused_with_a_remedy() {
    let scratch = Scratch::new();
    for (words, reason) in [
        (args!["--live", "true"], "--live needs a terminal"),
        (args!["ecount", "--live", "true"], "ecount takes none"),
        (
            args!["--live", "--repeat", 2, "true"],
            "cannot be combined with --repeat",
        ),
    ] {
        scratch.caliper(words).exits(2).says(reason).says("hint: ");
    }
    assert!(!scratch.join(".caliper_databases").exists());
    // The GUI's runs and scripts have no terminal, and inherit the variable.
    let mut command = scratch.command(args!["true"]);
    let output = Guard::spawn(command.env("CALIPER_OPTS", "--live")).wait();
    output
        .exits(0)
        .says("--live counts only on the command line");
}
