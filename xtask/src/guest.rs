//! What a guest boots: one of Debian's kernels, and a root file system in memory.

use std::fs;
use std::path::{Path, PathBuf};

use crate::setup;
use crate::shell::{Result, Run, command, fresh, program, root, tools};

/// Modules that tests may load, from `/modules/NAME.ko`.
const MODULES: [&str; 5] = ["brd", "dummy", "fuse", "loop", "overlay"];

pub struct Kernel {
    pub series: &'static str,
    /// Matches the names of its packages.
    packages: &'static str,
}

pub const KERNELS: [Kernel; 2] = [
    Kernel {
        series: "6.1",
        packages: r"^linux-image-6\.1\.0-[0-9]+-cloud-amd64$",
    },
    Kernel {
        series: "6.12",
        packages: r"^linux-image-6\.12\.[0-9]+\+[a-z0-9+]+-cloud-amd64$",
    },
];

impl Kernel {
    /// The folder with its `vmlinuz` and its `modules`. The package is unpacked, never installed.
    pub fn fetch(&self) -> Result<PathBuf> {
        let folder = tools().join(format!("linux-{}", self.series));
        if folder.exists() {
            return Ok(folder);
        }
        let work = tools().join(format!("download-{}", std::process::id()));
        fresh(&work)?;
        self.download(&work)
            .or_else(|_| setup::update_package_lists().and_then(|()| self.download(&work)))?;
        command("sh -c").arg("dpkg-deb --extract ./*.deb package && mkdir -p kernel/modules && mv package/boot/vmlinuz-* kernel/vmlinuz").current_dir(&work).run()?;
        for module in MODULES {
            let found = command("find package -name")
                .arg(format!("{module}.ko*"))
                .current_dir(&work)
                .read()?;
            // One that is built in has no file.
            if let Some(file) = found.lines().next() {
                let script =
                    format!("xz --decompress --force --stdout \"$0\" > kernel/modules/{module}.ko");
                command("sh -c")
                    .args([&script, file])
                    .current_dir(&work)
                    .run()?;
            }
        }
        fs::rename(work.join("kernel"), &folder)?;
        fs::remove_dir_all(work)?;
        Ok(folder)
    }

    fn download(&self, folder: &Path) -> Result {
        let found = command("apt-cache search --names-only")
            .arg(self.packages)
            .read()?;
        let numbers = |name: &&str| -> Vec<u32> {
            name.split(|c: char| !c.is_ascii_digit())
                .filter_map(|it| it.parse().ok())
                .collect()
        };
        let newest = found
            .lines()
            .filter_map(|line| line.split(' ').next())
            .max_by_key(numbers);
        let package = newest.ok_or(format!(
            "apt knows no cloud kernel of the {} series; Debian 12 has both",
            self.series
        ))?;
        command("apt-get --quiet download")
            .arg(package)
            .current_dir(folder)
            .run()
    }
}

/// A root file system under construction. Files keep the paths that they have on the host, since
/// those are compiled into the tests.
pub struct Image(PathBuf);

impl Image {
    pub fn new(folder: PathBuf) -> Result<Self> {
        fresh(&folder)?;
        let image = Self(folder);
        image.copy(Path::new("/bin/busybox"), Path::new("/bin/busybox"))?;
        image.copy(&root().join("xtask/guest/init"), Path::new("/init"))?;
        Ok(image)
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
    pub fn copy_stripped(&self, path: &Path) -> Result {
        command("strip -o").arg(self.place(path)?).arg(path).run()?;
        self.add_libraries_of(path)
    }

    fn add_libraries_of(&self, file: &Path) -> Result {
        // It fails for a static program and for any other file, which need none.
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
