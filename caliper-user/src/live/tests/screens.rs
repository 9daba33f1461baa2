//! The keys, and the layout.

use caliper_model::{CpuTimes, HostReading, StackStatus, Throttling};
use log::Level;
use ratatui::style::{Color, Modifier};

use super::stage::Stage;

const DOWN: &str = "\x1b[B";
const ESC: &str = "\x1b";

fn services() -> Stage {
    let mut stage = Stage::new();
    stage.sample(50, "/web 11 nginx", "main serve deflate");
    stage.sample(10, "/web 12 nginx", "main serve");
    stage.sample(20, "/web 12 nginx", "main log libc.so.6!memcpy");
    stage.sample(20, "/db 21 redis", "redis!loop libc.so.6!memcpy");
    stage.pass(1);
    stage
}

#[test]
fn the_first_screen_has_the_host_and_its_cgroups_processes_and_functions() {
    let mut stage = services();
    let times = CpuTimes {
        cpus: 4,
        ..CpuTimes::default()
    };
    stage.load.add(times);
    stage.load.add(CpuTimes {
        user_ns: 40,
        system_ns: 10,
        idle_ns: 40,
        steal_ns: 10,
        ..times
    });
    assert_eq!(
        stage.lines(120, 20),
        [
            "Caliper scgprof · the whole host 0:01",
            "Host 2.0 of 4 CPUs busy, 0.4 steal ▄ 100 samples, 0 lost, period 10ms",
            "All cpu-clock, last 1 s",
            "▾Share CPUs Samples Trend Cgroups (2)",
            "80.0% 0.80 80 ▇ /web",
            "20.0% 0.20 20 ▂ /db",
            "▾Share CPUs Samples Trend Processes (3) PID Cgroup",
            "50.0% 0.50 50 ▇ nginx 11 /web",
            "30.0% 0.30 30 ▄ nginx 12 /web",
            "20.0% 0.20 20 ▃ redis 21 /db",
            "▾Self Total CPUs Samples Trend Functions (6) Module Program",
            "50.0% 50.0% 0.50 50 ▇ deflate app nginx",
            "40.0% 40.0% 0.40 40 ▆ memcpy libc.so.6 nginx +1",
            "10.0% 60.0% 0.10 10 ▁ serve app nginx",
            "80.0% main app nginx",
            "20.0% log app nginx",
            "20.0% loop redis redis",
            "q quit ? help Enter open Tab pane / filter s t n sort w window p pause g group z zoom",
        ]
    );
}

#[test]
fn a_limit_that_throttles_is_on_the_screen_until_it_is_ten_seconds_old() {
    let mut stage = services();
    stage.rows.host.push(HostReading {
        throttling: vec![Throttling {
            cgroup: "/web".into(),
            quota_ns: 50_000_000,
            period_ns: 100_000_000,
            periods: 10,
            throttled_periods: 8,
            ..Throttling::default()
        }],
        ..HostReading::default()
    });
    stage.rows.host.resize(10, HostReading::default());
    stage.pass(1);
    stage.shows("Throttled /web hit its limit of 0.5 CPUs in 8 of 10 periods");
    stage.rows.host.push(HostReading::default());
    stage.pass(1);
    assert!(!stage.lines(140, 40).concat().contains("Throttled"));
}

#[test]
fn enter_narrows_step_by_step_and_esc_goes_back() {
    let mut stage = services();
    stage.press("\r").shows("All › /web");
    assert_eq!(
        stage.panes()[..3],
        ["▾Share Processes (2)", "62.5% nginx", "37.5% nginx"]
    );
    stage.press(DOWN).press("\r").shows("All › /web › nginx 12");
    assert_eq!(
        stage.panes()[1..3],
        ["66.7% 66.7% memcpy", "33.3% 33.3% serve"]
    );
    // Only this process's callers.
    assert_eq!(
        stage.press("\r").panes()[1..3],
        ["Self ▾Total Callers (1)", "66.7% 66.7% log"]
    );
    stage.press("\r").shows("nginx 12 › memcpy › log");
    assert_eq!(
        stage.panes()[2..5],
        [
            "66.7% main",
            "Self ▾Total Callees (1)",
            "66.7% 66.7% memcpy"
        ]
    );
    stage.press(&ESC.repeat(9));
    assert_eq!(stage.panes(), services().panes());
}

#[test]
fn source_lines_have_their_text_their_self_and_the_total_of_their_calls() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.c").display().to_string();
    let lines = (1..=20).map(|number| format!("text{number}\n"));
    std::fs::write(&file, String::from_iter(lines)).unwrap();
    let mut stage = Stage::new();
    stage.sample(3, "/a 7 app", &format!("work@{file}:2"));
    stage.sample(1, "/a 7 app", &format!("work@{file}:3+helper@{file}:15"));
    stage.pass(1);
    let panes = stage.press("\r\r\r").panes();
    assert_eq!(
        panes[panes.len() - 6..],
        [
            "1 text1",
            "75.0% 75.0% 2 text2",
            "25.0% 3 text3",
            "4 text4",
            "5 text5",
            "6 text6"
        ]
    );
}

#[test]
fn rows_sort_group_and_filter() {
    let mut stage = services();
    assert_eq!(
        stage.press("\t\tzt").panes()[..3],
        [
            "Self ▾Total Functions (6)",
            "80.0% main",
            "10.0% 60.0% serve"
        ]
    );
    assert_eq!(
        stage.press("n").panes()[1..3],
        ["50.0% 50.0% deflate", "20.0% log"]
    );
    stage
        .press("szg")
        .shows("80.0% 0.80 80 ▇ nginx 2 processes /web");

    // While a filter is typed, q is a letter. Enter then goes to a pane that has a match.
    stage.press("\t/MEMq\x7f\r").shows("Filter: MEM");
    assert!(!stage.viewer.state.has_quit);
    assert_eq!(
        stage.panes()[2..],
        ["▾Self Total Functions (1)", "40.0% 40.0% memcpy"]
    );
    stage.press("\r").shows("All › memcpy");
    stage.press(ESC).press(ESC).shows("Functions (6)");
    assert!(stage.press("q").viewer.state.has_quit);
}

#[test]
fn the_cursor_follows_its_row_and_scrolls_the_pane() {
    let mut stage = services();
    stage.press("\t\t").press(DOWN);
    stage.sample(100, "/db 21 redis", "libc.so.6!memcpy");
    stage.pass(1);
    stage.press("\r").shows("All › memcpy");
    let lines = stage.press(ESC).press("\x1b[F").lines(50, 7);
    assert_eq!(lines[4..6], ["10.0% log", "10.0% loop"]);
}

#[test]
fn losses_cut_stacks_and_warnings_are_shown() {
    let mut stage = Stage::new();
    stage.sample(3, "/a 7 app", "whole");
    stage.sample(1, "/a 7 app", "cut");
    stage.rows.stacks[1].status = StackStatus::TooDeep;
    (
        stage.run.events[0].lost.samples,
        stage.run.events[0].missed.samples,
    ) = (1234, 5);
    for (level, text) in [
        (Level::Warn, "first"),
        (Level::Warn, "second"),
        (Level::Info, "third"),
    ] {
        stage.messages.add(level, text);
    }
    stage.pass(1);
    stage.shows("4 samples, 1,234 lost, 5 missed");
    stage.shows("25.0% cut short");
    stage.shows("2 warnings (m): second");
    stage
        .press("m")
        .shows("warning: first\nwarning: second\nnote: third");
}

#[test]
fn names_and_output_stay_inert() {
    let mut stage = Stage::new();
    stage.sample(1, "/\x1b[2J 7 a\nb\u{202e}", "m\x07!f\x1b]0;x@/no\x1b:1");
    stage.output = b"\x1b[31mred\x1b[0m\n1%\r2%\r\n\x1b]0;t\x07\xff".to_vec();
    stage.messages.add(Level::Warn, "w\x1b");
    stage.pass(1);
    stage.shows(r"a\nb\u{202e} 7 /\u{1b}[2J");
    stage.shows(r"f\u{1b}]0;x m\u{7} a\nb\u{202e}");
    stage.shows(r"(m): w\u{1b}");
    stage.press("\r\r\r").shows(r"/no\u{1b} (source not found");
    stage.press("o").shows("red\n2%\n\\u{1b}]0;t\\u{7}\\xff");
}

#[test]
fn every_view_fits_every_size_and_three_rows_show_the_hottest() {
    assert_eq!(
        services().lines(24, 3),
        ["▾Share Cgroups (2)", "80.0% /web", "q quit ? help"]
    );
    for typed in [
        "",
        "\r",
        "\r\r\r",
        "\r\r\r\t\t",
        "?\x1b[F",
        "o",
        "m",
        "/名前",
        "/none\r\r\t",
    ] {
        let mut stage = services();
        stage.messages.add(Level::Warn, "名前 is wide");
        stage.press(typed);
        for columns in [1, 2, 7, 9, 20, 37, 52, 63, 75, 97, 300] {
            for rows in [1, 2, 3, 4, 5, 6, 9, 16, 17, 24] {
                assert!(
                    !stage.lines(columns, rows).is_empty() || columns < 7,
                    "{typed:?} {columns} {rows}"
                );
            }
        }
    }
}

#[test]
fn without_colour_the_cursor_can_still_be_seen() {
    let mut stage = services();
    let is_coloured = |stage: &mut Stage| {
        stage
            .buffer(80, 24)
            .content
            .iter()
            .any(|cell| cell.fg != Color::Reset)
    };
    assert!(is_coloured(&mut stage));
    stage.has_colour = false;
    assert!(!is_coloured(&mut stage));
    assert!(
        stage.buffer(80, 24)[(0, 5)]
            .modifier
            .contains(Modifier::REVERSED)
    );
}
