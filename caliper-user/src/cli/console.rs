//! All that goes to stderr: errors, the log and the progress line.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, OnceLock};

use caliper_base::error::{FAILED, Problem};
use caliper_base::text::sanitize;
use caliper_base::threads::lock;
use caliper_sys::terminal::Terminal;
use caliper_sys::user::sudo_invoker;
use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::agent::journal;

/// The status line that is on the screen, if any.
static SHOWN: Mutex<Option<Placement>> = Mutex::new(None);
static LOG_COPY: OnceLock<LogCopy> = OnceLock::new();

type LogCopy = Box<dyn Fn(Level, &str) + Send + Sync>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Placement {
    AtCursor,
    /// On the last row, which is taken out of the scrolling region, so that a launched program's
    /// output passes above it untouched.
    Bottom(Terminal),
}

fn shown() -> MutexGuard<'static, Option<Placement>> {
    lock(&SHOWN)
}

/// Writes in one piece. With stderr gone, as after a hangup, there is nobody to tell.
pub fn emit(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

fn erasure(placement: Option<Placement>) -> String {
    match placement {
        None => String::new(),
        Some(Placement::AtCursor) => "\r\x1b[K".to_owned(),
        Some(Placement::Bottom(terminal)) => {
            format!("\x1b7\x1b[r\x1b[{};1H\x1b[K\x1b8", terminal.rows)
        }
    }
}

/// Shows or replaces the status line. `shared` says that another program writes to the terminal.
pub fn show_status(status: &str, shared: bool) {
    let usable = |terminal: &Terminal| !shared || (terminal.line_mode && terminal.rows > 2);
    let Some(terminal) = Terminal::of_stderr().filter(usable) else {
        return hide_status();
    };
    let status = String::from_iter(status.chars().take(usize::from(terminal.columns) - 1));
    let placement = if shared {
        Placement::Bottom(terminal)
    } else {
        Placement::AtCursor
    };
    let mut shown = shown();
    let previous = shown.replace(placement);
    let rows = terminal.rows;
    // Moving down and up again scrolls the screen if the cursor is on the last row.
    let (erased, above) = (erasure(previous), rows - 1);
    let reserve = format!("{erased}\x1bD\x1bM\x1b7\x1b[1;{above}r\x1b8");
    let is_reserved = previous == Some(placement);
    let reserve = if is_reserved { "" } else { &reserve };
    emit(&match placement {
        Placement::AtCursor => format!("\r{status}\x1b[K"),
        Placement::Bottom(_) => {
            format!("{reserve}\x1b7\x1b[{rows};1H\x1b[0;2m{status}\x1b[K\x1b8")
        }
    });
}

pub fn hide_status() {
    emit(&erasure(shown().take()));
}

fn print(label: &str, message: &str) {
    let mut shown = shown();
    let erased = erasure(shown.take_if(|placement| *placement == Placement::AtCursor));
    emit(&format!("{erased}{label}: {}\n", sanitize(message)));
}

/// Prints an error with its causes and its remedy, and returns its exit status.
pub fn print_error(error: &anyhow::Error) -> u8 {
    hide_status();
    let (message, problem) = (format!("{error:#}"), Problem::of(error));
    let status = problem.map_or(FAILED, |problem| problem.status);
    if journal::is_open() {
        journal::record_error("failed", error);
        return status;
    }
    print("error", &message);
    if let Some(problem) = problem.filter(|problem| !problem.hint.is_empty()) {
        print("hint", &problem.hint);
    }
    let was_denied = message.contains("Permission denied") && status == FAILED;
    if let Some(invoker) = sudo_invoker().filter(|_| was_denied) {
        let rights = "under sudo, Caliper reads and writes your files with the rights of";
        let remedy = "`env -u SUDO_UID caliper ...` uses root's";
        print("hint", &format!("{rights} {}; {remedy}", invoker.name));
    }
    status
}

/// Prints to stdout. A reader that has left, as `head` does, is no error.
pub fn print_output(output: &[u8]) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(output).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write to stdout"))
        }
        _ => Ok(()),
    }
}

/// Starts the log, or changes its level: 1 adds Caliper's and the eBPF programs' details, and 2
/// those of the libraries.
pub fn set_verbosity(verbosity: u8) {
    let _ = log::set_logger(&Logger);
    log::set_max_level(match verbosity {
        0 => LevelFilter::Info,
        1 => LevelFilter::Debug,
        _ => LevelFilter::Trace,
    });
}

/// Also hands each later message of the log to `copy`. Only the first call counts.
pub fn copy_log_to(copy: impl Fn(Level, &str) + Send + Sync + 'static) {
    LOG_COPY.get_or_init(|| Box::new(copy));
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() <= log::max_level()
            && (metadata.target().starts_with("caliper") || log::max_level() == LevelFilter::Trace)
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) && journal::is_open() {
            let details = serde_json::json!({ "source": record.target() });
            journal::record(record.level(), "log", &record.args().to_string(), details);
        } else if self.enabled(record.metadata()) {
            let label = match record.level() {
                Level::Error => "error".to_owned(),
                Level::Warn => "warning".to_owned(),
                Level::Info => "note".to_owned(),
                Level::Debug | Level::Trace => format!("debug: {}", record.target()),
            };
            let message = record.args().to_string();
            print(&label, &message);
            if let Some(copy) = LOG_COPY.get() {
                copy(record.level(), &message);
            }
        }
    }

    fn flush(&self) {}
}
