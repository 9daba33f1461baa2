//! What user space tells the eBPF programs before it loads them.

use bytemuck::{Pod, Zeroable};

/// Sample records are spread over this many ring buffers at most, by CPU.
pub const MAX_RINGS: u32 = 8;
/// A sampler has two sets of statistics: one at its index, and its task iterator's this many further on.
pub const MAX_SAMPLERS: u32 = 8;
pub const MAX_COUNTERS: usize = 16;
/// The most threads whose waits or counts are followed at once.
pub const MAX_THREADS: u32 = 65536;
/// The most processes of one tree that are alive at once.
pub const MAX_MEMBERS: u32 = 65536;
/// The most process images with a mapping list in the kernel.
pub const MAX_MAPPED_IMAGES: u32 = 4096;
/// The most processes whose runtimes the kernel knows.
pub const MAX_RUNTIME_PROCESSES: u32 = 16384;
/// The most unwind table nodes in the kernel: 64 MiB, 8 million rows.
pub const MAX_NODES: u32 = 16384;
/// Equal ranges of code share a table, so there is room for more of them than for nodes.
pub const RANGES_PER_NODE: u32 = 2;
pub const MAX_CGROUP_RULES: u32 = 4096;
pub const LIFECYCLE_RING_BYTES: u32 = 2 << 20;

pub mod unwind {
    pub const AUTO: u32 = 0;
    pub const COPY: u32 = 1;
    pub const FRAME_POINTER: u32 = 2;
}

/// The cookie of a sampling event's link: the sampler's index, and these bits.
pub mod cookie {
    pub const SAMPLER_MASK: u64 = 0xff;
    pub const STACKS: u64 = 1 << 8;
    /// The event is a clock, which [`crate::statistics::clock_time`] reads.
    pub const CLOCK: u64 = 1 << 9;
    /// A clock counts in both modes, whatever it is told to exclude. The program rejects the
    /// unwanted one itself, so that those periods do not pass for missed ones.
    pub const NOT_USER: u64 = 1 << 10;
    pub const NOT_KERNEL: u64 = 1 << 11;
    pub const DATA_ADDRESSES: u64 = 1 << 12;
    /// With stacks: the context has the address of the event, but the other registers of the interrupt.
    pub const PRECISE: u64 = 1 << 13;
    /// Of a tracepoint, the bits from here on are its variation, in 65,536ths of its period.
    pub const VARIATION_SHIFT: u32 = 16;
}

/// Each program that makes samples has scratch space of its own, as one can interrupt another.
pub mod slot {
    pub const SAMPLE: u32 = 0;
    pub const WALL_CLOCK: u32 = 1;
    pub const SWITCH: u32 = 2;
    pub const WAITS: u32 = 3;
    pub const WAKING: u32 = 4;
    pub const COUNT: u32 = 5;
}

/// The indexes of the [`Window`]s.
pub mod window {
    pub const WALL_CLOCK: u32 = 0;
    pub const WAITS: u32 = 1;
    pub const COUNTS: u32 = 2;
    pub const PROBES: u32 = 3;
    /// And after it, one for each further sampler. The weight is the mean period.
    pub const TRACEPOINTS: u32 = 4;
    pub const COUNT: u32 = TRACEPOINTS + super::MAX_SAMPLERS;
}

/// Turns on and off what no perf event drives.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Window {
    /// Each is 0 until then.
    pub start_ns: u64,
    pub end_ns: u64,
    /// The time that one pass of the task iterator stands for, or the shortest wait to report.
    pub weight: u64,
    pub cookie: u64,
}

impl Window {
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.start_ns != 0 && self.end_ns == 0
    }
}

/// What a system call waits for, by its first argument.
pub mod system_call {
    /// No processor has a number this high.
    pub const COUNT: usize = 512;

    pub const FUTEX: u8 = 1;
    pub const DESCRIPTOR: u8 = 2;
    pub const EPOLL: u8 = 3;
    /// It points to descriptors, and the second argument is their number.
    pub const POLL: u8 = 4;
}

/// The `hierarchy` of a host with no cgroup file system in sight.
pub const NO_HIERARCHY: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Config {
    /// The inode of Caliper's PID namespace, or 0 for the initial one.
    pub pid_namespace: u32,
    /// 1 to measure a tree of processes, 0 to measure whatever the cgroup rules match.
    pub follows_tree: u32,
    /// As in `/proc/PID/cgroup`: 0 is version 2.
    pub hierarchy: u32,
    pub has_cgroup_rules: u32,
    /// 1 if a cgroup that no rule covers is measured.
    pub matches_by_default: u32,
    pub unwind: u32,
    pub args_bytes: u32,
    pub rings: u32,
    pub ring_bytes: u32,
    pub counters: u32,
    /// 1 if the kernel also tells a program for how long an event has had a counter.
    pub reads_counter_times: u32,
    /// 1 if any sampler wants them.
    pub data_addresses: u32,
    /// 1 to keep the hits of a probe apart by return address.
    pub counts_callers: u32,
    /// 1 if user space removes a probe once it has been hit, and so must hear of that at once.
    pub removes_probes: u32,
    /// 1 if allocators are probed.
    pub probes_heap: u32,
    /// How many stacks can be walked at once by programs that can be preempted: a power of two.
    pub pooled_slots: u32,
    /// 1 if each thread has its own slowest calls, since user space may reject other threads.
    pub slowest_by_thread: u32,
    /// 1 to walk the frames of language runtimes.
    pub runtimes: u32,
    /// 1 if the kernel has the fields that tell of waits for a CPU.
    pub reads_run_queues: u32,
    /// The halves of a `u64`. The scheduler's account of a thread that is older counts only from
    /// when it is first seen.
    pub accounts_since_ns: [u32; 2],
    /// 1 if a tracepoint runs in each thread as it resumes, so that a wait's stack can be walked then.
    pub walks_on_resuming: u32,
    /// 1 if waits under the least length are sampled, and 0 if they are only totalled.
    pub samples_short_waits: u32,
    /// By number: 0, or one of [`system_call`].
    pub system_calls: [u8; system_call::COUNT],
    /// By number: 0, or one more than the site of a system call that is timed.
    pub timed_calls: [u16; system_call::COUNT],
    pub offsets: Offsets,
}

macro_rules! offsets {
    ($($name:ident = $path:expr,)* ; $($extra:ident = $extra_path:literal,)*) => {
        /// Where the running kernel keeps the fields that the programs read. rustc emits no CO-RE
        /// relocations, so user space looks them up in the kernel's BTF.
        #[derive(Clone, Copy, Debug, Pod, Zeroable)]
        #[repr(C)]
        pub struct Offsets {
            $(pub $name: u32,)*
            $(pub $extra: u32,)*
            /// The offsets of bit fields are in bits.
            pub task_in_execve_bit: u32,
            pub task_in_iowait_bit: u32,
        }

        impl Offsets {
            /// `bits` gives the offset in bits of a `struct.field.field` path. The second group
            /// is looked up only `with_extras`, so that plain sampling does not depend on it.
            pub fn resolve<E>(
                with_extras: bool,
                bits: impl Fn(&str) -> Result<u32, E>,
            ) -> Result<Self, E> {
                let extra = |path| if with_extras { bits(path) } else { Ok(0) };
                Ok(Self {
                    $($name: bits($path)? / 8,)*
                    $($extra: extra($extra_path)? / 8,)*
                    task_in_execve_bit: bits("task_struct.in_execve")?,
                    task_in_iowait_bit: extra("task_struct.in_iowait")?,
                })
            }
        }
    };
}

offsets! {
    task_flags = "task_struct.flags",
    task_tid = "task_struct.pid",
    task_tgid = "task_struct.tgid",
    task_leader = "task_struct.group_leader",
    task_parent = "task_struct.real_parent",
    task_pid = "task_struct.thread_pid",
    task_start = "task_struct.start_time",
    task_exec_id = "task_struct.self_exec_id",
    task_name = "task_struct.comm",
    task_mm = "task_struct.mm",
    task_signal = "task_struct.signal",
    task_cgroups = "task_struct.cgroups",
    task_exit_code = "task_struct.exit_code",
    task_runtime = "task_struct.se.sum_exec_runtime",
    task_state = "task_struct.__state",
    task_run_delay = "task_struct.sched_info.run_delay",
    task_queue_node = "task_struct.se.group_node",
    task_group_queue = "task_struct.se.cfs_rq",
    group_queue_cpu = "cfs_rq.rq",
    group_queue_throttles = "cfs_rq.throttle_count",
    queue_tasks = "rq.cfs_tasks",
    task_thread_pointer = crate::arch::THREAD_POINTER_FIELD,
    task_signal_stack = "task_struct.sas_ss_sp",
    task_signal_stack_size = "task_struct.sas_ss_size",
    mm_start_stack = "mm_struct.start_stack",
    mm_arg_start = "mm_struct.arg_start",
    mm_arg_end = "mm_struct.arg_end",
    signal_live = "signal_struct.live",
    signal_exit_code = "signal_struct.group_exit_code",
    signal_runtime = "signal_struct.sum_sched_runtime",
    signal_max_rss = "signal_struct.maxrss",
    pid_level = "pid.level",
    pid_numbers = "pid.numbers",
    namespace_inode = "pid_namespace.ns.inum",
    exec_filename = "linux_binprm.filename",
    set_unified = "css_set.dfl_cgrp",
    set_links = "css_set.cgrp_links",
    link_cgroup = "cgrp_cset_link.cgrp",
    link_node = "cgrp_cset_link.cgrp_link",
    cgroup_node = "cgroup.kn",
    cgroup_root = "cgroup.root",
    cgroup_parent = "cgroup.self.parent",
    root_hierarchy = "cgroup_root.hierarchy_id",
    node_id = "kernfs_node.id",
    node_name = "kernfs_node.name",
    context_registers = "bpf_perf_event_data_kern.regs",
    context_event = "bpf_perf_event_data_kern.event",
    event_id = "perf_event.id",
    event_period = "perf_event.hw.sample_period",
    event_interrupts = "perf_event.hw.interrupts",
    ;
    task_on_cpu = "task_struct.on_cpu",
    task_cpu = "task_struct.thread_info.cpu",
    task_stack = "task_struct.stack",
    task_yields = "task_struct.nvcsw",
    task_preemptions = "task_struct.nivcsw",
    task_last_queued = "task_struct.sched_info.last_queued",
    task_last_arrival = "task_struct.sched_info.last_arrival",
    task_probing = "task_struct.utask",
    probing_active = "uprobe_task.active_uprobe",
    probing_address = "uprobe_task.vaddr",
    mm_lock_count = "mm_struct.mmap_lock.count",
    mm_lock_owner = "mm_struct.mmap_lock.owner",
    mm_heap_start = "mm_struct.start_brk",
    mm_heap_end = "mm_struct.brk",
    area_start = "vm_area_struct.vm_start",
    area_end = "vm_area_struct.vm_end",
    area_file = "vm_area_struct.vm_file",
    file_inode = "file.f_inode",
    inode_number = "inode.i_ino",
    file_entry = "file.f_path.dentry",
    entry_name = "dentry.d_name.name",
    entry_parent = "dentry.d_parent",
    inode_mode = "inode.i_mode",
    file_mount = "file.f_path.mnt",
    file_private = "file.private_data",
    mount_public = "mount.mnt",
    mount_root = "mount.mnt.mnt_root",
    mount_parent = "mount.mnt_parent",
    mount_point = "mount.mnt_mountpoint",
    task_signals = "task_struct.pending.signal",
    task_files = "task_struct.files",
    files_table = "files_struct.fdt",
    table_length = "fdtable.max_fds",
    table_files = "fdtable.fd",
    epoll_ready = "eventpoll.rdllist",
    epoll_item_ready = "epitem.rdllink",
    epoll_item_file = "epitem.ffd.file",
    socket_type = "socket.type",
    socket_state = "socket.sk",
    socket_backlog = "sock.sk_max_ack_backlog",
    socket_family = "sock_common.skc_family",
    socket_local_port = "sock_common.skc_num",
    socket_remote_port = "sock_common.skc_dport",
    socket_local_v4 = "sock_common.skc_rcv_saddr",
    socket_remote_v4 = "sock_common.skc_daddr",
    socket_local_v6 = "sock_common.skc_v6_rcv_saddr",
    socket_remote_v6 = "sock_common.skc_v6_daddr",
    unix_address = "unix_sock.addr",
    unix_peer = "unix_sock.peer",
    unix_address_length = "unix_address.len",
    unix_address_name = "unix_address.name",
}
