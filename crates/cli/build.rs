//! Links the binary so that it starts sooner.

use std::env::var;

use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Unpacked relocations are a megabyte that every start reads. glibc 2.36 reads packed ones.
    if var("HOST") == var("TARGET") && glibc_version().is_some_and(|version| version >= (2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    // Then no start loads libgcc_s.
    if var("CARGO_CFG_TARGET_ENV").is_ok_and(|library| library == "gnu") {
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    }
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
