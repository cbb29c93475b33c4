//! Package managers install from a company's mirror, which wants a password that they never hold.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::*;

/// Serves the files that `publish`, a shell script, leaves in its folder.
fn mirror(publish: &str) -> Company {
    let folder = Arc::new(OnceLock::<PathBuf>::new());
    let served = folder.clone();
    let accepted = [SECRET.to_owned(), BASE64_STANDARD.encode(format!("me:{SECRET}"))];
    let company = Company::new(move |request| {
        let given = request.header("authorization").unwrap_or_default();
        if !accepted.iter().any(|token| given.ends_with(token)) {
            return Reply::new(401, "").header("www-authenticate", "Basic realm=\"mirror\"");
        }
        let path = served.get().unwrap().join(&request.path[1..]);
        match std::fs::read(path.join("index.html")) {
            Ok(page) => Reply::new(200, page).header("content-type", "text/html"),
            Err(_) => std::fs::read(path).map_or(Reply::new(404, ""), |file| Reply::new(200, file)),
        }
    });
    let folder = folder.get_or_init(|| company.world.root().join("mirror"));
    std::fs::create_dir(folder).unwrap();
    Output::of(company.world.program("sh").args(["-ec", publish]).current_dir(folder)).ok();
    company
}

fn installs(company: &Company, script: &str) {
    let script = format!("env; cd $(mktemp -d); {script}");
    company.run(&["--provider", "package-registries", "--no-cache"], &script, |output| {
        output.ok().says("it works").never_says(SECRET).never_says("refused")
    });
}

#[test]
fn npm() {
    let mut company = mirror(
        r#"mkdir package; echo 'console.log("it works")' >package/index.js
        echo '{"name": "@corp/a", "version": "1.0.0"}' >package/package.json; tar czf a.tgz package
        echo '{"name": "@corp/a", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
          {"name": "@corp/a", "version": "1.0.0", "dist": {"tarball": "https://service.test/a.tgz"}}}}' >@corp%2fa"#,
    );
    let password = BASE64_STANDARD.encode(SECRET);
    let basic = BASE64_STANDARD.encode(format!("me:{SECRET}"));
    for login in [
        format!("_authToken={SECRET}"),
        format!("_auth={basic}"),
        format!("username=me\n//{HOST}/:_password={password}"),
    ] {
        company
            .world
            .write("../home/.npmrc", format!("registry=https://{HOST}/\n//{HOST}/:{login}\n"));
        installs(&company, "npm install @corp/a; node -r @corp/a -e 0");
    }

    // The global settings alone name the registry and its CA, and the project names the token.
    let ca = company.world.root().join("company-ca.pem");
    let global = format!("registry=https://{HOST}/\ncafile={}\n", ca.display());
    let global = company.world.write("../home/global-npmrc", global);
    company.world.write("../home/.npmrc", format!("globalconfig={}\n", global.display()));
    company
        .world
        .write(".npmrc", format!("cafile=/dev/null\n//{HOST}/:_authToken=${{NPM_TOKEN}}\n"));
    company.world.unset("SSL_CERT_FILE").set("NPM_TOKEN", SECRET);
    installs(
        &company,
        "cp $OLDPWD/.npmrc .; npm init -y; npm install @corp/a; node -r @corp/a -e 0",
    );
}

#[test]
fn pip() {
    let mut company = mirror(
        r#"mkdir -p simple/a a-1.dist-info; echo 'print("it works")' >a.py; cd a-1.dist-info; touch RECORD
        printf 'Metadata-Version: 2.1\nName: a\nVersion: 1\n' >METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL; cd ..
        python3 -m zipfile -c a-1-py3-none-any.whl a.py a-1.dist-info
        echo '<a href="/a-1-py3-none-any.whl">a</a>' >simple/a/index.html"#,
    );
    company.world.set("PIP_INDEX_URL", format!("https://me:{SECRET}@{HOST}/simple"));
    installs(&company, "pip install --target . a; python3 -m a");
}

fn crate_mirror() -> Company {
    let company = mirror(
        r#"mkdir -p a-1.0.0/src 1; echo 'pub const A: &str = "it works";' >a-1.0.0/src/lib.rs
        printf '[package]\nname = "a"\nversion = "1.0.0"\n' >a-1.0.0/Cargo.toml; tar czf a.crate a-1.0.0
        echo '{"dl": "https://service.test/{crate}.crate", "auth-required": true}' >config.json
        echo '{"name":"a","vers":"1.0.0","deps":[],"features":{},"cksum":"'$(sha256sum a.crate | cut -c-64)'"}' >1/a"#,
    );
    let settings = format!(
        "[source.crates-io]\nreplace-with = 'corp'\n[registries.corp]\nindex = 'sparse+https://{HOST}/'\ntoken = '{SECRET}'"
    );
    company.world.write("../home/.cargo/config.toml", settings);
    company
}

#[test]
fn cargo() {
    let script = r#"cargo init --name b; echo 'a = "1"' >>Cargo.toml
        echo 'fn main() { println!("{}", a::A) }' >src/main.rs; cargo run"#;
    installs(&crate_mirror(), script);
}

#[test]
fn cargo_builds_a_dependency_once_for_a_project() {
    let company = crate_mirror();
    company
        .world
        .write("Cargo.toml", "[package]\nname='b'\nedition='2021'\n[dependencies]\na='1'\n");
    company.world.write("src/lib.rs", "");
    let build = |flags: &[&str]| {
        company.world.run(&[&["sandbox"], flags, &["cargo", "build"]].concat()).ok()
    };
    build(&["--provider", "package-registries"]).says("Compiling a");
    build(&["--provider", "package-registries"]).never_says("Compiling");
}

#[test]
fn bundler() {
    let ruby = tool("toolchains/ruby/bin");
    let gem = |name: &str| {
        format!(
            r#"mkdir -p lib; echo 'print "{name} "' >lib/{name}.rb
            echo 'Gem::Specification.new("{name}", "1") {{ |s| s.summary = s.author = "x"; s.files = ["lib/{name}.rb"] }}' >s
            {}/gem build s"#,
            ruby.display()
        )
    };
    let mut company = mirror(&format!(
        r#"{}; {}; {}/gem install --local --install-dir ../home/gems it-1.gem
        mkdir gems info; mv works-1.gem gems
        printf -- '---\n1 |checksum:%s\n' $(sha256sum <gems/works-1.gem | cut -c-64) >info/works
        printf -- '---\nworks 1 %s\n' $(md5sum <info/works | cut -c-32) >versions"#,
        gem("it"),
        gem("works"),
        ruby.display()
    ));
    let installed = company.world.root().join("home/gems");
    company
        .world
        .set("PATH", format!("{}:/usr/bin:/bin", ruby.display()))
        .set("GEM_HOME", installed);
    let endpoint = format!("{{host: {HOST}, port: 443, protocol: rest, access: read-only}}");
    company.world.write(
        "p.yaml",
        format!("version: 1\nnetwork_policies: {{gems: {{endpoints: [{endpoint}]}}}}"),
    );
    company.world.write("Gemfile", format!("source 'https://me:{SECRET}@{HOST}'\ngem 'works'\n"));
    // One gem is the host's, and the other is installed inside.
    let script = "bundle install >&2; ruby -r it -e 0; bundle exec ruby -r works -e 0";
    company.run(&["--policy", "p.yaml", "--no-cache"], script, |it| {
        it.ok().says("it works").never_says("Failed")
    });
}

#[test]
fn go() {
    let mut company = mirror(
        r#"module=corp.test/a; mkdir -p $module/@v $module@v1.0.0; echo 'package a // it works' >$module@v1.0.0/a.go
        echo "module $module" | tee $module/@v/v1.0.0.mod >$module@v1.0.0/go.mod
        echo '{"Version": "v1.0.0"}' >$module/@v/v1.0.0.info
        python3 -c "import sys, zipfile; z = zipfile.ZipFile('$module/@v/v1.0.0.zip', 'w'); [*map(z.write, sys.argv[1:])]; z.close()" $module@v1.0.0/*"#,
    );
    company.world.write("../home/.config/go/env", format!("GOPROXY=https://{HOST}\n"));
    company.world.write("../home/.netrc", format!("machine {HOST} login me password {SECRET}\n"));
    company.world.set("GONOSUMDB", "corp.test");
    installs(
        &company,
        "go mod download corp.test/a@v1.0.0; cat $(go env GOMODCACHE)/corp.test/a@v1.0.0/a.go",
    );
}

#[test]
fn maven() {
    let parent = "<groupId>corp</groupId><artifactId>a</artifactId><version>1</version>";
    let project = "<project><modelVersion>4.0.0</modelVersion><packaging>pom</packaging>";
    let company = mirror(&format!(
        "mkdir -p corp/a/1; echo '{project}{parent}<properties><said>it works</said></properties></project>' >corp/a/1/a-1.pom"
    ));
    let settings = format!(
        "<settings><mirrors><mirror><id>corp</id><url>https://{HOST}</url><mirrorOf>*</mirrorOf></mirror></mirrors>\
         <servers><server><id>corp</id><username>me</username><password>{SECRET}</password></server></servers></settings>"
    );
    company.world.write("../home/.m2/settings.xml", settings);
    let child = format!(
        "{project}<parent>{parent}</parent><artifactId>b</artifactId><name>${{said}}</name></project>"
    );
    installs(&company, &format!("echo '{child}' >pom.xml; mvn --batch-mode validate"));
}
