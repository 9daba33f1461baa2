//! Gives what a thread waited for a name and an ID.

use std::net::{IpAddr, SocketAddr};

use caliper_base::text;
use caliper_common::wait::{Object, object};
use caliper_model::{DataId, DataKind, ProcessId};
use caliper_symbolize::demangle::demangle;
use rustc_hash::FxHashMap;

use crate::event::until_zero;
use crate::process::Image;
use crate::record::data::{DataRows, MAX_ENTRIES, variables_at};

/// A larger variable may hold several locks.
const LARGEST_LOCK: u64 = 64;

#[derive(Default)]
pub struct Objects {
    /// By the object's kind, its number and a digest of its text.
    ids: FxHashMap<(ProcessId, u8, u64, u64), DataId>,
}

impl Objects {
    pub fn identify(&mut self, of: &Object, image: &Image, rows: &mut DataRows) -> Option<DataId> {
        if of.kind == object::NONE {
            return None;
        }
        if self.ids.len() >= MAX_ENTRIES {
            self.ids.clear();
        }
        let digest = xxhash_rust::xxh3::xxh3_64(text_of(of));
        let known = self.ids.entry((image.id(), of.kind, of.number, digest));
        Some(*known.or_insert_with(|| {
            let (kind, name) = match of.kind {
                object::FUTEX => return add_futex(of.number, image, rows),
                object::SOCKET => socket(of),
                _ => file(of),
            };
            rows.add(kind, name, None)
        }))
    }
}

fn text_of(of: &Object) -> &[u8] {
    &of.text[..usize::from(of.text_bytes).min(of.text.len())]
}

fn add_futex(address: u64, image: &Image, rows: &mut DataRows) -> DataId {
    let named = variables_at(address, image.space()).find_map(|(file, variable)| {
        let name = match variable.place? {
            (_, ..=LARGEST_LOCK) => demangle(variable.name),
            (offset, _) => format!("{}+{offset:#x}", demangle(variable.name)),
        };
        Some((name, Some(file)))
    });
    let (name, file) = named.unwrap_or_else(|| (format!("{address:#x}"), None));
    rows.add(DataKind::Futex, name, file)
}

fn file(of: &Object) -> (DataKind, String) {
    let kind = match u32::from(of.mode) & libc::S_IFMT {
        libc::S_IFIFO => DataKind::Pipe,
        libc::S_IFCHR | libc::S_IFBLK => DataKind::Device,
        _ => DataKind::File,
    };
    let names = text_of(of).strip_suffix(&[0]).unwrap_or_default();
    let names = Vec::from_iter(names.rsplit(|&byte| byte == 0).map(text::from_bytes));
    let path = names.join("/");
    match of.kind {
        object::FILE => (kind, format!("/{path}")),
        object::DEEP_FILE => (kind, format!(".../{path}")),
        _ if kind == DataKind::Pipe => (kind, format!("pipe:[{}]", of.number)),
        _ => (DataKind::AnonymousFile, path),
    }
}

/// A connection is named for its server's address, which all of that server's have in common.
fn socket(of: &Object) -> (DataKind, String) {
    let family = i32::from(of.family);
    let inet = |bytes: [u8; 16], port: u16| {
        let address = match family {
            libc::AF_INET => IpAddr::from([bytes[0], bytes[1], bytes[2], bytes[3]]),
            _ => IpAddr::from(bytes).to_canonical(),
        };
        (port != 0).then(|| SocketAddr::new(address, port).to_string())
    };
    let (protocol, own, peer) = match (family, i32::from(of.socket_type)) {
        (libc::AF_UNIX, _) => {
            let address = match text_of(of) {
                [] => None,
                [0, name @ ..] => Some(format!("@{}", text::from_bytes(name))),
                path => Some(text::from_bytes(until_zero(path))),
            };
            ("unix", address.clone(), address)
        }
        (libc::AF_INET | libc::AF_INET6, kind @ (libc::SOCK_STREAM | libc::SOCK_DGRAM)) => (
            if kind == libc::SOCK_STREAM {
                "tcp"
            } else {
                "udp"
            },
            inet(of.local_address, of.local_port),
            inet(of.remote_address, u16::from_be_bytes(of.remote_port)),
        ),
        _ => ("socket", None, None),
    };
    match (own, peer.filter(|_| of.is_server == 0)) {
        (_, Some(peer)) => (DataKind::ClientSocket, format!("{protocol} to {peer}")),
        (Some(own), None) => (DataKind::ServerSocket, format!("{protocol} at {own}")),
        (None, None) => (DataKind::Socket, format!("{protocol}:[{}]", of.number)),
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use proptest::prelude::*;

    use super::*;

    fn with_text(kind: u8, text: &[u8]) -> Object {
        let mut of = Object {
            kind,
            number: 7,
            text_bytes: text.len() as u16,
            ..Object::zeroed()
        };
        of.text[..text.len()].copy_from_slice(text);
        of
    }

    #[test]
    fn a_path_is_read_from_its_end_and_says_if_it_is_cut() {
        let name = |kind, text| file(&with_text(kind, text)).1;
        assert_eq!(name(object::FILE, b"log\0var\0"), "/var/log");
        assert_eq!(name(object::FILE, b""), "/");
        assert_eq!(name(object::DEEP_FILE, b"b\0a\0"), ".../a/b");
        assert_eq!(name(object::ANONYMOUS_FILE, b"[eventfd]\0"), "[eventfd]");
    }

    #[test]
    fn both_ends_of_a_connection_have_the_servers_address() {
        let mapped = std::net::Ipv4Addr::LOCALHOST.to_ipv6_mapped().octets();
        let mut end = Object {
            family: libc::AF_INET6 as u16,
            socket_type: libc::SOCK_STREAM as u16,
            local_address: mapped,
            remote_address: mapped,
            local_port: 80,
            remote_port: 6379u16.to_be_bytes(),
            ..with_text(object::SOCKET, b"\0bus")
        };
        assert_eq!(socket(&end).1, "tcp to 127.0.0.1:6379");
        end.is_server = 1;
        assert_eq!(socket(&end).1, "tcp at 127.0.0.1:80");
        end.family = libc::AF_UNIX as u16;
        assert_eq!(
            socket(&end),
            (DataKind::ServerSocket, "unix at @bus".into())
        );
        end.text_bytes = 0;
        assert_eq!(socket(&end), (DataKind::Socket, "unix:[7]".into()));
    }

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn any_socket_has_a_name(bytes in prop::collection::vec(any::<u8>(), size_of::<Object>()), family in 0..12u16) {
            let of = Object { family, ..bytemuck::pod_read_unaligned(&bytes) };
            prop_assert!(!socket(&of).1.is_empty());
        }
    }
}
