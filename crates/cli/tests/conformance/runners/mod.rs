//! Real programs on both backends, on runners that bubblewrap makes.

use std::process::Command;

use harness_testkit::{Output, World};

use crate::world;

/// A pod: a uid with no passwd entry, no capabilities, a read-only root and no user namespaces.
const POD: &str = "--unshare-user --uid 54321 --gid 54321 --cap-drop ALL --disable-userns \
                   --ro-bind / / --dev /dev --bind /proc /proc";

fn in_pod(world: &World, args: &[&str]) -> Command {
    let mut command = world.program("bwrap");
    command.args(POD.split_whitespace()).arg("--bind").args([world.root(), world.root()]);
    command.arg(world.binary()).args(args);
    command
}

fn prints_on_both_backends(world: &World, command: &[&str], expected: &str) {
    let on =
        |backend| [&["sandbox", "--timeout", "60", "--backend", backend, "--"], command].concat();
    assert_eq!(world.run(&on("namespaces")).ok().stdout, expected);
    assert_eq!(Output::of(&mut in_pod(world, &on("auto"))).ok().stdout, expected);
}

#[test]
fn a_restricted_pod_gets_landlock_and_its_own_identity() {
    let world = world();
    assert_eq!(
        Output::of(&mut in_pod(&world, &["doctor", "--json"])).ok().json()["backend"],
        "landlock"
    );
    let commit = "cd ~ && git init -q && git commit -q --allow-empty -m one && git log --format=%s";
    prints_on_both_backends(&world, &["sh", "-c", commit], "one\n");
}

#[test]
fn archives_keep_their_modes_and_times() {
    let script = "cd $TMPDIR && mkdir a b && echo x >a/f && ln -s f a/l && chmod 751 a/f \
                  && touch -d @99 a/f && tar cf t a && tar xpf t -C b --no-same-owner && cp -a b/a c \
                  && install -m 640 c/f g && sed -i s/x/y/ g && stat -c '%a %Y' c/f && stat -c %a g";
    prints_on_both_backends(&world(), &["sh", "-c", script], "751 99\n640\n");
}

#[test]
fn python_serves_itself() {
    let script = r#"
import asyncio, http.server, subprocess, tempfile, threading, urllib.request
server = http.server.HTTPServer(("", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(urllib.request.urlopen(f"http://localhost:{server.server_port}/").status)
async def over_a_path():
    path = tempfile.mktemp()
    await asyncio.start_unix_server(lambda _, writer: writer.write(b"pong"), path)
    reader, writer = await asyncio.open_unix_connection(path)
    print((await reader.read(4)).decode())
asyncio.run(over_a_path())
child = subprocess.Popen(["sleep", "30"])
child.terminate()
print(child.wait())
"#;
    prints_on_both_backends(&world(), &["python3", "-c", script], "200\npong\n-15\n");
}

#[test]
fn node_serves_itself() {
    let script = r#"
const server = require("http").createServer((_, reply) => reply.end("pong")).listen(0, async () => {
  for (const host of ["localhost", "127.0.0.1"]) {
    const replies = Array.from({length: 40}, () => fetch(`http://${host}:${server.address().port}`));
    console.log(await (await Promise.all(replies))[39].text());
  }
  process.exit();
});"#;
    prints_on_both_backends(&world(), &["node", "-e", script], "pong\npong\n");
}

#[test]
fn cargo_builds_with_the_users_own_toolchain() {
    let mut world = world();
    for name in ["HOME", "PATH", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"] {
        if let Some(value) = std::env::var_os(name) {
            world.set(name, value);
        }
    }
    let script = "cd $TMPDIR && cargo new -q hello && cd hello && cargo run -q --offline";
    prints_on_both_backends(&world, &["sh", "-c", script], "Hello, world!\n");
}
