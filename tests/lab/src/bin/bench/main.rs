//! Benchmarks of the real binary against simulators and real servers. Each prints a Markdown table.

use std::path::PathBuf;
use std::process::ExitCode;

/// What every benchmark is given.
pub struct Bench {
    /// `--exporter PATH`, or the binary beside this one.
    pub exporter: PathBuf,
    arguments: Vec<String>,
}

impl Bench {
    /// The value after `--NAME`.
    pub fn option(&self, name: &str) -> Option<&str> {
        let flag =
            self.arguments.iter().position(|argument| argument.strip_prefix("--") == Some(name))?;
        self.arguments.get(flag + 1).map(String::as_str)
    }

    pub fn launch(&self) -> lab::exporter::Launch {
        lab::exporter::Launch::new(&self.exporter)
    }
}

/// Declares each benchmark: a module with `pub async fn run(bench: &Bench)`.
macro_rules! benchmarks {
    ($($name:ident,)*) => {
        async fn run(name: &str, bench: &Bench) -> ExitCode {
            $(if name == stringify!($name) {
                $name::run(bench).await;
                return ExitCode::SUCCESS;
            })*
            eprintln!("usage: bench NAME [--exporter PATH], where NAME is one of:{}", concat!($(" ", stringify!($name)),*));
            ExitCode::from(2)
        }
    };
}

mod dashboards;
mod interfaces;
mod outbox;
mod rules;
mod servicebus;
mod shards;
mod soak;
mod sqs;

benchmarks! {
    dashboards,
    interfaces,
    rules,
    servicebus,
    outbox,
    shards,
    soak,
    sqs,
}

// One thread, so that the simulators leave a core to the exporter.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let beside = std::env::current_exe().expect("our own path").with_file_name("queuewatch");
    let mut bench = Bench { exporter: beside, arguments };
    if let Some(path) = bench.option("exporter") {
        bench.exporter = path.into();
    }
    run(bench.arguments.first().map_or("", String::as_str), &bench).await
}
