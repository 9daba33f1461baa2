//! Files, lines and inlined calls from DWARF.
//!
//! blazesym does the parsing, in a helper process with no rights and a limit on its memory and time.
//! It would map a file and follow the links in it, so it is given a copy in memory that holds
//! only the debug sections.

mod describe;
mod entries;
mod inlined;
mod lone_units;
mod mapped;
mod parser;
mod protocol;
pub(super) mod sections;
mod server;

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;

use caliper_binary::helper::{Channel, Helper};
use caliper_binary::{Binary, Unreadable};
use caliper_sys::procfs;
pub(super) use protocol::{Answers, Call};
use protocol::{LIMIT, Request, SplitUnit};
use rustc_hash::FxHashSet;
pub(super) use server::serve;

use super::debug_file::SplitFiles;

pub(super) const ROLE: &str = "dwarf";

const ADDRESSES_PER_REQUEST: usize = 512;
/// What the helper takes before it has parsed anything.
const IDLE_HELPER_BYTES: usize = 2 << 20;
/// A runtime's own code gets one in this many bytes of a budget, since reports fold its frames.
/// With all of it, a few interpreters would push each other out at every new frame.
const RUNTIME_ONE_IN: u64 = 8;
const UNPARSABLE: Unreadable = Unreadable::Malformed("its debug information cannot be parsed");

struct Session {
    helper: Helper,
    /// Counts the helpers, so that a copy is not sought in one that never had it.
    generation: u64,
    next_key: u64,
}

impl Session {
    fn ask<T>(
        &mut self,
        exchange: impl FnOnce(&mut Channel) -> io::Result<T>,
    ) -> Result<T, Unreadable> {
        self.helper.ask(LIMIT, exchange).map_err(|error| {
            self.generation += 1;
            Unreadable::Io(match error.kind() {
                io::ErrorKind::TimedOut => "its debug information took too long to parse".into(),
                io::ErrorKind::UnexpectedEof => "its debug information crashed the parser".into(),
                _ => format!("the parser of debug information failed: {error}"),
            })
        })
    }
}

pub(super) struct DwarfReader {
    session: Rc<RefCell<Session>>,
    /// The most bytes of one file's debug information, if memory is short.
    budget: Option<u64>,
}

impl DwarfReader {
    pub fn new(budget: Option<u64>) -> Self {
        let helper = Helper::new(ROLE);
        let session = Rc::new(RefCell::new(Session {
            helper,
            generation: 0,
            next_key: 0,
        }));
        Self { session, budget }
    }

    pub fn has_budget(&self) -> bool {
        self.budget.is_some()
    }

    /// Ends the helper, which is the only way to get all of its memory back.
    pub fn stop(&self) {
        let session = &mut *self.session.borrow_mut();
        session.helper.stop();
        session.generation += 1;
    }

    /// Gives the memory that the helper has taken for itself, after ending it if that is too much.
    pub fn limit_heap(&self, most_bytes: usize) -> usize {
        let pid = self
            .session
            .borrow()
            .helper
            .pid()
            .filter(|_| self.has_budget());
        let kib = pid.and_then(|pid| procfs::status_numbers(pid, "RssAnon").pop());
        let bytes = (kib.unwrap_or(0) as usize * 1024).saturating_sub(IDLE_HELPER_BYTES);
        if bytes > most_bytes {
            self.stop();
            return 0;
        }
        bytes
    }

    fn most_bytes(&self) -> u64 {
        sections::LARGEST_COPY.min(self.budget.unwrap_or(u64::MAX))
    }

    pub fn inlined(&self, binary: &Binary) -> Result<Vec<inlined::Inlined>, Unreadable> {
        let copy = sections::copy(binary, self.most_bytes())?;
        let (functions, _): (Option<_>, _) = self.session.borrow_mut().ask(|channel| {
            channel.send(&Request::Inlined, Some(copy.as_fd()))?;
            channel.receive()
        })?;
        functions.ok_or(UNPARSABLE)
    }

    pub fn load(
        &self,
        binary: &Binary,
        supplement: Option<&Binary>,
        split: SplitFiles,
        is_runtime: bool,
    ) -> Result<Dwarf, Unreadable> {
        let most_bytes = match self.budget {
            Some(budget) if is_runtime => self.most_bytes().min(budget / RUNTIME_ONE_IN),
            _ => self.most_bytes(),
        };
        let session = &mut *self.session.borrow_mut();
        session.next_key += 1;
        let key = session.next_key;
        let size = Cell::new(0);
        let shared = supplement
            .map(|dwz| copy_within(dwz, &size, most_bytes))
            .transpose()?;
        let main = copy_within(binary, &size, most_bytes)?;
        let (is_split, _): (Option<bool>, _) = session.ask(|channel| {
            if let Some(shared) = &shared {
                channel.send(&Request::Supplement, Some(shared.as_fd()))?;
            }
            channel.send(&Request::Load(key), Some(main.as_fd()))?;
            channel.receive()
        })?;
        if is_split.ok_or(UNPARSABLE)?
            && let Some(package) = split.packages().next()
            && let Ok(copy) = copy_within(&package, &size, most_bytes)
        {
            session.ask(|channel| channel.send(&Request::Package(key), Some(copy.as_fd())))?;
        }
        Ok(Dwarf {
            session: Rc::clone(&self.session),
            generation: session.generation,
            key,
            size,
            most_bytes,
            split,
            sought: RefCell::default(),
        })
    }
}

/// Adds the copy's size to that of the others for one file.
fn copy_within(binary: &Binary, size: &Cell<u64>, most_bytes: u64) -> Result<File, Unreadable> {
    let copy = sections::copy(binary, most_bytes.saturating_sub(size.get()))?;
    size.set(size.get() + copy.metadata()?.len());
    Ok(copy)
}

/// One file's debug information, which the helper holds for as long as this lives.
pub(super) struct Dwarf {
    session: Rc<RefCell<Session>>,
    generation: u64,
    key: u64,
    size: Cell<u64>,
    most_bytes: u64,
    split: SplitFiles,
    /// The split units whose files have been looked for.
    sought: RefCell<FxHashSet<u64>>,
}

impl Dwarf {
    pub fn size(&self) -> usize {
        self.size.get() as usize
    }

    /// True once another file has cost the life of the helper that held this one.
    pub fn is_lost(&self) -> bool {
        self.session.borrow().generation != self.generation
    }

    /// One set of answers for each run of addresses, in order.
    pub fn find(&self, addresses: &[u64]) -> Result<Vec<Answers>, Unreadable> {
        let requests = addresses.chunks(ADDRESSES_PER_REQUEST).map(|addresses| {
            let answers = self.ask(addresses)?;
            let mut has_more = false;
            for unit in &answers.missing {
                has_more |= self.sought.borrow_mut().insert(unit.id) && self.supply(unit)?;
            }
            if has_more {
                self.ask(addresses)
            } else {
                Ok(answers)
            }
        });
        requests.collect()
    }

    fn ask(&self, addresses: &[u64]) -> Result<Answers, Unreadable> {
        self.session.borrow_mut().ask(|channel| {
            channel.send(&Request::Find(self.key, addresses.to_vec()), None)?;
            let (answers, _): (Answers, _) = channel.receive()?;
            let whole = answers.calls.len() == addresses.len();
            whole
                .then_some(answers)
                .ok_or(io::ErrorKind::InvalidData.into())
        })
    }

    /// Gives whether the helper now has the unit's file.
    fn supply(&self, unit: &SplitUnit) -> Result<bool, Unreadable> {
        for object in self.split.objects(&unit.path) {
            let Ok(copy) = copy_within(&object, &self.size, self.most_bytes) else {
                continue;
            };
            let (is_it, _) = self.session.borrow_mut().ask(|channel| {
                channel.send(&Request::Object(self.key, unit.id), Some(copy.as_fd()))?;
                channel.receive()
            })?;
            if is_it {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Drop for Dwarf {
    fn drop(&mut self) {
        if !self.is_lost() {
            let session = &mut *self.session.borrow_mut();
            let _ = session.ask(|channel| channel.send(&Request::Unload(self.key), None));
        }
    }
}
