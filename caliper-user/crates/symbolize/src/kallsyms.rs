//! `/proc/kallsyms`, with the core kernel's hundred thousand symbols in little memory.

use std::io::{self, BufRead};
use std::ops::Range;

pub(super) struct Kallsyms {
    /// The core kernel's code.
    pub core: Range<u64>,
    /// Its symbols by address: the distance from the start, and the place of the name in `names`.
    symbols: Vec<(u32, u32)>,
    /// Each ends in a newline.
    names: Vec<u8>,
}

impl Kallsyms {
    /// The lines of modules, BPF programs and trampolines go to `others`.
    pub fn read(mut file: impl BufRead, others: &mut Vec<u8>) -> io::Result<Self> {
        let mut line = Vec::new();
        let mut names = Vec::new();
        let mut core = 0..0;
        let mut all = Vec::new();
        while file.read_until(b'\n', &mut line)? > 0 {
            if line.ends_with(b"]\n") {
                others.extend(&line);
            } else if let Some((address, name)) = parse(&line) {
                match name {
                    b"_stext\n" => core.start = address,
                    b"_etext\n" => core.end = address,
                    _ => {}
                }
                all.push((address, names.len() as u32));
                names.extend(name);
            }
            line.clear();
        }
        if core.start == 0 || core.is_empty() {
            return Err(io::Error::other("it hides its addresses"));
        }
        let inside = all.into_iter().filter(|(at, _)| core.contains(at));
        let mut symbols: Vec<_> = inside
            .filter_map(|(at, name)| Some((u32::try_from(at - core.start).ok()?, name)))
            .collect();
        // Of the names of one address, the kernel lists the best first.
        symbols.sort_by_key(|symbol| symbol.0);
        symbols.dedup_by_key(|symbol| symbol.0);
        symbols.shrink_to_fit();
        names.shrink_to_fit();
        Ok(Self {
            core,
            symbols,
            names,
        })
    }

    /// The start and the name of the core kernel's function at an address.
    pub fn find(&self, address: u64) -> Option<(u64, &[u8])> {
        let distance = self
            .core
            .contains(&address)
            .then(|| address - self.core.start)?;
        let after = (self.symbols).partition_point(|symbol| u64::from(symbol.0) <= distance);
        let &(start, name) = self.symbols[..after].last()?;
        let name = self.names[name as usize..]
            .split(|&byte| byte == b'\n')
            .next()?;
        Some((self.core.start + u64::from(start), name))
    }
}

/// `ADDRESS TYPE NAME`. The name keeps its newline.
pub(super) fn parse(line: &[u8]) -> Option<(u64, &[u8])> {
    let (address, rest) = line.split_at(memchr::memchr(b' ', line)?);
    let address = u64::from_str_radix(str::from_utf8(address).ok()?, 16).ok()?;
    Some((address, rest.get(3..).filter(|name| name.ends_with(b"\n"))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_the_last_name_before_it_and_only_in_the_core() {
        let text = "0 A fixed\n1000 T _stext\n1040 T alpha\n1040 t alias\n1020 T early\n\
                    2000 T _etext\n3000 D data\n9000 t probe\t[module]\nbroken\n";
        let mut others = Vec::new();
        let table = Kallsyms::read(text.as_bytes(), &mut others).unwrap();
        assert_eq!(table.find(0x103f), Some((0x1020, &b"early"[..])));
        assert_eq!(table.find(0x1fff), Some((0x1040, &b"alpha"[..])));
        assert_eq!([table.find(0xfff), table.find(0x3000)], [None, None]);
        assert_eq!(others, b"9000 t probe\t[module]\n");
        assert!(Kallsyms::read(&b"0 T _stext\n0 T _etext\n"[..], &mut others).is_err());
    }
}
