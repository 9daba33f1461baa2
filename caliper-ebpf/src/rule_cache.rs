//! Looks unwind rules up, in a cache of this CPU's and then in the tables.

use caliper_common::rule::Rule;
use caliper_common::table::{Mapping, Mappings, NO_FILE, RANGE_BYTES, RangeKey, find_rule};

use crate::maps::{NODES, RANGES, lookup};

const CACHED_RULES: usize = 1024;

/// The rules that this CPU has looked up lately. A file's number is never reused, so an entry
/// stays true for good.
#[repr(C)]
pub struct RuleCache {
    /// That of the previous frame of this walk.
    mapping: Mapping,
    /// Each is a file's number and a code offset in one word, and then the rule's bits.
    entries: [[u64; 2]; CACHED_RULES],
}

impl RuleCache {
    /// Call it before each walk.
    #[inline(always)]
    pub fn forget_mapping(&mut self) {
        self.mapping = Mapping::PADDING;
    }

    #[inline(always)]
    pub fn rule_at(&mut self, mappings: &Mappings, address: u64) -> Rule {
        if !self.is_near(address) && !find_mapping(mappings, address, &mut self.mapping) {
            return Rule::MISSING;
        }
        if self.mapping.file == NO_FILE {
            return Rule::UNKNOWN;
        }
        let (key, entry) = self.entry(address);
        if entry[0] != key {
            let rule = search_table((key >> 32) as u32, key as u32);
            if rule == Rule::MISSING.bits() {
                return Rule::MISSING;
            }
            *entry = [key, rule.into()];
        }
        Rule::from_bits(entry[1] as u32)
    }

    #[inline(always)]
    pub fn cached(&mut self, address: u64) -> Option<Rule> {
        if !self.is_near(address) {
            return None;
        }
        let (key, entry) = self.entry(address);
        (entry[0] == key).then(|| Rule::from_bits(entry[1] as u32))
    }

    /// Makes [`Self::cached`] stay on the address's side of these ranges, which a runtime walks through.
    #[inline(never)]
    pub fn keep_clear(&mut self, ranges: &[[u64; 2]; 2], address: u64) {
        for &[start, bytes] in ranges {
            let (mapping, end) = (&mut self.mapping, start.wrapping_add(bytes));
            if address < start {
                mapping.end = mapping.end.min(start);
            } else if end > mapping.start {
                mapping.code_offset = mapping
                    .code_offset
                    .wrapping_add((end - mapping.start) as u32);
                mapping.start = end;
            }
        }
    }

    /// Whether [`Self::rule_at`] has found the address in code that has no file.
    #[inline(always)]
    pub fn is_anonymous(&self, address: u64) -> bool {
        self.mapping.file == NO_FILE && self.is_near(address)
    }

    #[inline(always)]
    fn is_near(&self, address: u64) -> bool {
        (self.mapping.start..self.mapping.end).contains(&address)
    }

    /// The key of an address in [`Self::mapping`], and the one entry that may have it.
    #[inline(always)]
    fn entry(&mut self, address: u64) -> (u64, &mut [u64; 2]) {
        let Mapping {
            start,
            code_offset,
            file,
            ..
        } = self.mapping;
        let code_offset = code_offset.wrapping_add(address.wrapping_sub(start) as u32);
        let key = u64::from(file) << 32 | u64::from(code_offset);
        let index = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHED_RULES.ilog2());
        (key, &mut self.entries[index as usize])
    }
}

#[inline(never)]
fn find_mapping(mappings: &Mappings, address: u64, found: &mut Mapping) -> bool {
    mappings
        .find(address)
        .map(|mapping| *found = *mapping)
        .is_some()
}

/// The bits of the rule.
#[inline(never)]
fn search_table(file: u32, code_offset: u32) -> u32 {
    let range = code_offset / RANGE_BYTES;
    let Some(&table) = lookup(&RANGES, &RangeKey { file, range }) else {
        return Rule::MISSING.bits();
    };
    let rule = find_rule(table, code_offset % RANGE_BYTES, |key| lookup(&NODES, key));
    rule.unwrap_or(Rule::MISSING).bits()
}
