//! What the eBPF programs are told of each system call.

use caliper_common::config::system_call::{COUNT, DESCRIPTOR, EPOLL, FUTEX, POLL};
use caliper_plan::Plan;
use caliper_sys::system_calls;

/// By what their first argument is.
const WAITING: [(u8, &str); 4] = [
    (FUTEX, "futex futex_wait"),
    (
        DESCRIPTOR,
        "read write pread64 pwrite64 readv writev preadv pwritev preadv2 pwritev2 fsync fdatasync \
         sync_file_range syncfs fallocate ftruncate flock fcntl ioctl getdents getdents64 fadvise64 \
         readahead fstat accept accept4 connect sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg",
    ),
    (EPOLL, "epoll_wait epoll_pwait epoll_pwait2"),
    (POLL, "poll ppoll"),
];

/// By number.
pub fn waiting(plan: &Plan) -> [u8; COUNT] {
    if !plan.samplers().any(|sampler| sampler.kind.iterates_tasks()) {
        return [0; COUNT];
    }
    std::array::from_fn(|number| {
        let name = system_calls::name(number);
        let has_it = |names: &str| names.split_whitespace().any(|known| known == name);
        let kind = WAITING.iter().find(|(_, names)| has_it(names));
        kind.map_or(0, |(kind, _)| *kind)
    })
}

/// By number.
pub fn timed(plan: &Plan) -> [u16; COUNT] {
    let mut sites = [0; COUNT];
    let numbers = plan
        .probing
        .iter()
        .flat_map(|probing| &probing.system_calls.numbers);
    (1..)
        .zip(numbers)
        .for_each(|(site, &number)| sites[number] = site);
    sites
}
