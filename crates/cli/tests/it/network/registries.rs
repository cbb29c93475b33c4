//! The `package-registries` profile.

use super::*;

const FLAGS: [&str; 2] = ["--provider", "package-registries"];

/// A machine whose system-wide pip settings do not count.
fn machine() -> World {
    let mut world = world();
    world.set("PIP_INDEX_URL", "none");
    world
}

#[test]
fn each_tools_registry_is_opened_read_only_with_its_secret_outside() {
    let servers: [Server; 6] = std::array::from_fn(|_| server());
    let [npm, pip, cargo, go, maven, unnamed] =
        servers.each_ref().map(|server| format!("127.0.0.1:{}", server.port()));
    let mut world = machine();
    world.set("NPM_SECRET", "canary-npm").set("GOPROXY", format!("http://{go},direct"));
    for (path, text) in [
        (".npmrc", format!("; registry=http://{unnamed}\r\n@corp:registry = http://{npm}/\r\n//{npm}/:_authToken=${{NPM_SECRET}}\n")),
        (".config/pip/pip.conf", format!("[global]\nextra-index-url =\n    http://me:canary%2Dpip@{pip}/simple\n")),
        (".cargo/config.toml", format!("[source.crates-io]\nreplace-with = 'corp'\n[registries.corp]\nindex = 'sparse+http://{cargo}/'")),
        (".cargo/credentials.toml", "[registries.corp]\ntoken = 'canary-cargo'".into()),
        (".netrc", "machine other.test login a password canary-other\nmachine 127.0.0.1 login me password canary-go".into()),
        (".m2/settings.xml", format!(
            "<!DOCTYPE xml><settings xmlns='http://maven.apache.org/SETTINGS/1.2.0'><!-- <mirror><id>old</id><url>http://{unnamed}</url></mirror> -->\
             <mirrors><mirror><id>corp</id><url>http://{maven}/m</url><mirrorOf>*</mirrorOf></mirror></mirrors>\
             <servers><server><id>corp</id><username>me</username><password><![CDATA[canary-maven]]></password></server></servers></settings>"
        )),
    ] {
        world.write(&format!("../home/{path}"), text);
    }
    let inside = shell(&world, &FLAGS, "env; cd; cat .npmrc .cargo/config.toml .m2/settings.xml")
        .ok()
        .never_says("canary");
    let inside = inside
        .says("replace-with = \"corp\"")
        .says("<mirrorOf>*</mirrorOf>")
        .says(&format!("@corp:registry=http://{npm}/"));
    assert_eq!(
        inside.stdout.matches("harness-placeholder-registry").count(),
        6,
        "{}",
        inside.stdout
    );

    let mut cases = vec![(request(&servers[5], "GET /"), 403)];
    for (index, server) in servers[..5].iter().enumerate() {
        let header = format!("Authorization: harness-placeholder-registry{index}-0");
        cases.extend([
            (request_with(server, "GET /@corp%2fa", &header, ""), 200),
            (request(server, "PUT /a"), 403),
        ]);
    }
    exchange(&world, &FLAGS, &cases);
    for (server, tool) in servers.iter().zip(["npm", "pip", "cargo", "go", "maven"]) {
        assert_eq!(server.requests()[0].header("authorization").unwrap(), format!("canary-{tool}"));
    }
}

#[test]
fn a_registry_on_the_forge_opens_only_its_own_paths() {
    let (mut world, forge) = (machine(), server());
    world.set("CI_SERVER_URL", forge.url());
    world.set("PIP_INDEX_URL", format!("{}/api/v4/projects/7/packages/pypi/simple", forge.url()));
    let get = |path, status| (request(&forge, &format!("GET /api/v4/projects/7/{path}")), status);
    exchange(&world, &FLAGS, &[get("packages/pypi/files/a.whl", 200), get("issues", 403)]);
}

/// An inspected host is not dialled until a request follows the CONNECT, and none does.
#[test]
fn a_lock_file_opens_its_download_hosts_but_no_forge_and_nothing_local() {
    let (mut world, local) = (machine(), server());
    let proxy = company_proxy::CompanyProxy::to(local.port());
    world.set("HTTPS_PROXY", &proxy.url).set("GITHUB_SERVER_URL", "https://forge.test");
    let hosts = ["packages.test:443", "api.forge.test:443", &format!("127.0.0.1:{}", local.port())];
    let resolved =
        hosts.map(|host| format!(r#"{{"resolved": "https://{host}/a.tgz"}}"#)).join(",\n");
    world.write(
        "package-lock.json",
        format!(r#"[{resolved}, {{"funding": {{"url": "https://funding.test"}}}}]"#),
    );
    world.write(
        "Cargo.lock",
        "source = \"sparse+https://crates.test/\"\nsource = \"git+https://git.test/a\"\n",
    );
    let script = format!(
        "for host in {} funding.test:443 crates.test:443 git.test:443; do exec 3<>/dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}
         printf 'CONNECT %s HTTP/1.1\\r\\n\\r\\n' $host >&3; read -r _ status _ <&3; echo -n $status,; done",
        hosts.join(" ")
    );
    assert_eq!(shell(&world, &FLAGS, &script).stdout, "200,403,403,403,200,403,");

    let name = format!("packages.localhost:{}", local.port());
    world.write("yarn.lock", format!("  resolved \"https://{name}/a.tgz\""));
    let get = format!("GET http://{name}/ HTTP/1.1\r\nConnection: close\r\n\r\n");
    assert!(exchange(&world, &FLAGS, &[(get, 403)])[0].contains("lead to 127.0.0.1"));
    assert!(proxy.asked().is_empty() && local.requests().is_empty());
}
