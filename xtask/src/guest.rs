//! What a guest boots: one of Debian's kernels, and a root file system in memory.

use std::fs;
use std::path::{Path, PathBuf};

use crate::arch::Arch;
use crate::debian::Archive;
use crate::shell::{Result, Run, command, fresh, program, root};
use crate::{cross, debian};

/// Modules that tests may load, from `/modules/NAME.ko`.
const MODULES: [&str; 5] = ["brd", "dummy", "fuse", "loop", "overlay"];

/// What the programs in an arm64 guest need of the cross compiler's libraries.
const ARM64_LIBRARIES: [&str; 4] = ["libc.so.6", "libgcc_s.so.1", "libm.so.6", "libstdc++.so.6"];
const ARM64_LOADER: &str = "ld-linux-aarch64.so.1";

const PYTHON: &str = "/usr/bin/python3.11";
/// Each package with the file that a guest needs of it.
const ARM64_PYTHON: [(&str, &str); 3] = [
    ("python3.11-minimal", PYTHON),
    ("libexpat1", "/lib/aarch64-linux-gnu/libexpat.so.1"),
    ("zlib1g", "/lib/aarch64-linux-gnu/libz.so.1"),
];

pub struct Kernel {
    pub arch: Arch,
    pub series: &'static str,
}

impl Kernel {
    /// The folder with its `vmlinuz` and its `modules`.
    pub fn fetch(&self) -> Result<PathBuf> {
        let Self { arch, series } = *self;
        let name = match arch {
            Arch::X86_64 => format!("linux-{series}"),
            Arch::Arm64 => format!("linux-{series}-arm64"),
        };
        // As in 6.1.0-40 and 6.12.57+deb12.
        let pattern = format!(
            r"^linux-image-{}\.[0-9]+(-[0-9]+|\+[a-z0-9+]+)-cloud-{}$",
            series.replace('.', r"\."),
            arch.debian_name()
        );
        let archive = if series == "5.10" {
            Archive::Bullseye
        } else {
            Archive::Own(arch)
        };
        debian::fetch(&name, archive, &pattern, |work| {
            let shell = |script: &str, file: &str| {
                let mut shell = command("sh -c");
                shell.args([script, file]).current_dir(work).run()
            };
            shell(
                "mkdir kept/modules && mv package/boot/vmlinuz-* kept/vmlinuz",
                "",
            )?;
            for module in MODULES {
                let found = command("find package -name")
                    .arg(format!("{module}.ko*"))
                    .current_dir(work)
                    .read()?;
                // One that is built in has no file.
                if let Some(file) = found.lines().next() {
                    let unpack = "xz --decompress --force --stdout \"$0\"";
                    shell(&format!("{unpack} > kept/modules/{module}.ko"), file)?;
                }
            }
            Ok(())
        })
    }
}

fn busybox(arch: Arch) -> Result<PathBuf> {
    if arch == Arch::X86_64 {
        return Ok("/bin/busybox".into());
    }
    let folder = debian::fetch(
        "busybox-arm64",
        Archive::Own(arch),
        "^busybox-static$",
        |work| {
            let (from, to) = (work.join("package/bin/busybox"), work.join("kept/busybox"));
            Ok(fs::rename(from, to)?)
        },
    )?;
    Ok(folder.join("busybox"))
}

/// A root file system under construction. Files keep the paths that they have on the host, since
/// those are compiled into the tests.
pub struct Image(PathBuf);

impl Image {
    pub fn new(folder: PathBuf, arch: Arch) -> Result<Self> {
        fresh(&folder)?;
        let image = Self(folder);
        image.copy(&busybox(arch)?, Path::new("/bin/busybox"))?;
        image.copy(&root().join("xtask/guest/init"), Path::new("/init"))?;
        if arch == Arch::Arm64 {
            let libraries = ARM64_LIBRARIES.map(|name| ("/lib/aarch64-linux-gnu", name));
            for (folder, name) in libraries.into_iter().chain([("/lib", ARM64_LOADER)]) {
                let from = Path::new(cross::LIBRARIES).join(name);
                image.copy(&from, &Path::new(folder).join(name))?;
            }
        }
        Ok(image)
    }

    /// Debian's Python, with the one part of its library that it cannot start without.
    pub fn add_python(&self, arch: Arch) -> Result {
        for path in [
            PYTHON,
            "/usr/lib/python3.11/encodings",
            "/usr/lib/python3.11/os.py",
        ]
        .map(Path::new)
        {
            if arch == Arch::X86_64 || path != Path::new(PYTHON) {
                self.copy(path, path)?;
            }
        }
        if arch == Arch::Arm64 {
            for (package, path) in ARM64_PYTHON {
                let keep = |work: &Path| {
                    let file = work.join("package").join(&path[1..]);
                    Ok(fs::copy(file, work.join("kept/file")).map(drop)?)
                };
                let folder = debian::fetch(
                    &format!("{package}-arm64"),
                    Archive::Own(arch),
                    &format!("^{package}$"),
                    keep,
                )?;
                self.copy(&folder.join("file"), Path::new(path))?;
            }
        }
        Ok(())
    }

    fn place(&self, path: &Path) -> Result<PathBuf> {
        let place = self.0.join(path.strip_prefix("/")?);
        fs::create_dir_all(place.parent().ok_or("a file needs a name")?)?;
        Ok(place)
    }

    pub fn write(&self, path: &str, contents: &str) -> Result {
        Ok(fs::write(self.place(Path::new(path))?, contents)?)
    }

    /// Copies a file with the libraries that it needs, or all that a folder holds.
    pub fn copy(&self, from: &Path, to: &Path) -> Result {
        if from.is_dir() {
            for entry in fs::read_dir(from)? {
                let name = entry?.file_name();
                self.copy(&from.join(&name), &to.join(&name))?;
            }
            return Ok(());
        }
        fs::copy(from, self.place(to)?).map_err(|error| format!("{}: {error}", from.display()))?;
        self.add_libraries_of(from)
    }

    /// Leaves the symbols out, as a guest takes long to unpack them.
    pub fn copy_stripped(&self, path: &Path, options: &str) -> Result {
        command(&format!("llvm-strip {options} -o"))
            .arg(self.place(path)?)
            .arg(path)
            .run()?;
        self.add_libraries_of(path)
    }

    fn add_libraries_of(&self, file: &Path) -> Result {
        // It fails for all but the dynamic programs of this processor.
        let listing = program("ldd").arg(file).output()?.stdout;
        for library in String::from_utf8_lossy(&listing)
            .split_whitespace()
            .map(Path::new)
        {
            if library.is_absolute() && library.is_file() && !self.place(library)?.exists() {
                fs::copy(library, self.place(library)?)?;
            }
        }
        Ok(())
    }

    pub fn pack(&self) -> Result<PathBuf> {
        let archive = self.0.with_extension("cpio");
        let script =
            "chmod -R a+rX . && find . | cpio --quiet --create --format=newc --owner=0:0 > \"$0\"";
        command("sh -c")
            .arg(script)
            .arg(&archive)
            .current_dir(&self.0)
            .run()?;
        Ok(archive)
    }
}
