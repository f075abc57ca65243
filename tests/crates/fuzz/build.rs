//! Writes batches of generated kernels for the `devices` and `adjoints` tests: each once for Kernova and once, with
//! its attributes left out, for rustc alone.

#[path = "src/differentiable.rs"]
mod differentiable;
#[path = "src/program/mod.rs"]
mod program;
#[path = "src/random.rs"]
mod random;

use std::path::PathBuf;
use std::{env, fs, io};

/// Each kernel takes more than a second to build and run.
const DEFAULT_KERNELS: u64 = 16;

/// A larger range of seeds is meant for the other tests, so it is cut short.
const MAX_KERNELS: usize = 200;

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=KERNOVA_FUZZ_SEEDS");
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let (mut modules, mut cases) = (String::new(), String::new());
    for seed in random::seeds(DEFAULT_KERNELS).take(MAX_KERNELS) {
        let program::Program { source, group_size } = program::Program::new(seed);
        let plain: Vec<_> = source.lines().filter(|line| !line.starts_with("#[kernel")).collect();
        for (name, imports, source) in
            [("kernel", "kernova::prelude", source.clone()), ("plain", "crate::host", plain.join("\n"))]
        {
            let file = folder.join(format!("{name}_{seed}.rs"));
            fs::write(&file, source)?;
            modules += &format!("mod {name}_{seed} {{ use {imports}::*; include!({file:?}); }}\n");
        }
        cases += &format!(
            "Case {{ seed: {seed}, group_size: {group_size:?}, plain: plain_{seed}::run, \
             kernel: |a, b, c, n, out| kernel_{seed}::run(a, b, c, n, out) }},\n"
        );
    }
    fs::write(folder.join("batch.rs"), format!("{modules}pub const CASES: &[Case] = &[\n{cases}];\n"))?;
    fs::write(folder.join("gradients.rs"), gradients())
}

fn gradients() -> String {
    const GRAPH: &str = "graph! {
        pub(crate) fn gradients(a: f32[A], b: f32[A, Two], first: f32[O], of_out: f32[O], of_sums: f32[S], ids: u32[I], n: usize, s: f32)
            -> (f32[A], f32[A, Two], f32[], f32[O]) {
            let mut out = first;
            let mut sums: f32[S] = zeros();
            run(a, b, ids, n, s, &mut out, &mut sums);
            let loss = (out * of_out).sum() + (sums * of_sums).sum();
            (loss.grad(a), loss.grad(b), loss.grad(s), loss.grad(first))
        }
    }";
    let (mut modules, mut cases) = (String::new(), String::new());
    for seed in random::seeds(DEFAULT_KERNELS).take(MAX_KERNELS) {
        let source = format!("pub(crate) fn run{} {}", differentiable::SIGNATURE, differentiable::body(seed));
        let (allowed, plain) = ("#[allow(unused, clippy::all, clippy::pedantic)]", source.replace("f32", "f64"));
        modules += &format!("{allowed} mod kernel_{seed} {{ use kernova::prelude::*; #[kernel(threads = a.len())] {source}\n{GRAPH} }}\n");
        modules += &format!("{allowed} mod plain_{seed} {{ use crate::{{Atomic, global_id}}; {plain} }}\n");
        cases += &format!(
            "Case {{ seed: {seed}, plain: plain_{seed}::run, \
             gradients: |[a, b, c, d, e], ids, n, s| kernel_{seed}::gradients(a, b, c, d, e, ids, n, s).map(Into::into) }},\n"
        );
    }
    format!("{modules}const CASES: &[Case] = &[\n{cases}];\n")
}
