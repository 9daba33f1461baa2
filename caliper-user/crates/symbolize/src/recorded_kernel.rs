//! Names for the kernel of a recording, which may be another build than the running one, or the same
//! one at other addresses.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use caliper_model::Note;

use super::kallsyms::{self, Kallsyms};

const RUNNING: &str = "/proc/kallsyms";

#[derive(Clone, Debug, Default)]
pub struct RecordedKernel {
    pub build_id: Option<Vec<u8>>,
    pub release: String,
    /// A symbol, and where it was.
    pub landmark: Option<(String, u64)>,
    /// Where perf may have saved a copy of `/proc/kallsyms` for that build.
    pub saved_symbols: Option<PathBuf>,
}

pub(super) enum KernelNames {
    /// It is the running kernel, still at the same addresses.
    Running,
    /// Those of its core, and how far above the recording's addresses they are.
    Moved(Kallsyms, u64),
    Unknown(Note),
}

impl RecordedKernel {
    pub(super) fn names(&self, running_build: Option<&[u8]>) -> KernelNames {
        let is_running_build = match (&self.build_id, running_build) {
            (Some(recorded), Some(running)) => recorded.starts_with(running),
            _ => self.release == caliper_sys::host::uname().release,
        };
        let running = is_running_build.then_some(Path::new(RUNNING));
        let from = |path: &Path| match self.distance_in(path)? {
            0 if Some(path) == running => Some(KernelNames::Running),
            distance => {
                let table = Kallsyms::read(open(path)?, &mut Vec::new()).ok()?;
                Some(KernelNames::Moved(table, distance))
            }
        };
        let found = running
            .into_iter()
            .chain(self.saved_symbols.as_deref())
            .find_map(from);
        found.unwrap_or_else(|| {
            let message = "kernel functions have no names, because the symbols of the recorded kernel are \
                not to be had here: read the file as root on that kernel, or bring them with `perf archive`";
            KernelNames::Unknown(Note::warning("kernel_symbols_hidden", message))
        })
    }

    /// `None` if the file or the recording hides the landmark's address.
    fn distance_in(&self, path: &Path) -> Option<u64> {
        let (symbol, recorded) = self
            .landmark
            .as_ref()
            .filter(|(_, address)| *address != 0)?;
        let (mut file, mut line) = (open(path)?, Vec::new());
        while file.read_until(b'\n', &mut line).ok()? > 0 {
            if let Some((address, name)) = kallsyms::parse(&line)
                && name.trim_ascii_end() == symbol.as_bytes()
            {
                return (address != 0).then(|| address.wrapping_sub(*recorded));
            }
            line.clear();
        }
        None
    }
}

fn open(path: &Path) -> Option<impl BufRead> {
    const MOST_BYTES: u64 = 256 << 20;
    let file = path.is_file().then(|| File::open(path).ok())??;
    Some(BufReader::new(std::io::Read::take(file, MOST_BYTES)))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn saved_symbols_of_another_boot_are_moved_to_the_recordings_addresses() {
        let mut saved = tempfile::NamedTempFile::new().unwrap();
        saved
            .write_all(b"5000 T _text\n5000 T _stext\n5100 T work\n5200 T _etext\n")
            .unwrap();
        let recorded = RecordedKernel {
            landmark: Some(("_text".into(), 0x9000)),
            saved_symbols: Some(saved.path().into()),
            ..RecordedKernel::default()
        };
        let KernelNames::Moved(table, distance) = recorded.names(None) else {
            panic!("the symbols were not used");
        };
        assert_eq!(
            table.find(0x9108u64.wrapping_add(distance)),
            Some((0x5100, &b"work"[..]))
        );
        assert!(matches!(
            RecordedKernel::default().names(None),
            KernelNames::Unknown(_)
        ));
    }
}
