//! The helper's side: it gives up its rights, and answers requests.

use std::io;

use caliper_base::text;
use caliper_binary::helper::Channel;
use caliper_sys::{confine, heap};
use nix::sys::resource::{Resource, setrlimit};
use nix::unistd::{Gid, Uid, alarm};
use rustc_hash::FxHashMap;

use super::parser::{Parser, SourceCall};
use super::protocol::{Answers, Call, LIMIT, Request, STRING_LIMIT};

/// For the heap. The copies are not part of it.
const MOST_MEMORY: u64 = 4 << 30;
const DEEPEST_INLINING: usize = 128;
const NOBODY: u32 = 65534;

pub(crate) fn serve(channel: &mut Channel) -> io::Result<()> {
    // These fail where the process already has less.
    let _ = setrlimit(Resource::RLIMIT_DATA, MOST_MEMORY, MOST_MEMORY);
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let _ = nix::unistd::setgroups(&[]);
    let _ = nix::unistd::setgid(Gid::from_raw(NOBODY));
    let _ = nix::unistd::setuid(Uid::from_raw(NOBODY));
    confine::drop_capabilities()?;

    heap::keep_small();
    let mut loaded = FxHashMap::default();
    let mut supplement = None;
    loop {
        let (request, copy) = channel.receive()?;
        // Ends an endless parse even if Caliper is no longer there to do it.
        alarm::set(3 * LIMIT.as_secs() as u32);
        match request {
            Request::Supplement => supplement = copy,
            Request::Load(key) => {
                let supplement = supplement.take();
                let parser = copy.and_then(|copy| Parser::new(copy, supplement));
                loaded.extend(parser.map(|parser| (key, parser)));
                alarm::cancel();
                channel.send(&loaded.contains_key(&key), None)?;
            }
            Request::Inlined => {
                let dwarf = copy.and_then(super::parser::sections);
                let functions = dwarf.and_then(|dwarf| super::inlined::list(&dwarf).ok());
                alarm::cancel();
                channel.send(&functions, None)?;
            }
            Request::Unload(key) => drop(loaded.remove(&key)),
            Request::Find(key, addresses) => {
                let answers = answer(loaded.get(&key).ok_or(io::ErrorKind::NotFound)?, &addresses);
                alarm::cancel();
                channel.send(&answers, None)?;
            }
        }
        alarm::cancel();
    }
}

#[derive(Default)]
struct Strings(FxHashMap<String, usize>);

impl Strings {
    fn index(&mut self, bytes: &[u8]) -> Option<usize> {
        let next = self.0.len();
        let usable = (1..STRING_LIMIT).contains(&bytes.len());
        usable.then(|| *self.0.entry(text::from_bytes(bytes)).or_insert(next))
    }

    fn call(&mut self, call: &SourceCall) -> Call {
        let file = call
            .file
            .as_ref()
            .and_then(|path| self.index(path.as_os_str().as_encoded_bytes()));
        Call(self.index(&call.function), file, call.line)
    }
}

fn answer(parser: &Parser, addresses: &[u64]) -> Answers {
    let mut strings = Strings::default();
    let mut answers = Answers::default();
    for &address in addresses {
        let calls = parser.calls_at(address);
        answers.damaged |= calls.is_none();
        let calls = calls.unwrap_or_default();
        let outermost = &calls[calls.len().saturating_sub(DEEPEST_INLINING)..];
        answers
            .calls
            .push(outermost.iter().map(|call| strings.call(call)).collect());
    }
    answers.strings = vec![String::new(); strings.0.len()];
    for (string, index) in strings.0 {
        answers.strings[index] = string;
    }
    answers
}
