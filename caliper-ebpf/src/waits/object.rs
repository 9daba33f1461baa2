//! What a thread waits for, from the system call that it is in.

use caliper_common::config::system_call;
use caliper_common::wait::{OBJECT_TEXT_BYTES, Object, Wait, object};

use crate::kernel::{CONFIG, Loop, config, field, read, read_into, read_string, read_volatile};
use crate::scratch::Scratch;
use crate::task::Task;
use crate::user::{Current, User};

const NAME_BYTES: usize = 256;
/// Folders and mount points.
const MAX_PATH_STEPS: u32 = 64;
const FILE_TYPE: u16 = 0o170_000;
const SOCKET: u16 = 0o140_000;
const AF_UNIX: u16 = 1;
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;

/// A wait while its record is being made.
#[repr(C)]
pub struct Detail {
    pub argument: Argument,
    /// Where the walk up a file's path has got to.
    entry: u64,
    mount: u64,
    pub wait: Wait,
    /// The wait ends with its object's text, and a name that does not fit there spills over.
    overflow: [u8; NAME_BYTES],
}

/// A futex's address or a descriptor.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Argument {
    /// 0, or one of [`system_call`].
    kind: u64,
    value: u64,
}

impl Argument {
    /// Call it after the walk of the thread's stack, while its memory can still be read.
    #[inline(always)]
    pub fn of(scratch: &Scratch, thread: impl User) -> Self {
        let registers = &scratch.user.registers;
        let (number, [mut value, second]) = registers.system_call();
        let is_native = scratch.record.sample.main_stack != 0 && registers.is_64_bit();
        let mut kind = if is_native { kind_of(number) } else { 0 };
        if kind == system_call::POLL && second == 1 && !thread.is_locked() {
            kind = system_call::DESCRIPTOR;
            value = thread.word(value).unwrap_or(u64::MAX);
        }
        let kind = kind.into();
        Self { kind, value }
    }
}

#[inline(always)]
fn kind_of(number: u32) -> u8 {
    let known = CONFIG
        .system_calls
        .get(core::hint::black_box(number as usize));
    known.map_or(0, read_volatile)
}

/// The address in the current thread's `futex` call, or 0 if it is in none.
#[inline(always)]
pub fn own_futex() -> u64 {
    let (number, [address, _]) = Current::registers().system_call();
    if kind_of(number) == system_call::FUTEX {
        address
    } else {
        0
    }
}

#[inline(never)]
pub fn describe(detail: &mut Detail, task: Task) {
    let Argument { kind, value } = detail.argument;
    let object = &mut detail.wait.object;
    object.kind = object::NONE;
    object.text_bytes = 0;
    let file = match kind as u8 {
        _ if detail.wait.parts[0].weight == 0 => 0,
        system_call::FUTEX => {
            object.kind = object::FUTEX;
            object.number = value;
            0
        }
        system_call::DESCRIPTOR => open_file(task, value as u32),
        system_call::EPOLL => first_ready(open_file(task, value as u32)),
        _ => 0,
    };
    if file == 0 {
        return;
    }
    let inode: u64 = field!(file, file_inode);
    object.number = field!(inode, inode_number);
    object.mode = field!(inode, inode_mode);
    if object.mode & FILE_TYPE == SOCKET {
        return describe_socket(object, field!(file, file_private));
    }
    object.kind = object::DEEP_FILE;
    detail.entry = field!(file, file_entry);
    let public: u64 = field!(file, file_mount);
    detail.mount = public.wrapping_sub(config!(offsets.mount_public).into());
    Path(detail).repeat(MAX_PATH_STEPS);
}

#[inline(always)]
fn open_file(task: Task, descriptor: u32) -> u64 {
    let files: u64 = field!(task.0, task_files);
    let table: u64 = field!(files, files_table);
    let (length, files): (u32, u64) = (field!(table, table_length), field!(table, table_files));
    if descriptor < length {
        read(files + 8 * u64::from(descriptor))
    } else {
        0
    }
}

/// The list was empty when the thread went to sleep, so this is the file that woke it.
#[inline(always)]
fn first_ready(epoll_file: u64) -> u64 {
    let epoll: u64 = field!(epoll_file, file_private);
    let head = epoll + u64::from(config!(offsets.epoll_ready));
    let link: u64 = read(head);
    if link == head || config!(offsets.epoll_item_file) == 0 {
        return 0;
    }
    let item = link.wrapping_sub(config!(offsets.epoll_item_ready).into());
    field!(item, epoll_item_file)
}

#[inline(always)]
fn describe_socket(object: &mut Object, socket: u64) {
    let state: u64 = field!(socket, socket_state);
    let at = |offset: u32| state + u64::from(offset);
    object.kind = object::SOCKET;
    object.socket_type = field!(socket, socket_type);
    object.family = field!(state, socket_family);
    object.local_port = field!(state, socket_local_port);
    object.remote_port = field!(state, socket_remote_port);
    // An accepted socket is a copy of the one that listens.
    let backlog: u32 = field!(state, socket_backlog);
    object.is_server = (backlog != 0).into();
    match object.family {
        AF_INET => {
            read_into(
                &mut object.local_address,
                at(config!(offsets.socket_local_v4)),
            );
            read_into(
                &mut object.remote_address,
                at(config!(offsets.socket_remote_v4)),
            );
        }
        AF_INET6 if config!(offsets.socket_local_v6) != 0 => {
            read_into(
                &mut object.local_address,
                at(config!(offsets.socket_local_v6)),
            );
            read_into(
                &mut object.remote_address,
                at(config!(offsets.socket_remote_v6)),
            );
        }
        AF_UNIX if config!(offsets.unix_peer) != 0 => describe_unix_socket(object, state),
        _ => object.family = 0,
    }
}

/// An accepted one has the address of the one that listens, and its peer as a rule has none.
#[inline(always)]
fn describe_unix_socket(object: &mut Object, state: u64) {
    const FAMILY_BYTES: u32 = 2;
    const PATH_BYTES: usize = 108;
    let mut address: u64 = field!(state, unix_address);
    object.is_server = (address != 0).into();
    if address == 0 {
        let peer: u64 = field!(state, unix_peer);
        address = field!(peer, unix_address);
    }
    let length: u32 = field!(address, unix_address_length);
    object.text_bytes = length.saturating_sub(FAMILY_BYTES) as u16;
    if let Some(path) = object.text.first_chunk_mut::<PATH_BYTES>() {
        let name = config!(offsets.unix_address_name) + FAMILY_BYTES;
        read_into(path, address + u64::from(name));
    }
}

/// Walks up to the root of the thread's mount namespace.
struct Path<'a>(&'a mut Detail);

impl Loop for Path<'_> {
    #[inline(always)]
    fn round(&mut self, _: u32) -> bool {
        let detail = &mut *self.0;
        let (entry, mount) = (detail.entry, detail.mount);
        let root: u64 = field!(mount, mount_root);
        if entry == root {
            detail.entry = field!(mount, mount_point);
            detail.mount = field!(mount, mount_parent);
            if detail.mount == mount {
                detail.wait.object.kind = object::FILE;
            }
            return detail.mount != mount;
        }
        let used = usize::from(read_volatile(&detail.wait.object.text_bytes));
        let start = core::hint::black_box(used).min(OBJECT_TEXT_BYTES);
        let text = (&raw mut detail.wait.object.text).cast::<u8>();
        // SAFETY: the text is the last of the wait, and the overflow follows that.
        let room = unsafe { core::slice::from_raw_parts_mut(text.add(start), NAME_BYTES) };
        let end = start + read_string(room, field!(entry, entry_name)) as usize;
        if end > OBJECT_TEXT_BYTES {
            return false;
        }
        detail.wait.object.text_bytes = end as u16;
        detail.entry = field!(entry, entry_parent);
        if detail.entry == entry {
            detail.wait.object.kind = object::ANONYMOUS_FILE;
        }
        detail.entry != entry
    }
}

const _: () = assert!(
    core::mem::offset_of!(Detail, wait.object.text) + OBJECT_TEXT_BYTES
        == core::mem::offset_of!(Detail, overflow)
);
