//! Settings files: `.caliperinit` and measurement files. Both are flat TOML, keyed by option name.

use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use caliper_base::error::usage;
use caliper_base::suggest;
use caliper_sys::user::{as_invoker, invoker_uid, sudo_invoker};
use toml::de::{DeTable, DeValue};

const INIT_FILE: &str = ".caliperinit";
const LARGEST_FILE: u64 = 64 << 10;

/// How to sample. With [`STYLE_KEYS`], all that a `.caliperinit` may set.
pub const SAMPLING_KEYS: [&str; 10] = [
    "sampling-spec",
    "collector",
    "unwind",
    "no-runtimes",
    "min-wait",
    "max-slowdown",
    "switch-interval",
    "fprof-sampling-spec",
    "dcache-sampling-spec",
    "cstack-sampling-spec",
];
/// How a report looks.
pub const STYLE_KEYS: [&str; 11] = [
    "report-details",
    "group-by",
    "thread",
    "module-include",
    "module-exclude",
    "frames",
    "sort-by",
    "summary-cutoff",
    "top",
    "width",
    "no-pager",
];

/// Options that no file may set, as they choose a program, a path, a user or what is stored.
const FORBIDDEN_KEYS: [&str; 10] = [
    "attach",
    "command",
    "database",
    "kill",
    "output-file",
    "program",
    "record-args",
    "source-path-map",
    "system-wide",
    "user",
];

/// One `key = value` line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub key: &'static str,
    /// Each as it would be typed after the option. Only a list has more than one.
    pub values: Vec<String>,
    /// The file and line.
    pub place: String,
}

impl Setting {
    pub fn flag(&self) -> Result<bool> {
        let message = format!("`{}` is either true or false", self.key);
        (self.single()?.parse()).map_err(|_| usage(message, "give one of the two"))
    }

    pub fn single(&self) -> Result<&str> {
        match self.values.as_slice() {
            [value] => Ok(value),
            _ => Err(usage(
                format!("`{}` takes one value, not a list", self.key),
                "remove the brackets",
            )),
        }
    }
}

/// The settings of the `.caliperinit` in the current folder, or else of the one at home.
pub fn load_init_file() -> Result<Vec<Setting>> {
    let keys = [&SAMPLING_KEYS[..], &STYLE_KEYS].concat();
    let mut paths = vec![PathBuf::from(INIT_FILE)];
    let away = home().filter(|home| std::env::current_dir().ok().as_ref() != Some(home));
    paths.extend(away.map(|home| home.join(INIT_FILE)));
    for path in paths {
        if let Some(bytes) = read_if_trusted(&path) {
            return parse(&path.display().to_string(), &bytes, &keys);
        }
    }
    Ok(Vec::new())
}

/// The invoking user's home folder. `sudo` points `HOME` at root's.
pub fn home() -> Option<PathBuf> {
    let from_environment = || {
        std::env::var_os("HOME")
            .filter(|home| !home.is_empty())
            .map(PathBuf::from)
    };
    sudo_invoker()
        .and_then(|account| account.home.clone())
        .or_else(from_environment)
}

/// Reads a file that the user did not name, unless someone else could have written it.
pub(super) fn read_if_trusted(path: &Path) -> Option<Vec<u8>> {
    let link = as_invoker(|| fs::symlink_metadata(path)).ok()?;
    let is_own =
        |metadata: &Metadata| metadata.uid() == 0 || metadata.uid() == invoker_uid().as_raw();
    let reason = match read(path) {
        Err(error) => error.to_string(),
        Ok((file, _)) if !is_own(&link) || !is_own(&file) => {
            "it belongs to another user".to_owned()
        }
        Ok((file, _)) if file.mode() & 0o022 != 0 => {
            "others can write it (`chmod go-w` mends that)".to_owned()
        }
        Ok((_, bytes)) => return Some(bytes),
    };
    log::warn!("ignoring {}: {reason}", path.display());
    None
}

/// Reads a regular file with the invoking user's rights, up to one byte past the limit.
pub(super) fn read(path: &Path) -> io::Result<(Metadata, Vec<u8>)> {
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = as_invoker(|| {
        fs::File::options()
            .read(true)
            .custom_flags(flags)
            .open(path)
    })?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    Ok((metadata, bytes))
}

/// The settings in the order of their lines. In a key, `_` is as good as `-`.
pub fn parse(file: &str, bytes: &[u8], keys: &[&'static str]) -> Result<Vec<Setting>> {
    let text = decode(file, bytes)?;
    let place = |offset: usize| {
        let line = 1 + text.bytes().take(offset).filter(|&b| b == b'\n').count();
        format!("{file}, line {line}")
    };
    let table = DeTable::parse(&text).map_err(|error| {
        let place = place(error.span().map_or(0, |span| span.start));
        usage(
            format!("{place}: {}", error.message()),
            "the file is TOML, with lines such as: sampling-spec = \"1ms,10%\"",
        )
    })?;
    let mut entries: Vec<_> = table.get_ref().iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    let mut settings: Vec<Setting> = Vec::new();
    for (typed, value) in entries {
        let place = place(typed.span().start);
        let key = known_key(typed.get_ref(), keys, &place)?;
        if settings.iter().any(|earlier| earlier.key == key) {
            return Err(usage(
                format!("{place}: `{key}` is set twice"),
                "remove one of the two lines",
            ));
        }
        let values = match value.get_ref() {
            DeValue::Array(items) => items.iter().map(|item| scalar(item.get_ref())).collect(),
            other => scalar(other).map(|value| vec![value]),
        };
        let values = values.ok_or_else(|| {
            usage(
                format!("{place}: the value of `{key}` is of the wrong type"),
                "give it in quotes, as you would type it after the option",
            )
        })?;
        settings.push(Setting { key, values, place });
    }
    Ok(settings)
}

fn known_key(typed: &str, keys: &[&'static str], place: &str) -> Result<&'static str> {
    let wanted = typed.replace('_', "-");
    if let Some(key) = keys.iter().find(|key| **key == wanted) {
        return Ok(key);
    }
    let listed = format!("this file may set {}", keys.join(", "));
    Err(if FORBIDDEN_KEYS.contains(&wanted.as_str()) {
        usage(
            format!("{place}: `{typed}` cannot be set in a file"),
            format!("give it on the command line; {listed}"),
        )
    } else {
        usage(
            format!("{place}: unknown key `{typed}`"),
            suggest::hint(&wanted, keys, &listed),
        )
    })
}

fn scalar(value: &DeValue) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => {
            let number = i64::from_str_radix(number.as_str(), number.radix()).ok()?;
            Some(number.to_string())
        }
        DeValue::Float(number) => Some(number.as_str().to_owned()),
        DeValue::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    }
}

/// UTF-8 with or without a byte-order mark, or UTF-16 with one, and any kind of line end.
fn decode(file: &str, bytes: &[u8]) -> Result<String> {
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(usage(
            format!("{file} is too large for a settings file"),
            "the limit is 64 KiB",
        ));
    }
    let utf16 = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = units.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok().filter(|_| odd.is_empty())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    let text =
        text.ok_or_else(|| usage(format!("{file} is not UTF-8 text"), "save it as UTF-8"))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
