//! HotSpot's numbers of one to five bytes.

#[derive(Clone)]
pub struct Stream<'a> {
    bytes: std::slice::Iter<'a, u8>,
    /// From Java 20 on, no byte of a number is 0.
    excluded: u32,
}

impl<'a> Stream<'a> {
    pub fn new(bytes: &'a [u8], major: u32) -> Self {
        Self {
            bytes: bytes.iter(),
            excluded: (major >= 20).into(),
        }
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.bytes.next().copied()
    }

    /// A byte below 192 is the last. Each counts 64 times as much as the one before.
    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for place in 0..5 {
            let byte = u32::from(self.byte()?);
            sum = sum.wrapping_add(byte.checked_sub(self.excluded)? << (6 * place));
            if byte < 192 {
                break;
            }
        }
        Some(sum)
    }

    pub fn signed(&mut self) -> Option<i32> {
        let value = self.unsigned()?;
        Some((value >> 1).cast_signed() ^ -(value & 1).cast_signed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_coded_one_higher_from_java_20_on() {
        let bytes = [5, 191, 192, 1, 200, 255, 3];
        let all = |major| {
            let mut stream = Stream::new(&bytes, major);
            Vec::from_iter(std::iter::from_fn(|| stream.unsigned()))
        };
        assert_eq!(all(17), [5, 191, 192 + 64, 200 + 255 * 64 + 3 * 4096]);
        assert_eq!(all(21), [4, 190, 191, 199 + 254 * 64 + 2 * 4096]);
        assert_eq!(Stream::new(&[5], 17).signed(), Some(-3));
    }
}
