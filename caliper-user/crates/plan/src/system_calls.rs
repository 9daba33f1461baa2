//! The system calls that `--syscall` chooses.

use std::collections::BTreeSet;

use anyhow::Result;
use caliper_base::error::usage;
use caliper_base::suggest;
use caliper_common::config::system_call::COUNT;
use caliper_sys::system_calls::name;

use super::glob;

#[derive(Clone, Debug, Default)]
pub struct SystemCalls {
    /// As they were typed.
    pub patterns: Vec<String>,
    /// Rising. Each one's index is its site.
    pub numbers: Vec<usize>,
}

impl SystemCalls {
    /// Each text is a list of globs, as strace takes one.
    pub fn choose(texts: &[String]) -> Result<Self> {
        let mut numbers = BTreeSet::new();
        for text in texts {
            let patterns = text.split(if text.contains('{') { '\n' } else { ',' });
            for pattern in patterns.map(str::trim) {
                let glob = glob::compile([pattern])?;
                let mut matches = (0..COUNT)
                    .filter(|&number| glob.is_match(name(number)))
                    .peekable();
                if matches.peek().is_none() {
                    let advice = "give its name as strace prints it, or a glob such as 'epoll_*'";
                    return Err(usage(
                        format!("`{pattern}` matches no system call of this processor"),
                        suggest::hint(pattern, (0..COUNT).map(name), advice),
                    ));
                }
                numbers.extend(matches);
            }
        }
        Ok(Self {
            patterns: texts.to_vec(),
            numbers: Vec::from_iter(numbers),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(text: &str) -> Result<Vec<String>> {
        let numbers = SystemCalls::choose(&[text.to_owned()])?.numbers;
        Ok(numbers.into_iter().map(name).collect())
    }

    #[test]
    fn globs_and_lists_choose_each_call_once() {
        for text in ["f*sync", "fsync, fdatasync,fsync", "{fsync,fdatasync}"] {
            assert_eq!(chosen(text).unwrap(), ["fsync", "fdatasync"], "{text}");
        }
        let error = chosen("read,fsink").unwrap_err().to_string();
        assert!(error.contains("`fsink` matches no system call"), "{error}");
    }
}
