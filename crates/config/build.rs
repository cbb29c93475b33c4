//! Cargo sees an edit to an embedded file by itself, but not a file that is new in its folder.

fn main() {
    for folder in ["agents", "harness", "policies", "profiles", "providers", "schemas", "skills"] {
        println!("cargo::rerun-if-changed=../../{folder}");
    }
}
