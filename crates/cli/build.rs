//! Lays the binary out so that a start reads little of it.

use std::env::var;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    // Unpacked relocations are a megabyte that every start reads. glibc 2.36 reads packed ones.
    if var("HOST") == var("TARGET") && glibc_version().is_some_and(|version| version >= (2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    // The kernel maps code in pieces of 64 KB or more, and the megabyte that a supervisor runs would
    // be spread over half of them. A script that is out of date costs memory, and nothing else.
    if var("PROFILE").is_ok_and(|profile| profile == "release") && links_with_lld() {
        println!("cargo::rustc-link-arg-bins=-T{}/layout.ld", env!("CARGO_MANIFEST_DIR"));
    }
}

/// Whether Rust's own lld links. mold and gold cannot read the script, and GNU ld takes minutes.
fn links_with_lld() -> bool {
    let libraries = var("RUSTC").ok().and_then(|rustc| ask(&rustc, &["--print", "target-libdir"]));
    libraries.is_some_and(|folder| Path::new(&folder).with_file_name("bin/gcc-ld").exists())
        && var("TARGET").is_ok_and(|target| target == "x86_64-unknown-linux-gnu")
        && var("RUSTC_LINKER").is_err()
        && !var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link"))
}

fn glibc_version() -> Option<(u32, u32)> {
    let text = ask("getconf", &["GNU_LIBC_VERSION"])?;
    let mut numbers = text.strip_prefix("glibc ")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

fn ask(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok()?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}
