//! Files, lines and inlined calls from DWARF.
//!
//! blazesym does the parsing, in a helper process with no rights and a limit on its memory and time.
//! It would map a file and follow the links in it, so it is given a copy in memory that holds
//! only the debug sections.

mod inlined;
mod parser;
mod protocol;
pub(super) mod sections;
mod server;

use std::cell::RefCell;
use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;

use caliper_binary::helper::{Channel, Helper};
use caliper_binary::{Binary, Unreadable};
pub(super) use protocol::{Answers, Call};
use protocol::{LIMIT, Request};
pub(super) use server::serve;

pub(super) const ROLE: &str = "dwarf";

const ADDRESSES_PER_REQUEST: usize = 512;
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

    pub fn load(&self, binary: &Binary, supplement: Option<&Binary>) -> Result<Dwarf, Unreadable> {
        let most_bytes = self.most_bytes();
        let shared = supplement
            .map(|dwz| sections::copy(dwz, most_bytes))
            .transpose()?;
        let main = sections::copy(binary, most_bytes)?;
        let session = &mut *self.session.borrow_mut();
        session.next_key += 1;
        let key = session.next_key;
        let (parsed, _): (bool, _) = session.ask(|channel| {
            if let Some(shared) = &shared {
                channel.send(&Request::Supplement, Some(shared.as_fd()))?;
            }
            channel.send(&Request::Load(key), Some(main.as_fd()))?;
            channel.receive()
        })?;
        if !parsed {
            return Err(UNPARSABLE);
        }
        let sizes = shared
            .iter()
            .chain([&main])
            .flat_map(std::fs::File::metadata);
        Ok(Dwarf {
            session: Rc::clone(&self.session),
            generation: session.generation,
            key,
            size: sizes.map(|metadata| metadata.len() as usize).sum(),
        })
    }
}

/// One file's debug information, which the helper holds for as long as this lives.
pub(super) struct Dwarf {
    session: Rc<RefCell<Session>>,
    generation: u64,
    key: u64,
    pub size: usize,
}

impl Dwarf {
    /// True once another file has cost the life of the helper that held this one.
    pub fn is_lost(&self) -> bool {
        self.session.borrow().generation != self.generation
    }

    /// One set of answers for each run of addresses, in order.
    pub fn find(&self, addresses: &[u64]) -> Result<Vec<Answers>, Unreadable> {
        let session = &mut *self.session.borrow_mut();
        let requests = addresses.chunks(ADDRESSES_PER_REQUEST).map(|addresses| {
            session.ask(|channel| {
                channel.send(&Request::Find(self.key, addresses.to_vec()), None)?;
                let (answers, _): (Answers, _) = channel.receive()?;
                let whole = answers.calls.len() == addresses.len();
                whole
                    .then_some(answers)
                    .ok_or(io::ErrorKind::InvalidData.into())
            })
        });
        requests.collect()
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
