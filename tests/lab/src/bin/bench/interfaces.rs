//! Times each interface that a user calls.

use std::time::Instant;

use crate::Bench;

pub async fn run(bench: &Bench) {
    let start = Instant::now();
    bench.launch().run(&["--version"]).await.success();
    println!("| Interface | Time |\n|---|---|\n| `--version` | {:.0?} |", start.elapsed());
}
