//! `queuewatch export`: what ships beside the binary.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Subcommand};
use url::Url;

use super::{Outcome, terminal};
use crate::config::Config;

/// A name and its text.
type File = (&'static str, &'static str);

include!(concat!(env!("OUT_DIR"), "/shipped.rs"));

/// How the rules refer to their runbooks.
const RUNBOOKS: &str = "docs/runbooks/";
const GROUPS: &str = "groups:";

#[derive(Subcommand)]
pub enum What {
    /// Print the alerting rules as one Prometheus rule file
    Rules {
        /// Where you serve a copy of docs/runbooks. Alerts link to URL/NAME.md
        #[arg(long, env = "QUEUEWATCH_RUNBOOK_BASE_URL", value_name = "URL", value_parser = base_url)]
        runbook_base_url: Option<String>,
        /// Add the error budget on the age objective, with its burn-rate alerts
        #[arg(long)]
        error_budget: bool,
        #[command(flatten)]
        folder: Folder,
    },
    /// Write the Grafana dashboards, by default into ./dashboards
    Dashboards(Folder),
    /// Write Alertmanager's routes and templates, by default into ./alertmanager
    Alertmanager(Folder),
    /// Print the JSON Schema of the configuration
    Schema,
}

#[derive(Args)]
pub struct Folder {
    /// Write the files into this folder
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// Replace files that differ
    #[arg(long)]
    force: bool,
}

pub fn run(what: What) -> Outcome {
    match what {
        What::Rules { runbook_base_url, error_budget, folder } => {
            let base = runbook_base_url.as_deref().unwrap_or(RUNBOOKS);
            let files = RULES.iter().chain(if error_budget { ERROR_BUDGET } else { &[] });
            let files: Vec<_> =
                files.map(|(name, text)| (*name, text.replace(RUNBOOKS, base))).collect();
            match &folder.output {
                Some(output) => write(&files, output, folder.force)?,
                None => terminal::print(&merge(&files))?,
            }
        }
        What::Dashboards(Folder { output, force }) => {
            write(DASHBOARDS, &output.unwrap_or("dashboards".into()), force)?;
        }
        What::Alertmanager(Folder { output, force }) => {
            write(ALERTMANAGER, &output.unwrap_or("alertmanager".into()), force)?;
        }
        What::Schema => terminal::print(&format!("{:#}\n", Config::schema()))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The address goes into YAML and then through Prometheus's templates. Parsing escapes what
/// either would act on, but for the apostrophe.
fn base_url(text: &str) -> Result<String, &'static str> {
    let url = Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none()
    });
    let url = url.ok_or("write the http(s) address of a folder, with no `?` or `#`")?;
    Ok(format!("{}/", url.as_str().trim_end_matches('/').replace('\'', "%27")))
}

/// Joins the files as text, which keeps their comments.
fn merge(files: &[(&str, String)]) -> String {
    let lines = files.iter().flat_map(|(_, text)| text.lines()).filter(|line| *line != GROUPS);
    [GROUPS].into_iter().chain(lines).flat_map(|line| [line, "\n"]).collect()
}

/// Writes all or nothing, since a file that differs may hold someone's edits.
fn write(files: &[(&str, impl AsRef<str>)], folder: &Path, force: bool) -> Result<(), String> {
    let files: Vec<_> =
        files.iter().map(|(name, text)| (folder.join(name), text.as_ref())).collect();
    for (path, text) in &files {
        if !force && std::fs::read(path).is_ok_and(|old| old != text.as_bytes()) {
            return Err(format!(
                "{} exists and differs; pass --force to replace it",
                path.display()
            ));
        }
    }
    for (path, text) in files {
        std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::write(&path, text))
            .and_then(|()| terminal::print(&format!("{}\n", path.display())))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    Ok(())
}
