//! The functions through which programs ask for memory and give it back, by their symbols.

use caliper_common::heap::role;

/// A [`role`], and which argument each of its operands is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Signature(pub u8, pub [Option<usize>; 3]);

impl Signature {
    /// Whether its result is wanted.
    pub fn is_request(self) -> bool {
        !matches!(self.0, role::FREE | role::UNMAP)
    }
}

const fn sized(size: usize) -> Signature {
    Signature(role::ALLOCATE, [Some(size), None, None])
}

const fn resized(size: usize) -> Signature {
    Signature(role::ALLOCATE, [Some(size), None, Some(0)])
}

const COUNTED: Signature = Signature(role::ALLOCATE, [Some(0), Some(1), None]);
const RECOUNTED: Signature = Signature(role::ALLOCATE, [Some(1), Some(2), Some(0)]);
const STORED: Signature = Signature(role::ALLOCATE_INTO, [Some(2), None, Some(0)]);
const FREE: Signature = Signature(role::FREE, [None, None, Some(0)]);
const MAP: Signature = Signature(role::MAP, [Some(1), Some(2), Some(3)]);
const UNMAP: Signature = Signature(role::UNMAP, [Some(1), None, Some(0)]);

/// glibc's and musl's, jemalloc's as it and as Rust's crate name them, tcmalloc's and mimalloc's.
const PREFIXES: [&str; 6] = ["", "__libc_", "je_", "_rjem_", "tc_", "mi_"];

/// What any of those may have.
pub const C: [(Signature, &str); 8] = [
    (sized(0), "malloc valloc pvalloc mallocx"),
    (sized(1), "memalign aligned_alloc"),
    (COUNTED, "calloc"),
    (resized(1), "realloc rallocx"),
    (RECOUNTED, "reallocarray"),
    (STORED, "posix_memalign"),
    (FREE, "free cfree dallocx sdallocx"),
    (FREE, "free_sized free_aligned_sized"),
];

const OTHERS: [(Signature, &str); 9] = [
    (
        sized(0),
        "mi_zalloc mi_malloc_aligned mi_zalloc_aligned mi_malloc_small mi_zalloc_small",
    ),
    (
        sized(0),
        "mi_new mi_new_aligned tc_new tc_newarray je_malloc_with_usize",
    ),
    (
        COUNTED,
        "mi_mallocn mi_calloc_aligned mi_new_n je_calloc_with_usize",
    ),
    (
        resized(1),
        "mi_realloc_aligned mi_rezalloc mi_reallocf je_realloc_with_usize",
    ),
    (RECOUNTED, "mi_reallocn mi_recalloc"),
    (
        FREE,
        "tc_delete tc_deletearray tc_delete_sized tc_deletearray_sized je_free_with_usize",
    ),
    (MAP, "mmap mmap64"),
    (UNMAP, "munmap"),
    // What it gives in return is not counted: nothing says whether that is a file.
    (UNMAP, "mremap"),
];

/// The endings of C++'s operators, which say what other arguments they have.
const NOTHROW: [&str; 2] = ["", "RKSt9nothrow_t"];
const ALIGNED: [&str; 2] = ["", "St11align_val_t"];

/// A file that has none of these is no allocator. The `new` of C++'s own library calls one that is.
pub fn markers() -> impl Iterator<Item = String> {
    let stems = ["malloc", "mallocx", "malloc_aligned"];
    (PREFIXES.iter()).flat_map(move |prefix| stems.map(|stem| format!("{prefix}{stem}")))
}

pub fn all() -> Vec<(String, Signature)> {
    let mut all = Vec::new();
    for (prefixes, table) in [(&PREFIXES[..], &C[..]), (&[""], &OTHERS)] {
        for (signature, names) in table {
            for name in names.split(' ') {
                all.extend(
                    prefixes
                        .iter()
                        .map(|prefix| (format!("{prefix}{name}"), *signature)),
                );
            }
        }
    }
    let operators = [
        (sized(0), ["_Znwm", "_Znam"]),
        (FREE, ["_ZdlPv", "_ZdaPv"]),
        (FREE, ["_ZdlPvm", "_ZdaPvm"]),
    ];
    for (signature, starts) in operators {
        for aligned in ALIGNED {
            for nothrow in NOTHROW {
                all.extend(starts.map(|start| (format!("{start}{aligned}{nothrow}"), signature)));
            }
        }
    }
    all
}

/// How the symbols of Rust's global allocator begin, before and since they were mangled.
pub const RUST_STARTS: [&str; 3] = ["__rust_", "__rdl_", "_RNvCs"];

/// Only an allocator of the program's own has to be probed here. The default one calls `malloc`.
pub fn is_rusts_default(symbol: &str) -> bool {
    symbol.ends_with("__rdl_alloc")
}

pub fn of_rust(symbol: &str) -> Option<Signature> {
    match symbol.rsplit_once("__rust_")?.1 {
        "alloc" | "alloc_zeroed" => Some(sized(0)),
        "realloc" => Some(resized(3)),
        "dealloc" => Some(FREE),
        _ => None,
    }
}

/// An allocator that has cleared or copied a block may leave it to one of these to return that.
pub const RETURN_THEIR_FIRST: [&str; 3] = ["memset", "memcpy", "memmove"];
