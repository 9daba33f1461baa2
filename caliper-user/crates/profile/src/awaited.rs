//! What a blocked thread waits for, going by the names in its stack. To the kernel, a mutex and a
//! condition variable are the same.

use std::sync::LazyLock;

use caliper_model::Language;
use regex::bytes::{Regex, RegexSet};

use crate::library::Call;
use crate::runtimes::machinery::{Part, part};

/// How many of the program's own functions can be a lock of its own making.
pub const OWN_LOCK_DEPTH: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Awaited {
    #[default]
    Unknown,
    Lock,
    /// A function of the program's that is named for taking a lock, which it builds from something else.
    OwnLock,
    /// The lock that lets one thread of this language run at a time.
    GlobalLock(Language),
    JavaMonitor,
    JavaLock,
    /// From Python 3.13 on, each of its waiters has a futex of its own.
    PythonLock,
    /// A condition variable, a semaphore, a join or a connection to accept: something to do.
    Signal,
    /// Any of several descriptors.
    Poll,
    /// Room to write, or a server that the kernel has asked.
    Service,
}

/// Each pattern is for the start of a name without its parameters, and the first that matches decides.
#[rustfmt::skip]
const PATTERNS: [(Awaited, &[&str]); 7] = [
    (Awaited::JavaMonitor, &["ObjectMonitor::([Ee]nter|[Rr]eenter)"]),
    (Awaited::JavaLock, &[r"java\.util\.concurrent\.locks\.(Reentrant\w*|Stamped)Lock"]),
    (Awaited::PythonLock, &["_?PyMutex_Lock"]),
    (Awaited::Lock, &[
        r"_*(GI_+)?(pthread_(mutex|rwlock)_\w*lock|lll_lock_wait)",
        r".*(Mutex|RwLock)>?::([Ll]ock|read|write)",
        r"PyThread_acquire_lock|(rb|do)_mutex_lock|runtime\.lock|g_mutex_lock",
    ]),
    (Awaited::Service, &[
        "sk_stream_wait_memory|sock_alloc_send|(anon_)?pipe_write|__inet_stream_connect",
        r"unix_wait_for_peer|request_wait_answer|.*mpmc::.*::send|java\..*BlockingQueue\.put",
    ]),
    (Awaited::Signal, &[
        r"_*(GI_+)?(pthread_(cond_|barrier_|\w*join)|(new_)?sem_\w*wait|sem(timed)?op|cnd_\w*wait)",
        r"inet_csk_accept|unix_accept|gomp_\w*barrier|g_cond_wait|_queue_SimpleQueue_get",
        r"runtime\.(note|stopm|sysmon|netpoll)|java\..*ConditionObject\.await",
        r"<?(std|parking_lot)::.*([Cc]ondvar|::park|Parker|mpmc::.*::recv)",
    ]),
    (Awaited::Poll, &["do_poll|do_sys_poll|do_select|core_sys_select|do_epoll_wait"]),
];

/// Python's standard library makes these of plain locks. Each is the end of a file, and its functions.
const PYTHON_SIGNALS: [(&str, &str); 3] = [
    ("/threading.py", "wait join _wait_for_tstate_lock _shutdown"),
    ("/concurrent/futures/thread.py", "_worker"),
    ("/multiprocessing/queues.py", "get"),
];

/// What one call says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cue {
    Says(Awaited),
    /// A [`Awaited::Signal`], unless CPython has called it: its only condition variables are the GIL's.
    Condition,
    PythonMachinery,
    OwnFunction,
}

fn compile(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}")).expect("the pattern is a constant")
}

/// A name without its parameters.
fn stem(function: &str) -> &str {
    let parameters = function
        .rfind('(')
        .filter(|&at| !function[..at].ends_with('.'));
    &function[..parameters.unwrap_or(function.len())]
}

/// A name without its scopes either.
fn last_word(function: &str) -> &str {
    stem(function)
        .rsplit([':', '.', '#'])
        .next()
        .unwrap_or(function)
}

/// Whether `lock` or `mutex` is a word of a function's own name.
pub fn is_about_locks(function: &str) -> bool {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        compile("((^|_)(un|rw|spin)?lock|Lock|Unlock|(^|_)mutex|Mutex)s?($|[^a-z])")
    });
    WORD.is_match(last_word(function).as_bytes())
}

fn takes_a_lock(function: &str) -> bool {
    static VERB: LazyLock<Regex> =
        LazyLock::new(|| compile("(?i)acquire|wait|enter|obtain|^lock|lock$"));
    is_about_locks(function) && VERB.is_match(last_word(function).as_bytes())
}

impl Cue {
    pub fn of(call: Call) -> Option<Self> {
        static COMPILED: LazyLock<RegexSet> = LazyLock::new(|| {
            let whole = |(_, patterns): (_, &[&str])| format!("(?-u)^({})", patterns.join("|"));
            RegexSet::new(PATTERNS.map(whole)).expect("the patterns are constants")
        });
        let (name, runtime) = (call.function, call.module.runtime);
        let is_python_signal = |&(file, functions): &(&str, &str)| {
            call.file.is_some_and(|own| own.ends_with(file))
                && functions.split(' ').any(|known| known == last_word(name))
        };
        let first = COMPILED.matches(stem(name).as_bytes()).into_iter().next();
        Some(match (runtime, first) {
            (Some(runtime), _) if part(runtime, name) == Some(Part::GlobalLock) => {
                Self::Says(Awaited::GlobalLock(runtime))
            }
            _ if name.contains("pthread_cond_timedwait") || name.contains("pthread_cond_wait") => {
                Self::Condition
            }
            (_, Some(index)) => Self::Says(PATTERNS[index].0),
            _ if PYTHON_SIGNALS.iter().any(is_python_signal) => Self::Says(Awaited::Signal),
            (Some(Language::Python), _) => Self::PythonMachinery,
            (None, _) if call.is_own() && takes_a_lock(name) => Self::Says(Awaited::OwnLock),
            (None, _) if call.is_own() => Self::OwnFunction,
            _ => return None,
        })
    }
}

impl Awaited {
    /// From the cues of a stack, leaf first. A library builds one kind of wait from another, so the
    /// outermost of those below the program's own code decides.
    pub fn of(cues: impl Iterator<Item = Cue>) -> Self {
        let (mut found, mut own_depth, mut previous) = (Self::Unknown, 0, None);
        let mut is_in_python = false;
        for cue in cues {
            match cue {
                Cue::Says(lock @ (Self::GlobalLock(_) | Self::JavaMonitor)) if own_depth == 0 => {
                    return lock;
                }
                Cue::PythonMachinery if own_depth == 0 && previous == Some(Cue::Condition) => {
                    return Self::GlobalLock(Language::Python);
                }
                Cue::Says(Self::OwnLock) if found.is_lock() || found == Self::Service => break,
                Cue::Says(Self::OwnLock) => return Self::OwnLock,
                Cue::Says(Self::Lock) if found == Self::PythonLock => {}
                Cue::Says(awaited) if own_depth == 0 => found = awaited,
                Cue::Condition if own_depth == 0 => found = Self::Signal,
                Cue::OwnFunction if own_depth + 1 == OWN_LOCK_DEPTH => break,
                Cue::OwnFunction => own_depth += 1,
                _ => {}
            }
            is_in_python |= cue == Cue::PythonMachinery;
            previous = Some(cue);
        }
        // Without Python's own frames, its queues and conditions look like its locks.
        if is_in_python && own_depth == 0 && found.is_lock() {
            return Self::Unknown;
        }
        found
    }

    pub fn is_lock(self) -> bool {
        !matches!(
            self,
            Self::Unknown | Self::Signal | Self::Poll | Self::Service
        )
    }

    /// For a runtime's lock, whose futex says nothing.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::GlobalLock(Language::Python) => Some("Python's GIL"),
            Self::GlobalLock(_) => Some("Ruby's GVL"),
            Self::JavaMonitor => Some("Java monitor"),
            Self::JavaLock => Some("Java lock"),
            Self::PythonLock => Some("Python lock"),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Awaited::*;
    use super::*;
    use crate::library::tests::with_calls;

    #[test]
    #[rustfmt::skip]
    fn stacks_of_real_programs_say_what_they_wait_for() {
        const WAIT: &str = "kernel futex_wait; libc.so.6 ___pthread_cond_wait";
        const TAKE: &str = "libc.so.6 __new_sem_wait_slow64; libpython PyThread_acquire_lock_timed";
        let gil = GlobalLock(Language::Python);
        for (expected, start, rest) in [
            (Lock, "libc.so.6 __GI___lll_lock_wait", "libc.so.6 ___pthread_mutex_lock; app take_lock"),
            (Lock, "libc.so.6 syscall", "app <std::sys::sync::mutex::futex::Mutex>::lock_contended; app a::b"),
            (Signal, "libc.so.6 __lll_lock_wait", "libc.so.6 pthread_cond_wait; app pool(std::mutex&)"),
            (Signal, WAIT, "app LockDemo::idle(); app block; app unlocked_queue; app Mutex::lock"),
            (Signal, WAIT, "libjava Parker::park(bool); java java.util.concurrent.locks.AQS$ConditionObject.await(); java A.b()"),
            (JavaLock, WAIT, "libjava Parker::park(bool); java java.util.concurrent.locks.ReentrantLock.lock(); java A.b()"),
            (JavaMonitor, WAIT, "libjava ObjectMonitor::EnterI(JavaThread*); java A.b()"),
            (Lock, TAKE, "python update app.py; python Thread.join /lib/python3/threading.py"),
            (PythonLock, "libc.so.6 sem_wait", "libpython _PyMutex_LockTimed; libpython PyThread_acquire_lock_timed; python update app.py"),
            (Unknown, TAKE, "libpython PyObject_Vectorcall; libc.so.6 start_thread"),
            (Signal, TAKE, "python Condition.wait /lib/python3/threading.py; python pool app.py"),
            (gil, "libc.so.6 pthread_cond_timedwait", "libpython python+0x10; python Condition.wait /lib/python3/threading.py"),
            (gil, WAIT, "libpython python+0x10; python spin app.py"),
            (gil, "libc.so.6 pthread_mutex_lock", "libpython take_gil; python spin app.py"),
            (OwnLock, "kernel do_epoll_wait", "db WaitLatch; db ProcSleep; db LockAcquireExtended; db heap_update"),
            (Poll, "kernel do_epoll_wait", "db WaitEventSetWait; db secure_read"),
            (Service, "kernel anon_pipe_write", "libc.so.6 write; app log_with_lock"),
            (Unknown, "kernel futex_wait", "app app+0x10"),
        ] {
            let of = |calls: &[Call]| Awaited::of(calls.iter().copied().filter_map(Cue::of));
            assert_eq!(with_calls(&format!("{start};{rest}"), of), expected, "{rest}");
        }
    }
}
