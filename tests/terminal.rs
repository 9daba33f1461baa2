//! Caliper in a real terminal, with job control: a shell inside tmux.

use crate::support::{
    FAULTS, Guard, Scratch, args, binary, holds_in_time, is_running, run, spinner, wait_until,
};

pub struct Terminal {
    _server: Guard,
    pub scratch: Scratch,
}

impl Terminal {
    pub fn new() -> Self {
        let scratch = Scratch::new();
        std::os::unix::fs::symlink(binary(), scratch.join("caliper")).unwrap();
        std::os::unix::fs::symlink(spinner("spin"), scratch.join("spin")).unwrap();
        let server =
            Guard::spawn(
                scratch
                    .program("tmux")
                    .args(["-D", "-S", "socket", "-f", "/dev/null"]),
            );
        wait_until("tmux listens", || {
            std::os::unix::net::UnixStream::connect(scratch.join("socket")).is_ok()
        });
        let terminal = Self {
            _server: server,
            scratch,
        };
        terminal.tmux(&[
            "new-session",
            "-d",
            "-x",
            "100",
            "-y",
            "10",
            "env PS1='$ ' bash --norc",
        ]);
        terminal
    }

    pub fn tmux(&self, words: &[&str]) -> String {
        run(self
            .scratch
            .program("tmux")
            .args(["-N", "-S", "socket"])
            .args(words))
        .exits(0)
        .stdout
    }

    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    pub fn enter(&self, line: &str) {
        self.tmux(&["send-keys", "-l", line]);
        self.press("Enter");
    }

    /// The screen with its history.
    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J", "-S", "-"])
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        let shown = holds_in_time(|| self.screen().contains(text));
        assert!(
            shown,
            "the screen lacks {text:?}:
{}",
            self.screen()
        );
    }

    #[track_caller]
    fn assert_left_clean(&self) {
        assert!(!self.screen().contains("caliper: "), "{}", self.screen());
        assert_eq!(
            self.tmux(&["display-message", "-p", "#{scroll_region_lower}"]),
            "9\n"
        );
    }
}

#[test]
fn progress_stays_out_of_the_programs_output() {
    let terminal = Terminal::new();
    terminal
        .enter("./caliper -o report sh -c 'test -t 0 && read line && seq 101 130'; echo status=$?");
    terminal.wait_for(" samples, 1 process");
    terminal.press("Enter");
    terminal.wait_for("status=0");
    let numbers: String = (101..=130).map(|number| format!("{number}\n")).collect();
    let screen: String = terminal
        .screen()
        .lines()
        .map(|line| format!("{}\n", line.trim_end()))
        .collect();
    assert!(screen.contains(&numbers), "{screen}");
    terminal.assert_left_clean();
}

#[test]
fn ctrl_c_ends_an_attached_run() {
    let (terminal, target) = (Terminal::new(), Guard::start(args!["cat"]));
    terminal.enter(&format!(
        "./caliper -o report {}; echo status=$?",
        target.pid()
    ));
    terminal.wait_for("Ctrl-C ends the run");
    terminal.press("C-c");
    terminal.wait_for("status=0");
    terminal.assert_left_clean();
    assert!(target.is_running());
}

#[test]
fn ctrl_z_stops_both_and_ctrl_c_ends_both() {
    let terminal = Terminal::new();
    terminal.enter("./caliper -o report ./spin 60000");
    terminal.wait_for(" samples, 1 process");
    terminal.press("C-z");
    terminal.wait_for("Stopped");
    terminal.assert_left_clean();
    terminal.enter("fg; echo status=$?");
    terminal.wait_for(" samples, 1 process");
    terminal.press("C-c");
    terminal.wait_for("status=130");
    assert!(terminal.scratch.read("report").contains("spin"));
}

#[test]
fn a_program_that_handles_ctrl_c_gets_it_once_and_is_measured_on() {
    let terminal = Terminal::new();
    let script = "#!/bin/sh\ntrap 'echo caught' INT\necho listening\nuntil read line; do :; done\n./spin 100\nexit 4\n";
    terminal.scratch.script("prompt", script);
    terminal.enter(&format!(
        "./caliper -s {FAULTS} -o report ./prompt; echo status=$?"
    ));
    terminal.wait_for("listening");
    terminal.press("C-c");
    terminal.wait_for("caught");
    terminal.enter("go on");
    terminal.wait_for("status=4");
    assert_eq!(terminal.screen().matches("caught").count(), 1);
    terminal.scratch.table("samples").assert_faults("spin", 100);
}

#[test]
fn closing_the_terminal_saves_the_run() {
    let terminal = Terminal::new();
    let script = "./spin 100; echo $PPID > pid; echo burned$?; read line";
    terminal.enter(&format!("./caliper -s {FAULTS} sh -c '{script}'"));
    terminal.wait_for("burned0");
    let pid = terminal.scratch.read("pid").trim().parse().unwrap();
    terminal.tmux(&["kill-session"]);
    wait_until("Caliper has ended", || !is_running(pid));
    terminal.scratch.table("samples").assert_faults("spin", 100);
}
