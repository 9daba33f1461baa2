//! `dist`: a tarball, a Debian package and an RPM package, in `target/dist`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use crate::shell::{Result, Run, command, fresh, program, root, target};
use crate::{bench, setup, sysroot};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/caliper"),
    ("fish", "share/fish/vendor_completions.d/caliper.fish"),
    ("zsh", "share/zsh/site-functions/_caliper"),
];
const UNIT: &str = "lib/systemd/system/caliper-agent.service";
const DOCS: &str = "share/doc/caliper";

pub fn run() -> Result {
    setup::packages("binutils rpm xz-utils")?;
    sysroot::fetch()?
        .ok_or("the packages are linked against an old glibc, which takes micromamba to fetch")?;
    let (binary, folder) = (bench::release_binary()?, target().join("dist"));
    fresh(&folder)?;
    let name = format!("caliper-{VERSION}-{}-linux", std::env::consts::ARCH);
    stage(&binary, &folder.join(&name))?;
    // No entry for the top folder, so that unpacking into /usr/local leaves that one's mode alone.
    let parts = ["bin", "lib", "share"].map(|part| format!("{name}/{part}"));
    let mut tar = command(&format!(
        "tar --owner=0 --group=0 --sort=name -caf {name}.tar.xz"
    ));
    tar.args(parts)
        .env("XZ_OPT", "-T0 -3")
        .current_dir(&folder)
        .run()?;
    let usr = folder.join("package/usr");
    fs::create_dir(folder.join("package"))?;
    fs::rename(folder.join(&name), &usr)?;
    let unit = fs::read_to_string(usr.join(UNIT))?;
    write(
        &usr.join(UNIT),
        unit.replace("/usr/local/bin/", "/usr/bin/"),
    )?;
    rpm(&usr, &folder)?;
    deb(&usr, &folder)?;
    command("sh -c")
        .arg("sha256sum *.tar.xz *.deb *.rpm | tee SHA256SUMS")
        .current_dir(&folder)
        .run()
}

fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result {
    fs::create_dir_all(path.parent().ok_or("a file has no folder")?)?;
    Ok(fs::write(path, contents)?)
}

/// Lays the files out as they go under `/usr/local`.
fn stage(binary: &Path, tree: &Path) -> Result {
    let (caliper, pages) = (tree.join("bin/caliper"), tree.join("share/man/man1"));
    for folder in [&tree.join("bin"), &pages, &tree.join(DOCS)] {
        fs::create_dir_all(folder)?;
    }
    command("strip -o").arg(&caliper).arg(binary).run()?;
    program(&caliper).arg("manual").arg(&pages).run()?;
    command("gzip -9 --no-name --recursive").arg(&pages).run()?;
    for (shell, path) in COMPLETIONS {
        write(
            &tree.join(path),
            program(&caliper).args(["completions", shell]).read()?,
        )?;
    }
    for (from, to) in [
        ("caliper-agent.service", UNIT),
        ("caliper.sysusers", "lib/sysusers.d/caliper.conf"),
    ] {
        write(
            &tree.join(to),
            fs::read(root().join("packaging").join(from))?,
        )?;
    }
    command("cp -r README.md LICENSE-APACHE LICENSE-MIT docs packaging")
        .arg(tree.join(DOCS))
        .run()?;
    write(&tree.join(DOCS).join("THIRD-PARTY"), notices()?)?;
    command("chmod -R u=rwX,go=rX").arg(tree).run()
}

/// The licences of the crates in the binary, and each distinct text that comes with them.
fn notices() -> Result<String> {
    let metadata = command("cargo metadata --locked --format-version 1").read()?;
    let manifests = metadata
        .split("\"manifest_path\":\"")
        .filter_map(|rest| rest.split('"').next());
    let folders: Vec<&Path> = manifests
        .filter_map(|manifest| Path::new(manifest).parent())
        .collect();
    let mut tree = command(
        "cargo tree --locked --package caliper-user --edges normal,no-proc-macro --prefix none --format",
    );
    let tree = tree.arg("{p}\t{l}").read()?;
    let crates = tree
        .lines()
        .filter_map(|line| line.trim_end_matches(" (*)").split_once('\t'));
    let (mut list, mut texts) = (String::new(), BTreeMap::<String, Vec<&str>>::new());
    for (package, licence) in BTreeMap::from_iter(crates) {
        let name = package.replacen(" v", "-", 1);
        if package.starts_with("caliper-") {
            continue;
        }
        let folder = folders.iter().find(|folder| folder.ends_with(&name));
        let folder = folder.ok_or(format!("cannot find the source of {package}"))?;
        writeln!(list, "{package}: {licence}")?;
        for entry in fs::read_dir(folder)?.flatten() {
            let file = entry.file_name().to_string_lossy().to_uppercase();
            if ["LICEN", "COPYING", "NOTICE"]
                .iter()
                .any(|start| file.starts_with(start))
                && let Ok(text) = fs::read_to_string(entry.path())
            {
                texts.entry(text).or_default().push(package);
            }
        }
    }
    for (text, packages) in texts {
        write!(list, "\n==== {} ====\n\n{text}", packages.join(", "))?;
    }
    Ok(list)
}

fn rpm(usr: &Path, folder: &Path) -> Result {
    let definitions = [
        format!("version {VERSION}"),
        format!("tree {}", usr.display()),
        format!("_topdir {}/rpm", folder.display()),
        format!("_rpmdir {}", folder.display()),
        "_rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm".to_owned(),
        "_buildhost localhost".to_owned(),
    ];
    let mut build = command("rpmbuild --quiet -bb packaging/rpm/caliper.spec");
    build
        .args(definitions.map(|definition| format!("--define={definition}")))
        .run()?;
    Ok(fs::remove_dir_all(folder.join("rpm"))?)
}

/// It uses the files up.
fn deb(usr: &Path, folder: &Path) -> Result {
    let contents = folder.join("package");
    fs::rename(
        usr.join("share/zsh/site-functions"),
        usr.join("share/zsh/vendor-completions"),
    )?;
    let size = command("du -sk").arg(usr).read()?;
    let control = fs::read_to_string(root().join("packaging/debian/control"))?;
    let control = format!(
        "{control}Version: {VERSION}\nArchitecture: {}\nInstalled-Size: {}\n",
        command("dpkg --print-architecture").read()?.trim(),
        size.split('\t').next().unwrap_or_default(),
    );
    write(&contents.join("DEBIAN/control"), control)?;
    command("cp packaging/debian/postinst packaging/debian/prerm")
        .arg(contents.join("DEBIAN"))
        .run()?;
    command("chmod -R u=rwX,go=rX").arg(&contents).run()?;
    command("dpkg-deb --root-owner-group -z3 --build")
        .arg(&contents)
        .arg(folder)
        .run()?;
    command("rm -r package").current_dir(folder).run()
}
