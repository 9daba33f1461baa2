//! The readers of a heap profile, on any bytes.

use caliper_binary::Binary;
use caliper_common::runtime::Reader;

use super::allocator::Allocator;
use super::body::{Body, Code, Landmark};
use super::go::Variables;
use super::{functions, sites};

/// Code or memory that begins at address 0.
pub struct Bytes<'a>(pub &'a [u8]);

impl Code for Bytes<'_> {
    fn bytes(&mut self, address: u64) -> &[u8] {
        self.0.get(address as usize..).unwrap_or_default()
    }

    fn landmark(&self, _: u64) -> Option<Landmark> {
        None
    }
}

impl Reader for Bytes<'_> {
    fn read(&self, bytes: &mut [u8], address: u64) -> bool {
        let rest = self.0.get(address as usize..);
        let found = rest.and_then(|rest| rest.get(..bytes.len()));
        found.map(|found| bytes.copy_from_slice(found)).is_some()
    }
}

/// Takes them for a file, for the code of an allocator, and for the memory of a Go program.
pub fn exercise(bytes: &[u8]) {
    if let Ok(binary) = Binary::from_bytes(bytes.to_vec()) {
        Allocator::find(&binary);
    }
    let body = Body::decode(0, &mut Bytes(bytes));
    for (signature, _) in functions::C {
        let mut sites = sites::plan(0, signature, &body).into_iter().flatten();
        assert!(sites.all(|site| body.at(site.address).is_some()));
    }
    let _ = Variables::FIRST_WORDS.read(&Bytes(bytes));
}
