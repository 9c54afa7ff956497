//! Lists the files that `queuewatch export` carries, so that each exists once in the repository.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

/// A constant's name, the folder, and how its files' names end.
const SHIPPED: [(&str, &str, &[&str]); 4] = [
    ("RULES", "alerts", &[".rules.yml"]),
    ("ERROR_BUDGET", "alerts", &["error-budget.optional.yml"]),
    ("ALERTMANAGER", "alerts", &["alertmanager.yml", ".tmpl"]),
    ("DASHBOARDS", "dashboards", &[".json"]),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut code = String::new();
    for (constant, folder, endings) in SHIPPED {
        println!("cargo::rerun-if-changed={folder}");
        let mut names = Vec::new();
        for entry in fs::read_dir(folder)? {
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
        names.retain(|name| endings.iter().any(|ending| name.ends_with(ending)));
        names.sort();
        writeln!(code, "const {constant}: &[File] = &[")?;
        for name in names {
            let path = format!("/{folder}/{name}");
            writeln!(
                code,
                "({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))),"
            )?;
        }
        writeln!(code, "];")?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("shipped.rs"), code)?)
}
