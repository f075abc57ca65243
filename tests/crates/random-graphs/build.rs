//! Writes the graph of each seed in `KERNOVA_GRAPH_SEEDS`, with a test that checks it.

#[allow(dead_code, reason = "the evaluator uses the rest")]
#[path = "src/program.rs"]
mod program;
#[path = "src/source.rs"]
mod source;

use std::path::PathBuf;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-env-changed=KERNOVA_GRAPH_SEEDS");
    let seeds = env::var("KERNOVA_GRAPH_SEEDS").unwrap_or_else(|_| "0..16".to_owned());
    let bounds = seeds.split_once("..").and_then(|(start, end)| start.parse().ok().zip(end.parse().ok()));
    let (start, end): (u64, u64) = bounds.expect("KERNOVA_GRAPH_SEEDS is a range, such as 0..100");
    let tests: String = (start..end).map(source::test).collect();
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    fs::write(folder.join("graphs.rs"), tests).expect("OUT_DIR is writable");
}
