//! Finds the offsets of struct fields in the kernel's BTF.

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;

pub const KERNEL_BTF: &str = "/sys/kernel/btf/vmlinux";

const MAGIC: u32 = 0xeb9f;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const TYPEDEF: u32 = 8;
/// How deep anonymous members and typedefs may nest.
const MAX_NESTING: u32 = 16;
/// How many members one search may look at; the kernel's largest struct has a few hundred.
const MAX_MEMBERS_SEARCHED: u32 = 1 << 16;

pub struct Btf<'a> {
    strings: &'a [u8],
    /// Type N is at index N - 1.
    types: Vec<Type<'a>>,
    structs: FxHashMap<&'a [u8], u32>,
    tracepoints: Vec<&'a [u8]>,
}

#[derive(Clone, Copy)]
struct Type<'a> {
    info: u32,
    size_or_type: u32,
    data: &'a [u8],
}

impl Type<'_> {
    fn kind(&self) -> u32 {
        self.info >> 24 & 0x1f
    }

    /// A typedef, `volatile`, `const`, `restrict` or a type tag.
    fn is_alias(&self) -> bool {
        matches!(self.kind(), 8..=11 | 18)
    }
}

fn word(bytes: &[u8], index: usize) -> Result<u32> {
    let bytes = bytes.get(index * 4..).and_then(<[u8]>::first_chunk);
    Ok(u32::from_le_bytes(*bytes.context("it is cut short")?))
}

impl<'a> Btf<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        ensure!(word(file, 0)? & 0xffff == MAGIC, "it is not BTF");
        let section = |index: usize| -> Result<&'a [u8]> {
            let start = word(file, 1)? as usize + word(file, index)? as usize;
            let range = start..start + word(file, index + 1)? as usize;
            file.get(range).context("a section lies past its end")
        };
        let mut rest = section(2)?;
        let mut btf = Self {
            strings: section(4)?,
            types: Vec::new(),
            structs: FxHashMap::default(),
            tracepoints: Vec::new(),
        };
        while !rest.is_empty() {
            let name = word(rest, 0)?;
            let info = word(rest, 1)?;
            let size_or_type = word(rest, 2)?;
            let kind = info >> 24 & 0x1f;
            let count = (info & 0xffff) as usize;
            let length = match kind {
                1 | 14 | 17 => 4,
                3 => 12,
                STRUCT | UNION | 15 | 19 => 12 * count,
                6 | 13 => 8 * count,
                2 | 7..=12 | 16 | 18 => 0,
                _ => bail!("it has a type of unknown kind {kind}"),
            };
            let data;
            (data, rest) = rest[12..]
                .split_at_checked(length)
                .context("it is cut short")?;
            btf.types.push(Type {
                info,
                size_or_type,
                data,
            });
            if kind == STRUCT {
                let id = btf.types.len() as u32;
                btf.structs.entry(btf.string(name)).or_insert(id);
            } else if kind == TYPEDEF {
                (btf.tracepoints).extend(btf.string(name).strip_prefix(b"btf_trace_"));
            }
        }
        Ok(btf)
    }

    /// Whether a program can be typed for the tracepoint.
    pub fn has_tracepoint(&self, name: &str) -> bool {
        self.tracepoints.contains(&name.as_bytes())
    }

    /// The offset in bits of `struct.field.field`.
    pub fn bit_offset(&self, path: &str) -> Result<u32> {
        let missing = || format!("it has no {path}");
        let mut names = path.split('.').map(str::as_bytes);
        let outer = names.next().and_then(|name| self.structs.get(name));
        let mut id = *outer.with_context(missing)?;
        let mut bits = 0u32;
        for name in names {
            let mut budget = MAX_MEMBERS_SEARCHED;
            let (offset, inner) = (self.member(id, name, 0, &mut budget)).with_context(missing)?;
            bits = bits.wrapping_add(offset);
            id = inner;
        }
        Ok(bits)
    }

    /// The offset in bits and the type of a member, which may be inside an anonymous one.
    fn member(&self, id: u32, name: &[u8], depth: u32, budget: &mut u32) -> Option<(u32, u32)> {
        let outer = self.types.get(id.checked_sub(1)? as usize)?;
        if depth > MAX_NESTING {
            return None;
        }
        if outer.is_alias() {
            return self.member(outer.size_or_type, name, depth + 1, budget);
        }
        if !matches!(outer.kind(), STRUCT | UNION) {
            return None;
        }
        // With the kind flag, the top byte of an offset is the width of a bit field.
        let mask = if outer.info >> 31 == 1 { 0xff_ffff } else { !0 };
        outer.data.chunks_exact(12).find_map(|member| {
            *budget = budget.checked_sub(1)?;
            let inner = word(member, 1).ok()?;
            let offset = word(member, 2).ok()? & mask;
            match self.string(word(member, 0).ok()?) {
                b"" => {
                    let (within, found) = self.member(inner, name, depth + 1, budget)?;
                    Some((offset.wrapping_add(within), found))
                }
                own => (own == name).then_some((offset, inner)),
            }
        })
    }

    fn string(&self, offset: u32) -> &'a [u8] {
        // The kernel limits names to 512 bytes.
        let rest = self.strings.get(offset as usize..).unwrap_or_default();
        let length = rest.iter().take(512).take_while(|&&byte| byte != 0).count();
        &rest[..length]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// `struct outer { int first; const union { struct inner named; }; }`, where
    /// `struct inner { int last; }`, with the given offsets.
    fn encode([first, anonymous, named, last]: [u32; 4]) -> Vec<u8> {
        let strings = b"\0outer\0first\0named\0inner\0last\0";
        let types: &[&[u32]] = &[
            &[0, 1 << 24, 4, 32],
            &[19, 1 << 31 | STRUCT << 24 | 1, 4, 25, 1, 3 << 24 | last],
            &[0, UNION << 24 | 1, 4, 13, 2, named],
            &[0, 10 << 24, 3],
            &[1, STRUCT << 24 | 2, 64, 7, 1, first, 0, 4, anonymous],
        ];
        let types = types.concat();
        let length = types.len() as u32 * 4;
        let header = [1 << 16 | MAGIC, 24, 0, length, length, strings.len() as u32];
        let words = header.iter().chain(&types).flat_map(|w| w.to_le_bytes());
        words.chain(*strings).collect()
    }

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn nested_offsets_add_up(offsets in prop::array::uniform4(0..1u32 << 20)) {
            let file = encode(offsets);
            let btf = Btf::parse(&file).unwrap();
            prop_assert_eq!(btf.bit_offset("outer.first").unwrap(), offsets[0]);
            prop_assert_eq!(btf.bit_offset("outer.named.last").unwrap(), offsets[1..].iter().sum::<u32>());
            prop_assert!(btf.bit_offset("outer.last").is_err());
        }

        #[test]
        fn a_file_that_is_cut_short_is_refused(length in 0..encode([0; 4]).len()) {
            prop_assert!(Btf::parse(&encode([0; 4])[..length]).is_err());
        }

        #[test]
        fn damage_never_yields_a_field_that_is_not_named(at in 24..124usize, byte: u8) {
            let mut file = encode([0, 64, 0, 8]);
            file[at] = byte;
            let found = Btf::parse(&file).and_then(|btf| btf.bit_offset("outer.named.absent"));
            prop_assert!(found.is_err());
        }
    }
}
