//! Command lines.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Anything that can be a word of a command line.
pub trait Word {
    fn word(&self) -> OsString;
}

macro_rules! words_from {
    ($convert:expr, $($kind:ty),*) => {$(
        impl Word for $kind {
            fn word(&self) -> OsString {
                $convert(self).into()
            }
        }
    )*};
}
words_from!(ToString::to_string, str, String, i32, u32, u64, usize, f64);
words_from!(ToOwned::to_owned, Path, PathBuf, OsString, std::ffi::OsStr);

impl<T: Word + ?Sized> Word for &T {
    fn word(&self) -> OsString {
        (**self).word()
    }
}

/// A command line out of strings, paths and numbers, which it only borrows.
macro_rules! args {
    ($($word:expr),* $(,)?) => { vec![$($crate::support::Word::word(&$word)),*] };
}
pub(crate) use args;
