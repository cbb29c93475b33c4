//! Lists the stock files for embedding, and rebuilds when any of them changes.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const STOCK: [&str; 8] =
    ["agents", "flows.yml", "harness", "policies", "profiles", "providers", "schemas", "skills"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..").canonicalize()?;
    let mut files = Vec::new();
    for name in STOCK {
        println!("cargo::rerun-if-changed=../../{name}");
        collect(root.join(name), &mut files)?;
    }
    files.sort();
    let mut table = String::new();
    for file in &files {
        writeln!(table, "({:?}, include_bytes!({file:?})),", file.strip_prefix(&root)?)?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("stock.rs"), format!("&[{table}]"))?)
}

fn collect(path: PathBuf, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
        return Ok(());
    }
    if !path.is_dir() {
        files.push(path);
        return Ok(());
    }
    fs::read_dir(path)?.try_for_each(|entry| collect(entry?.path(), files))
}
