use super::{Stub, StubTarget};

const BTI_C: u32 = 0xd503_245f;
const NOP: u32 = 0xd503_201f;
const BR_X17: u32 = 0xd61f_0220;

pub fn instructions(address: u64, code: &[u8]) -> Vec<(u64, Option<u64>)> {
    let describe = |(word, at): (u32, u64)| {
        let at = address.wrapping_add(at);
        (at, branch_offset(word).map(|by| at.wrapping_add_signed(by)))
    };
    words(code).zip((0..).step_by(4)).map(describe).collect()
}

/// A stub takes 16 to 32 bytes, by the linker and by whether it has a landing pad and checks a
/// signature. Each ends in an indirect jump and any padding.
pub fn stubs(address: u64, section: &[u8]) -> Vec<Stub> {
    let words: Vec<u32> = words(section).collect();
    let is_jump = |word: u32| word & !0x3e0 == BR_X17 & !0x3e0;
    let goes_on = |&last: &u32, &next: &u32| next == NOP || !(is_jump(last) || last == NOP);
    let mut start = 0;
    let stub = |code: &[u32]| {
        let place = start..start + 4 * code.len();
        start = place.end;
        let slot = slot(address.wrapping_add(place.start as u64), code);
        (place, slot.map(StubTarget::Slot))
    };
    words.chunk_by(goes_on).map(stub).collect()
}

/// The address that `adrp x16, PAGE; ldr x17, [x16, #OFFSET]` at the start of a stub reads.
fn slot(address: u64, code: &[u32]) -> Option<u64> {
    let (address, code) = match code {
        [BTI_C, rest @ ..] => (address.wrapping_add(4), rest),
        _ => (address, code),
    };
    let &[page, load] = code.first_chunk()?;
    (page & 0x9f00_001f == 0x9000_0010 && load & 0xffc0_03ff == 0xf940_0211).then(|| {
        let pages = signed(page, 5, 19) << 2 | i64::from(page >> 29 & 3);
        let offset = i64::from(load >> 10 & 0xfff) * 8;
        (address & !0xfff).wrapping_add_signed((pages << 12) + offset)
    })
}

fn branch_offset(word: u32) -> Option<i64> {
    let words = match word >> 24 {
        // b, bl
        top if top & 0x7c == 0x14 => signed(word, 0, 26),
        // b.COND, cbz, cbnz
        top if top == 0x54 || top & 0x7e == 0x34 => signed(word, 5, 19),
        // tbz, tbnz
        top if top & 0x7e == 0x36 => signed(word, 5, 14),
        _ => return None,
    };
    Some(4 * words)
}

/// The field of so many `bits` whose lowest is bit `low`.
fn signed(word: u32, low: u32, bits: u32) -> i64 {
    i64::from((word << (32 - low - bits)) as i32 >> (32 - bits))
}

fn words(code: &[u8]) -> impl Iterator<Item = u32> {
    code.as_chunks().0.iter().copied().map(u32::from_le_bytes)
}
