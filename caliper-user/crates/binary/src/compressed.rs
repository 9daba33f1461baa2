//! Decompression with a bound on the result.

use std::io::{self, Read, Write};

use flate2::bufread::ZlibDecoder;
use object::elf;

use super::{Unreadable, number};

/// Debug sections shrink to a third or a tenth. Abbreviations repeat most, and reach a hundredth.
const GREATEST_RATIO: u64 = 256;
const ALWAYS_ALLOWED: u64 = 16 << 20;

/// Copies what `decoder` makes of `packed_size` bytes, and returns how much that was.
pub fn expand(
    decoder: impl Read,
    packed_size: usize,
    limit: u64,
    out: &mut impl Write,
) -> Result<u64, Unreadable> {
    let limit = limit.min(ALWAYS_ALLOWED.max(packed_size as u64 * GREATEST_RATIO));
    let mut decoder = io::BufReader::with_capacity(256 << 10, decoder.take(limit + 1));
    match io::copy(&mut decoder, out) {
        Ok(size) if size > limit => Err(Unreadable::TooLarge("a decompressed section", limit)),
        Ok(size) => Ok(size),
        Err(_) => Err(Unreadable::Malformed("a compressed section is damaged")),
    }
}

/// Expands a section that starts with an ELF compression header, or with the older `ZLIB` one.
pub(super) fn expand_section(
    packed: &[u8],
    is_64: bool,
    limit: u64,
    out: &mut impl Write,
) -> Result<(), Unreadable> {
    let zlib = Some(elf::ELFCOMPRESS_ZLIB.into());
    let (method, size, header) = match (packed.starts_with(b"ZLIB"), is_64) {
        (true, _) => (zlib, number(packed, 4, 8).map(u64::swap_bytes), 12),
        (false, true) => (number(packed, 0, 4), number(packed, 8, 8), 24),
        (false, false) => (number(packed, 0, 4), number(packed, 4, 4), 12),
    };
    let (Some(size), Some(data)) = (size, packed.get(header..)) else {
        return Err(Unreadable::Malformed("a compressed section is cut short"));
    };
    if size > limit {
        return Err(Unreadable::TooLarge("a decompressed section", limit));
    }
    let written = if method == zlib {
        expand(ZlibDecoder::new(data), data.len(), limit, out)?
    } else if method == Some(elf::ELFCOMPRESS_ZSTD.into()) {
        expand(zstd::Decoder::with_buffer(data)?, data.len(), limit, out)?
    } else {
        return Err(Unreadable::Malformed(
            "a section has an unknown compression",
        ));
    };
    if written != size {
        return Err(Unreadable::Malformed(
            "a compressed section has the wrong size",
        ));
    }
    Ok(())
}
