//! A small process that outlives Caliper. It holds back what is written to the terminal while the
//! screen is up, and afterwards restores the terminal and prints that, even after `kill -9`.
//!
//! The writers get a pseudo-terminal, so a program buffers and colours its output as it would
//! without `--live`. For a program that goes on running, the keeper goes on copying.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use caliper_report::numbers::count;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{self, ForkResult, Pid};

use super::device::Device;

const MOST_HELD: usize = 16 << 20;
const TAIL_BYTES: usize = 64 << 10;
/// More reads than it takes to empty a pseudo-terminal whose writers have ended.
const LAST_READS: usize = 64;

/// Each is one byte. The answer is a length and so many bytes.
#[derive(Clone, Copy)]
pub enum Request {
    /// The screen is about to be entered, from the modes that the terminal has.
    Entering,
    Left,
    /// Asks for the end of the output so far.
    Tail,
}

pub struct Keeper(UnixStream);

impl Keeper {
    /// No other thread may have started. The keeper reads `master` until its `slave` is closed.
    pub fn start(device: &Device, master: OwnedFd, slave: OwnedFd) -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        // SAFETY: the process has one thread, so the child may do anything.
        if let ForkResult::Child = unsafe { unistd::fork() }? {
            drop((ours, slave));
            let _ = std::panic::catch_unwind(|| keep(device, master.into(), theirs));
            // SAFETY: it ends the child without running the parent's destructors.
            unsafe { libc::_exit(0) }
        }
        Ok((Self(ours), slave))
    }

    /// The answer is empty if the keeper is gone.
    pub fn ask(&mut self, request: Request) -> Vec<u8> {
        let mut exchange = || -> io::Result<Vec<u8>> {
            self.0.write_all(&[request as u8])?;
            let mut length = [0; size_of::<usize>()];
            self.0.read_exact(&mut length)?;
            let mut answer = vec![0; usize::from_ne_bytes(length)];
            self.0.read_exact(&mut answer)?;
            Ok(answer)
        };
        exchange().unwrap_or_default()
    }
}

impl Drop for Keeper {
    /// Returns once all that was held back has been printed.
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Write);
        let _ = self.0.read(&mut [0]);
    }
}

/// The latest output.
#[derive(Default)]
struct Held {
    bytes: VecDeque<u8>,
    dropped: u64,
}

impl Held {
    fn push(&mut self, bytes: &[u8]) {
        let excess = (self.bytes.len() + bytes.len()).saturating_sub(MOST_HELD);
        self.bytes.drain(..excess);
        self.dropped += excess as u64;
        self.bytes.extend(bytes);
    }

    /// Returns false once there is no writer.
    fn read(&mut self, mut master: &File) -> bool {
        let mut bytes = [0; 4096];
        let length = master.read(&mut bytes).unwrap_or(0);
        self.push(&bytes[..length]);
        length > 0
    }

    fn tail(&self) -> Vec<u8> {
        let start = self.bytes.len().saturating_sub(TAIL_BYTES);
        self.bytes.range(start..).copied().collect()
    }

    fn print(mut self, device: &Device) {
        if self.bytes.back().is_some_and(|&last| last != b'\n') {
            self.push(b"\n");
        }
        device.write(self.bytes.make_contiguous());
        if self.dropped > 0 {
            let (dropped, most) = (count(self.dropped), MOST_HELD >> 20);
            let warning = format!(
                "warning: --live holds {most} MiB of output, so the first {dropped} bytes are missing \
                 above; redirect the output to a file to keep it all\n"
            );
            device.write(warning.as_bytes());
        }
    }
}

fn keep(device: &Device, mut master: File, mut caliper: UnixStream) -> io::Result<()> {
    // What is meant to end Caliper, by its job or by its name, must not end this process.
    SigSet::all().thread_block()?;
    unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    nix::sys::prctl::set_name(c"live-output")?;
    // The reader of a pipe must not wait for us.
    let null = File::options().read(true).write(true).open("/dev/null")?;
    unistd::dup2_stdin(&null)?;
    unistd::dup2_stdout(&null)?;
    unistd::dup2_stderr(&null)?;

    let (mut held, mut usual, mut has_writers) = (Held::default(), None, true);
    loop {
        let mut ready =
            [caliper.as_fd(), master.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let _ = poll(
            &mut ready[..1 + usize::from(has_writers)],
            PollTimeout::NONE,
        );
        let [is_asked, has_output] = ready.map(|fd| fd.any() == Some(true));
        if has_output {
            has_writers = held.read(&master);
        }
        if !is_asked {
            continue;
        }
        let (mut request, mut answer) = ([0], Vec::new());
        match caliper.read_exact(&mut request).map(|()| request[0]) {
            Ok(byte) if byte == Request::Entering as u8 => usual = device.modes(),
            Ok(byte) if byte == Request::Left as u8 => usual = None,
            Ok(_) => answer = held.tail(),
            Err(_) => break,
        }
        let _ = caliper.write_all(&[&answer.len().to_ne_bytes()[..], &answer].concat());
    }

    usual.inspect(|usual| device.leave(usual));
    for _ in 0..LAST_READS {
        let ready = PollFd::new(master.as_fd(), PollFlags::POLLIN);
        if poll(&mut [ready], PollTimeout::ZERO) != Ok(1) || !held.read(&master) {
            break;
        }
    }
    held.print(device);
    drop(caliper);
    SigSet::from(Signal::SIGTTOU).thread_set_mask()?;
    io::copy(&mut master, &mut &device.output).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_output_is_held_and_the_rest_is_counted() {
        let mut held = Held::default();
        for block in 0..MOST_HELD / 4096 + 3 {
            held.push(&[block as u8; 4096]);
        }
        assert_eq!((held.bytes.len(), held.dropped), (MOST_HELD, 3 * 4096));
        assert_eq!(held.bytes[0], 3);
        assert_eq!(
            (held.tail().len(), held.tail().pop()),
            (TAIL_BYTES, Some(2))
        );
    }
}
