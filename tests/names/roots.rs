//! Programs in other roots and on other file systems.

use std::path::Path;

use caliper::binary::Root;

use super::{assert_burnt, mentions, profile, static_spinner};
use crate::support::{Build, Guard, Output, Scratch, Table, args, skip, spinner};

#[test]
fn programs_at_one_path_in_different_roots_each_get_their_own_names() {
    let scratch = Scratch::new();
    let path = scratch.install(&static_spinner("on_host"), "app/run");
    scratch.install(&static_spinner("in_namespace"), "mounted");
    scratch.install(&static_spinner("in_overlay"), "layer/run");
    scratch.install(
        &static_spinner("in_chroot"),
        format!("jail{}", path.display()),
    );
    let script = r#"
        "$PWD/app/run" 100
        unshare -m sh -ec 'mount -t tmpfs none app; cp mounted app/run; "$PWD/app/run" 100'
        unshare -m sh -ec 'mount -t overlay -o lowerdir=layer:app none app; "$PWD/app/run" 100'
        chroot jail "$PWD/app/run" 100
        rm -r jail layer mounted"#;
    let (_, samples) = profile(&scratch, script);
    for function in ["on_host", "in_namespace", "in_overlay", "in_chroot"] {
        assert_burnt(&samples, function, 100.0);
    }
}

#[test]
fn no_path_leads_out_of_a_root() {
    let scratch = Scratch::new();
    let secret = scratch.write("secret", "");
    scratch.install(&static_spinner("spin"), "jail/spin");
    std::os::unix::fs::symlink("../secret", scratch.join("jail/relative")).unwrap();
    std::os::unix::fs::symlink(&secret, scratch.join("jail/absolute")).unwrap();
    let jailed = Guard::start(args!["chroot", scratch.join("jail"), "/spin", 60_000]);
    let finds = |path: &str| {
        Root::open(jailed.pid())
            .unwrap()
            .locate(Path::new(path))
            .is_ok()
    };
    crate::support::wait_until("it is in its root", || finds("/spin"));
    let root = Root::open(jailed.pid()).unwrap();
    for path in ["/relative", "/absolute", "/../secret"] {
        let error = root.find(Path::new(path)).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::NotFound, "{path}");
    }
}

/// Runs one spinner from a FUSE mount and then one from disk. Also returns the server's log.
fn profile_on_fuse(mode: &[&str]) -> (Output, Table, String) {
    let scratch = Scratch::new();
    scratch.install(&spinner("on_disk"), "local");
    let folder = scratch.write("mount/.keep", "").with_file_name("");
    let server = Build::c("names/one_file_fs.c").path();
    let mut command = scratch.program("unshare");
    let server = Guard::spawn(
        command
            .args(args!["-m", server, folder, spinner("on_fuse")])
            .args(mode),
    );
    server.wait_for("mounted");
    let script = format!(
        r#"nsenter -m -t {} "$PWD/mount/program" 150; ./local 150"#,
        server.pid()
    );
    let (output, samples) = profile(&scratch, &script);
    (output, samples, server.stderr())
}

#[test]
fn program_on_a_fuse_mount_is_named() {
    if !Path::new("/dev/fuse").exists() {
        skip!("this host has no /dev/fuse");
    }
    assert_burnt(&profile_on_fuse(&[]).1, "on_fuse", 150.0);
}

#[test]
fn hung_mount_costs_only_its_own_names() {
    if !Path::new("/dev/fuse").exists() {
        skip!("this host has no /dev/fuse");
    }
    let (output, samples, log) = profile_on_fuse(&["hang"]);
    assert_eq!(log.matches("holding a request").count(), 1, "{log}");
    assert_burnt(&samples, "on_disk", 150.0);
    let hung = samples.having("module", "program");
    assert!(hung.cpu_ms() > 100.0, "{:#?}", samples.counts("module"));
    assert_eq!(
        hung.share(|row| row.text("function").starts_with("program+0x")),
        1.0
    );
    assert_eq!(
        mentions(&output, "did not answer in time"),
        1,
        "{}",
        output.stderr
    );
}
