//! With `CALIPER_SYSROOT`, links the binary against the C library in that folder. An old one makes a
//! binary that starts on old distributions. Only the last step of the build depends on it.

fn main() {
    println!("cargo::rerun-if-env-changed=CALIPER_SYSROOT");
    let Ok(sysroot) = std::env::var("CALIPER_SYSROOT") else {
        return;
    };
    let options = [
        format!("--sysroot={sysroot}"),
        format!("-B{sysroot}/usr/lib64"),
        format!("-L{sysroot}/usr/lib64"),
        format!("-L{sysroot}/lib64"),
        // The compiler's own libgcc_s needs a newer C library, but each host has one that fits.
        "-Wl,--allow-shlib-undefined".to_owned(),
    ];
    for option in options {
        println!("cargo::rustc-link-arg-bins={option}");
    }
}
