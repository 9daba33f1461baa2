//! Reads the memory of a running process. A read waits for a lock that the process may hold, and for
//! pages that it may withhold, so it is done on another thread and has a deadline.

use std::cell::RefCell;
use std::io::IoSliceMut;
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use caliper_base::threads::lock;
use caliper_binary::deadline::{self, Awaited};
use caliper_common::record::ImageKey;
use caliper_common::runtime::Reader;
use caliper_sys::clock;
use lru::LruCache;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

const TIMEOUT: Duration = Duration::from_millis(500);
/// A process that has kept a reader waiting for this long is then left alone for ten times as long.
const SLOW: Duration = Duration::from_millis(250);
const PAGE_BYTES: u64 = 4096;
const KEPT_PAGES: NonZeroUsize = NonZeroUsize::new(128).unwrap();
const KEPT_PROCESSES: NonZeroUsize = NonZeroUsize::new(256).unwrap();

type Page = Box<[u8]>;

/// An image, and one of its threads or 0: the first thread may have ended.
#[derive(Clone, Copy)]
pub struct Target {
    pub image: ImageKey,
    pub tid: u32,
}

pub struct LiveMemory {
    /// False for a recording, whose PIDs mean other processes by now.
    is_live: bool,
    /// Each with the time at which it was read.
    pages: Mutex<LruCache<(ImageKey, u64), (u64, Page)>>,
    /// By PID: until when it is left alone.
    slow: Mutex<LruCache<u32, Instant>>,
}

impl Default for LiveMemory {
    fn default() -> Self {
        Self {
            is_live: true,
            pages: Mutex::new(LruCache::new(KEPT_PAGES)),
            slow: Mutex::new(LruCache::new(KEPT_PROCESSES)),
        }
    }
}

impl LiveMemory {
    /// Every read fails.
    pub fn unreadable() -> Self {
        Self {
            is_live: false,
            ..Self::default()
        }
    }

    /// For many reads at once. `None` if the job is not done in time.
    pub fn run<T: Send + 'static>(
        &self,
        target: Target,
        job: impl FnOnce(&Direct) -> T + Send + 'static,
    ) -> Option<T> {
        let (pid, start) = (target.image.pid, Instant::now());
        if !self.is_live
            || lock(&self.slow)
                .peek(&pid)
                .is_some_and(|until| start < *until)
        {
            return None;
        }
        let (result, waited) = deadline::run_awaiting(Awaited::Process(pid), TIMEOUT, move || {
            let reader = Direct::new(target);
            let start = Instant::now();
            (Some(job(&reader)), start.elapsed())
        })
        .unwrap_or_else(|| (None, start.elapsed()));
        if waited > SLOW {
            lock(&self.slow).put(pid, Instant::now() + 10 * waited.min(TIMEOUT));
        }
        result
    }

    /// The memory as it was at some time since `time_ns`, or else as it was last read: a process's last
    /// copies are often walked after it has ended.
    pub fn read(&self, target: Target, time_ns: u64, bytes: &mut [u8], address: u64) -> bool {
        let mut pages = lock(&self.pages);
        read_by_pages(bytes, address, |start, copy| {
            let place = (target.image, start);
            if pages.peek(&place).is_none_or(|page| page.0 < time_ns) {
                let read_ns = clock::now_ns();
                if let Some(page) = self.run(target, move |reader| reader.page(start)).flatten() {
                    pages.put(place, (read_ns, page));
                }
            }
            pages.get(&place).map(|page| copy(&page.1)).is_some()
        })
    }
}

/// Reads on the thread that it is on, each page once.
pub struct Direct {
    target: Target,
    deadline: Instant,
    pages: RefCell<LruCache<u64, Option<Page>>>,
}

impl Direct {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            deadline: Instant::now() + TIMEOUT,
            pages: RefCell::new(LruCache::new(KEPT_PAGES)),
        }
    }

    fn fill(&self, bytes: &mut [u8], address: u64) -> bool {
        let (base, len) = (address as usize, bytes.len());
        let mut read = |id: u32| {
            let (to, from) = (&mut [IoSliceMut::new(bytes)], [RemoteIoVec { base, len }]);
            process_vm_readv(Pid::from_raw(id.cast_signed()), to, &from)
        };
        let Target { image, tid } = self.target;
        let or_by_thread =
            |error| (error == nix::Error::ESRCH && tid != image.pid && tid != 0).then_some(tid);
        Instant::now() < self.deadline
            && read(image.pid).or_else(|error| or_by_thread(error).map_or(Err(error), read))
                == Ok(len)
    }

    fn page(&self, start: u64) -> Option<Page> {
        let mut page = vec![0; PAGE_BYTES as usize];
        self.fill(&mut page, start).then(|| page.into())
    }
}

impl Reader for Direct {
    fn read(&self, bytes: &mut [u8], address: u64) -> bool {
        if bytes.len() as u64 > PAGE_BYTES {
            return self.fill(bytes, address);
        }
        let mut pages = self.pages.borrow_mut();
        read_by_pages(bytes, address, |start, copy| {
            let page = pages.get_or_insert(start, || self.page(start));
            page.as_deref().map(copy).is_some()
        })
    }
}

/// `with_page` is given the start of a page, and calls back with its bytes or gives false.
fn read_by_pages(
    mut bytes: &mut [u8],
    mut address: u64,
    mut with_page: impl FnMut(u64, &mut dyn FnMut(&[u8])) -> bool,
) -> bool {
    while !bytes.is_empty() {
        let within = address % PAGE_BYTES;
        let (part, rest) = bytes.split_at_mut(bytes.len().min((PAGE_BYTES - within) as usize));
        let length = part.len();
        let mut copy = |page: &[u8]| part.copy_from_slice(&page[within as usize..][..length]);
        if !with_page(address - within, &mut copy) {
            return false;
        }
        address = address.wrapping_add(length as u64);
        bytes = rest;
    }
    true
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_page_that_was_read_outlives_its_process() {
        let mut cat = Command::new("cat");
        let mut child = (cat.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()).unwrap();
        // Once it answers, its program is mapped.
        child.stdin.as_mut().unwrap().write_all(b"x").unwrap();
        let answer = child.stdout.as_mut().unwrap();
        answer.read_exact(&mut [0]).unwrap();
        let maps = std::fs::read_to_string(format!("/proc/{}/maps", child.id())).unwrap();
        let header = u64::from_str_radix(maps.split_once('-').unwrap().0, 16).unwrap();
        let (mut image, tid) = (ImageKey::default(), child.id());
        image.pid = tid;

        let memory = LiveMemory::default();
        let read = |image, address| {
            let mut word = [0; 4];
            (memory.read(Target { image, tid }, u64::MAX, &mut word, address)).then_some(word)
        };
        assert_eq!(read(image, header), Some(*b"\x7fELF"));
        child.wait().unwrap();
        assert_eq!(read(image, header), Some(*b"\x7fELF"));
        assert_eq!(read(image, header + PAGE_BYTES - 2), None);
        image.exec_id += 1;
        assert_eq!(read(image, header), None);
    }
}
