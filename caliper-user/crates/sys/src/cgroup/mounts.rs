//! The cgroup lines of `/proc/PID/mountinfo` and `/proc/PID/cgroup`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use caliper_base::text;

#[derive(Debug, PartialEq, Eq)]
pub struct Mount {
    pub device: u64,
    /// The cgroup at the top of the mount, relative to our cgroup namespace.
    pub root: String,
    pub point: PathBuf,
    /// The options of a v1 mount, which name its controllers. `None` for v2.
    pub v1_options: Option<Vec<String>>,
}

/// One line of `/proc/PID/cgroup`.
#[derive(Debug, PartialEq, Eq)]
pub struct Membership {
    pub hierarchy: u32,
    pub controllers: Vec<String>,
    pub path: String,
}

/// The cgroup mounts, without those that a later one at the same place hides.
pub fn parse_mounts(mountinfo: &[u8]) -> Vec<Mount> {
    let mut mounts: Vec<Mount> = Vec::new();
    for mount in mountinfo.split(|&b| b == b'\n').filter_map(parse_mount) {
        mounts.retain(|earlier| earlier.point != mount.point);
        mounts.push(mount);
    }
    mounts
}

fn parse_mount(line: &[u8]) -> Option<Mount> {
    let fields: Vec<&[u8]> = line.split(|&b| b == b' ').collect();
    let dash = 6 + fields.get(6..)?.iter().position(|field| *field == b"-")?;
    let v1_options = match *fields.get(dash + 1)? {
        b"cgroup2" => None,
        b"cgroup" => Some(split_list(fields.get(dash + 3)?)),
        _ => return None,
    };
    let (major, minor) = str::from_utf8(fields[2]).ok()?.split_once(':')?;
    Some(Mount {
        device: libc::makedev(major.parse().ok()?, minor.parse().ok()?),
        root: text::from_bytes(&unescape(fields[3])),
        point: OsString::from_vec(unescape(fields[4])).into(),
        v1_options,
    })
}

pub fn parse_memberships(file: &[u8]) -> Vec<Membership> {
    let parse = |line: &[u8]| {
        let mut fields = line.splitn(3, |&b| b == b':');
        Some(Membership {
            hierarchy: str::from_utf8(fields.next()?).ok()?.parse().ok()?,
            controllers: split_list(fields.next()?),
            path: text::from_bytes(fields.next()?),
        })
    };
    file.split(|&b| b == b'\n').filter_map(parse).collect()
}

fn split_list(list: &[u8]) -> Vec<String> {
    let items = list.split(|&b| b == b',').filter(|item| !item.is_empty());
    items.map(text::from_bytes).collect()
}

/// Undoes the kernel's `\040` spelling of spaces and the like.
fn unescape(mut field: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(field.len());
    loop {
        field = match field {
            [
                b'\\',
                a @ b'0'..=b'3',
                b @ b'0'..=b'7',
                c @ b'0'..=b'7',
                rest @ ..,
            ] => {
                bytes.push((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'));
                rest
            }
            [byte, rest @ ..] => {
                bytes.push(*byte);
                rest
            }
            [] => return bytes,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_mount_hides_an_earlier_one_and_escapes_are_undone() {
        let mounts = parse_mounts(
            b"1 0 0:29 / /proc rw - proc proc rw\n\
              2 1 0:30 /../.. /c\\040g rw shared:4 - cgroup2 cgroup2 rw\n\
              3 1 0:31 /a /cpu rw - cgroup cgroup rw,cpu,cpuacct\n\
              4 2 0:30 / /c\\040g rw - cgroup2 none rw\n",
        );
        assert_eq!(mounts.len(), 2);
        assert_eq!(
            mounts[0].v1_options.as_deref().unwrap(),
            ["rw", "cpu", "cpuacct"]
        );
        assert_eq!(mounts[1].point, PathBuf::from("/c g"));
        assert_eq!(mounts[1].root, "/");
    }

    #[test]
    fn a_cgroup_path_may_hold_colons() {
        let lines = parse_memberships(b"3:cpu,cpuacct:/a:b:c\n0::/\n");
        assert_eq!((lines[0].hierarchy, lines[0].path.as_str()), (3, "/a:b:c"));
        assert!(lines[1].controllers.is_empty());
    }
}
