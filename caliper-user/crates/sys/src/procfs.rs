//! What `/proc` says about a process. Its names, paths and arguments are untrusted.
//!
//! Reading a process's memory or mappings waits for a lock that the process may hold, so callers
//! give such reads a deadline.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;
const PF_EXITING: u64 = 0x4;
const PF_FORKNOEXEC: u64 = 0x40;
const PF_KTHREAD: u64 = 0x20_0000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    pub name: Vec<u8>,
    pub is_zombie: bool,
    pub ppid: u32,
    pub is_kernel_thread: bool,
    /// It was forked, and has not done an exec since.
    pub is_fork: bool,
    pub start_ticks: u64,
    /// 0 if we may not know.
    pub main_stack: u64,
}

/// What else a process's `stat` file says, for a collector that has no other way to learn it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// Its first thread has begun to exit.
    pub is_exiting: bool,
    /// Whether we may trace it. Otherwise the kernel shows zeros for the status and the addresses.
    pub is_visible: bool,
    /// As `wait` gives it, once it is exiting.
    pub wait_status: u32,
    /// In user code and in the kernel, with the children that it has waited for.
    pub cpu_ticks: [u64; 2],
    /// Where its program's code starts. It is 0 until an exec has mapped the program.
    pub code_start: u64,
    pub heap_start: u64,
    pub main_stack: u64,
}

/// One mapping, from `/proc` or from a side-band record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub range: Range<u64>,
    pub offset: u64,
    pub device: (u32, u32),
    pub inode: u64,
    pub path: PathBuf,
}

/// The inode of our PID namespace, or 0 for the initial one.
pub fn pid_namespace() -> u32 {
    match fs::metadata("/proc/self/ns/pid").map(|file| file.ino()) {
        Ok(INITIAL_PID_NAMESPACE) | Err(_) => 0,
        Ok(inode) => inode as u32,
    }
}

pub fn pids() -> Vec<u32> {
    numbered_entries("/proc")
}

pub fn threads(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

pub fn thread_name(pid: u32, tid: u32) -> Option<Vec<u8>> {
    let mut name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    name.pop().map(|_| name)
}

fn numbered_entries(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

pub fn stat(id: u32) -> Option<Stat> {
    parse_stat(&fs::read(format!("/proc/{id}/stat")).ok()?)
}

/// A thread that still has the process's memory: the first one may have exited before the others.
pub fn living_thread(pid: u32) -> Option<(u32, Stat)> {
    let living = |tid| Some((tid, stat(tid).filter(|stat| !stat.is_zombie)?));
    living(pid).or_else(|| threads(pid).into_iter().find_map(living))
}

pub fn progress(pid: u32) -> Option<Progress> {
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let (_, fields) = split_stat(&line)?;
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    Some(Progress {
        is_exiting: field(9)? & PF_EXITING != 0,
        is_visible: fs::read_link(format!("/proc/{pid}/ns/pid")).is_ok(),
        wait_status: field(52)? as u32,
        cpu_ticks: [field(14)? + field(16)?, field(15)? + field(17)?],
        code_start: field(26)?,
        heap_start: field(47)?,
        main_stack: field(28)?,
    })
}

/// The name, which is in parentheses and may hold any byte, and the fields after it.
fn split_stat(line: &[u8]) -> Option<(&[u8], Vec<&str>)> {
    let open = line.iter().position(|&byte| byte == b'(')?;
    let close = line.iter().rposition(|&byte| byte == b')')?;
    let rest = str::from_utf8(&line[close + 1..]).ok()?;
    Some((
        line.get(open + 1..close)?,
        rest.split_whitespace().collect(),
    ))
}

pub fn parse_stat(line: &[u8]) -> Option<Stat> {
    let (name, fields) = split_stat(line)?;
    // Numbered as in proc(5).
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    Some(Stat {
        name: name.to_vec(),
        is_zombie: matches!(*fields.first()?, "Z" | "X"),
        ppid: field(4)? as u32,
        is_kernel_thread: field(9)? & PF_KTHREAD != 0,
        is_fork: field(9)? & PF_FORKNOEXEC != 0,
        start_ticks: field(22)?,
        main_stack: field(28)?,
    })
}

/// What `take` makes of each, by rising address.
pub fn executable_regions<T>(tid: u32, mut take: impl FnMut(Region) -> T) -> Option<Vec<T>> {
    each_line_of_maps(tid, |line| parse_executable_region(line).map(&mut take))
}

/// Of code and data alike.
pub fn regions(tid: u32) -> Option<Vec<Region>> {
    each_line_of_maps(tid, |line| parse_region(line, ""))
}

fn each_line_of_maps<T>(tid: u32, mut take: impl FnMut(&[u8]) -> Option<T>) -> Option<Vec<T>> {
    let mut found = Vec::new();
    for line in BufReader::new(File::open(format!("/proc/{tid}/maps")).ok()?).split(b'\n') {
        found.extend(take(&line.ok()?));
    }
    Some(found)
}

/// All that is mapped, by rising address and with neighbours joined.
pub fn mapped_ranges(tid: u32) -> Option<Vec<Range<u64>>> {
    let mut found: Vec<Range<u64>> = Vec::new();
    for line in BufReader::new(File::open(format!("/proc/{tid}/maps")).ok()?).split(b'\n') {
        let line = line.ok()?;
        let mut bounds = line.split(|&byte| byte == b'-' || byte == b' ');
        let mut next = || u64::from_str_radix(str::from_utf8(bounds.next()?).ok()?, 16).ok();
        let (start, end) = (next()?, next()?);
        match found.last_mut() {
            Some(last) if last.end >= start => last.end = end,
            _ => found.push(start..end),
        }
    }
    Some(found)
}

pub fn parse_executable_region(line: &[u8]) -> Option<Region> {
    parse_region(line, "x")
}

/// `None` unless its permissions have that letter.
fn parse_region(line: &[u8], permission: &str) -> Option<Region> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut next = || str::from_utf8(fields.next()?).ok();
    let hex = |text: &str| u64::from_str_radix(text, 16).ok();
    let (start, end) = next()?.split_once('-')?;
    if !next()?.contains(permission) {
        return None;
    }
    let offset = hex(next()?)?;
    let (major, minor) = next()?.split_once(':')?;
    let inode = next()?.parse().ok()?;
    // The kernel writes a newline in a path as an octal escape.
    let mut escaped = fields.next().unwrap_or_default().trim_ascii_start();
    let mut path = Vec::with_capacity(escaped.len());
    while let Some((&byte, rest)) = escaped.split_first() {
        let after_newline = escaped.strip_prefix(b"\\012");
        path.push(after_newline.map_or(byte, |_| b'\n'));
        escaped = after_newline.unwrap_or(rest);
    }
    Some(Region {
        range: hex(start)?..hex(end)?,
        offset,
        device: (hex(major)? as u32, hex(minor)? as u32),
        inode,
        path: OsString::from_vec(path).into(),
    })
}

pub fn executable(tid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{tid}/exe")).ok()
}

/// At most `limit` bytes of the arguments, each of which ends in a zero.
pub fn arguments(tid: u32, limit: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Ok(file) = File::open(format!("/proc/{tid}/cmdline")) {
        // What was read before an error is still right.
        let _ = file.take(limit as u64).read_to_end(&mut bytes);
    }
    bytes
}

/// The path that exec was given, which the kernel leaves at the top of the first stack.
pub fn exec_path(tid: u32) -> Option<Vec<u8>> {
    let vector = fs::read(format!("/proc/{tid}/auxv")).ok()?;
    let mut entries = vector.chunks_exact(16).map(bytemuck::pod_read_unaligned);
    let [_, address]: [u64; 2] = entries.find(|entry: &[u64; 2]| entry[0] == libc::AT_EXECFN)?;
    let mut path = vec![0; libc::PATH_MAX as usize];
    let length = memory(tid)?.read_at(&mut path, address).ok()?;
    path.truncate(path[..length].iter().position(|&byte| byte == 0)?);
    (!path.is_empty()).then_some(path)
}

pub fn memory(tid: u32) -> Option<File> {
    File::open(format!("/proc/{tid}/mem")).ok()
}

/// The numbers on one line of the status file, such as `Uid` or `NSpid`.
pub fn status_numbers(tid: u32, key: &str) -> Vec<u64> {
    let status = fs::read(format!("/proc/{tid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let mut lines = status.lines();
    let line = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
    let words = line.unwrap_or_default().split_whitespace();
    words.filter_map(|word| word.parse().ok()).collect()
}

pub fn peak_resident_bytes(pid: u32) -> Option<u64> {
    Some(status_numbers(pid, "VmHWM").first()? << 10)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn no_process_name_shifts_the_fields(name in "[ ()SZ0-9\n]{0,15}", ppid: u32) {
            let line = format!("7 ({name}) S {ppid} 7 7 0 -1 64 0 0 0 0 0 0 0 0 20 0 1 0 99 0 0 0 0 0 4096 0");
            let stat = parse_stat(line.as_bytes()).unwrap();
            prop_assert_eq!(stat.name, name.as_bytes());
            prop_assert_eq!((stat.ppid, stat.start_ticks, stat.main_stack), (ppid, 99, 4096));
            prop_assert!(stat.is_fork && !stat.is_zombie);
        }

        #[test]
        fn a_mapped_path_survives_spaces_and_newlines(path in "/[a-c \n:x-]{0,20}") {
            let line = format!("1000-3000 r-xp 00002000 fe:01 42     {}", path.replace('\n', "\\012"));
            let expected = Region { range: 0x1000..0x3000, offset: 0x2000, device: (254, 1), inode: 42, path: path.into() };
            prop_assert_eq!(parse_executable_region(line.as_bytes()), Some(expected));
            prop_assert_eq!(parse_executable_region(line.replacen("r-xp", "rw-p", 1).as_bytes()), None);
        }
    }
}
