//! Compiles the library that programs inside load, once for each backend. See `src/preload.rs`.
#![allow(clippy::print_stdout, reason = "this is how a build script talks to cargo")]

#[path = "src/marks.rs"]
mod marks;

use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=preload");
    let folder = PathBuf::from(std::env::var("OUT_DIR")?);
    let compiler = cc::Build::new().opt_level(2).debug(false).pic(true).try_get_compiler()?;
    let builds: [(&str, &[&str]); 2] = [
        ("namespaces.so", &["both.c"]),
        ("landlock.so", &["-DLANDLOCK", "both.c", "paths.c", "programs.c", "sockets.c"]),
    ];
    for (name, sources) in builds {
        let mut command = compiler.to_command();
        // Few imports and few pages: every program pays for them, whichever C library it has.
        command.args(["-shared", "-nostartfiles", "-s", "-fvisibility=hidden", "-fno-builtin"]);
        command.args(["-U_FORTIFY_SOURCE", "-Wl,-z,noseparate-code,--as-needed"]);
        command.arg(format!("-DOWN_SOCKET={}", marks::OWN_SOCKET));
        command.arg(format!("-DHANDOVER={}", marks::HANDOVER));
        command.arg(format!("-DPATH_LENGTH={}", marks::PATH_LENGTH));
        command.current_dir("preload").args(sources).args(["-ldl", "-o"]).arg(folder.join(name));
        if !command.status()?.success() {
            return Err(format!("cannot compile {name}").into());
        }
    }
    Ok(())
}
