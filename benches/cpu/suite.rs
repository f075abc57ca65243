//! Times the kernels of [`programs`](crate::programs) against plain Rust under rayon, and against ISPC if it is on the path.

use std::process::Command;

use kernova::Result;
use kernova::prelude::*;
use libloading::Library;
use rayon::prelude::*;

use crate::compare::{Rival, assert_close, numbers, times};
use crate::programs::*;

type Ispc = unsafe extern "C" fn(i32, i32, i32, *const f32, *const u32, *mut f32);
type Launch = fn(usize, &[f32], &[u32], &mut [f32]) -> Result<()>;

struct Program {
    name: &'static str,
    launch: Launch,
    /// Fills the outputs from the given one on.
    plain: fn(usize, &Inputs, &mut [f32]),
    inputs: Inputs,
}

struct Inputs {
    outputs: usize,
    n: usize,
    x: Vec<f32>,
    ids: Vec<u32>,
}

macro_rules! programs {
    ($($name:ident: $inputs:expr,)*) => {[$({
        #[kernel]
        fn launch(n: usize, x: &[f32], ids: &[u32], out: &mut [f32]) {
            out[global_id()] = $name(global_id(), n, x, ids);
        }

        let plain = |first, inputs: &Inputs, out: &mut [f32]| {
            let (n, x, ids, mut at) = (inputs.n, &inputs.x[..], &inputs.ids[..], 0);
            while at < out.len() {
                out[at] = $name(first + at, n, x, ids);
                at += 1;
            }
        };
        Program { name: stringify!($name), launch, plain, inputs: $inputs }
    }),*]};
}

fn all() -> impl IntoIterator<Item = Program> {
    let side = if cfg!(debug_assertions) { 128 } else { 512 };
    let count = side * side / 4;
    let inputs = |outputs, n, len| Inputs { outputs, n, x: numbers(len, 1), ids: Vec::new() };
    let image = |side: usize| inputs(side * side, side, (side + 2) * side);
    let below = |len, bound: &dyn Fn(usize) -> usize| {
        Vec::from_iter(
            numbers(len, 2).iter().enumerate().map(|(at, x)| (f64::from(x + 4.0) / 8.0 * bound(at) as f64) as u32),
        )
    };
    let mut rows = vec![count as u32 + 1];
    below(count, &|_| 32).iter().for_each(|len| rows.push(rows[rows.len() - 1] + len));
    rows.extend(below(rows[count] as usize - rows.len(), &|_| count));
    let mut sorted = inputs(count, count, 2 * count);
    sorted.x[..count].sort_by(f32::total_cmp);
    programs! {
        sparse_rows: Inputs { x: numbers(rows.len(), 1), ids: rows, ..inputs(count, 0, 0) },
        neighbours: Inputs { ids: below(12 * count, &|_| count), ..inputs(count, 12, 3 * count) },
        binary_search: sorted,
        linked_lists: Inputs { ids: below(count, &|at| at), ..inputs(count, 0, count) },
        interior: image(2 * side),
        periodic: image(2 * side),
        fixed_edges: image(2 * side),
        clamped_blur: image(2 * side),
        rotation: image(2 * side),
        mandelbrot: image(side),
        black_scholes: image(side),
        binomial: image(side / 4),
        bodies: inputs(4 * side, 4 * side, 8 * side),
        collatz: inputs(count, 0, 0),
    }
}

/// A library for each width. The better one counts.
fn ispc_libraries() -> Vec<Library> {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    let build = |target: &str| {
        let (object, library) = (folder.join(format!("{target}.o")), folder.join(format!("{target}.so")));
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/cpu/programs.ispc");
        let options = ["-O3", "--pic", "--woff", "--target", target, source, "-o"];
        assert!(Command::new("ispc").args(options).arg(&object).status().ok()?.success());
        assert!(Command::new("cc").arg("-shared").arg(&object).arg("-o").arg(&library).status().ok()?.success());
        // SAFETY: the library has no code that runs when it loads.
        unsafe { Library::new(&library) }.ok()
    };
    let targets: &[&str] = match () {
        #[cfg(target_arch = "x86_64")]
        () if is_x86_feature_detected!("avx512vl") => &["avx512skx-i32x16", "avx2-i32x16"],
        #[cfg(target_arch = "x86_64")]
        () => &["avx2-i32x8", "avx2-i32x16"],
        #[cfg(not(target_arch = "x86_64"))]
        () => &["neon-i32x4", "neon-i32x8"],
    };
    targets.iter().filter(|_| !cfg!(debug_assertions)).filter_map(|target| build(target)).collect()
}

pub fn run(_: &Device) -> Result<()> {
    let (libraries, mut ratios) = (ispc_libraries(), [Vec::new(), Vec::new()]);
    println!("\n  {:<16}{:>12}{:>12}{:>9}", "", "Kernova", "plain Rust", "ISPC");
    let wanted = std::env::args().filter(|argument| !argument.starts_with('-')).nth(2).unwrap_or_default();
    for Program { name, launch, plain, inputs } in all().into_iter().filter(|program| program.name.contains(&wanted)) {
        let Inputs { outputs, n, ref x, ref ids } = inputs;
        let (chunk, mut results) = (outputs / 64, vec![vec![0.0; outputs]; 2 + libraries.len()]);
        let mut works = Vec::from_iter(results.iter_mut().enumerate().map(|(rival, out)| {
            // SAFETY: each function of the library has this type.
            let ispc = rival.checked_sub(2).map(|at| unsafe { *libraries[at].get::<Ispc>(name.as_bytes()).unwrap() });
            let inputs = &inputs;
            move || {
                if rival == 0 {
                    return launch(n, x, ids, out);
                }
                out.par_chunks_mut(chunk).enumerate().for_each(|(at, out)| {
                    let Some(ispc) = ispc else { return plain(at * chunk, inputs, out) };
                    let [begin, end, n] = [at * chunk, (at + 1) * chunk, n].map(|number| number as i32);
                    // SAFETY: it reads what the checked kernel reads, and writes this chunk.
                    unsafe { ispc(begin, end, n, x.as_ptr(), ids.as_ptr(), out.as_mut_ptr().wrapping_sub(at * chunk)) }
                });
                Ok(())
            }
        }));
        let best = Vec::from_iter(
            times(3, &mut Vec::from_iter(works.iter_mut().map(|work| -> Rival { (name, work) })))?
                .iter()
                .map(|own| own[0]),
        );
        assert_close(&results[0], &results[1], 1e-4);
        for theirs in &results[2..] {
            // ISPC fuses products with sums, which changes a few of Mandelbrot's counts.
            let apart = results[0]
                .iter()
                .zip(theirs)
                .filter(|(ours, theirs)| (*ours - *theirs).abs() > 1e-3 * (1.0 + ours.abs()));
            assert!(apart.count() < outputs / 100, "ISPC differs on {name}");
        }
        print!("  {name:<16}{:>12}", format!("{:.2?}", best[0]));
        for ((theirs, width), ratios) in [(best.get(1), 11), (best[2..].iter().min(), 8)].into_iter().zip(&mut ratios) {
            ratios.extend(
                theirs.map(|theirs| theirs.div_duration_f64(best[0])).inspect(|ratio| print!("{ratio:>width$.2}x")),
            );
        }
        println!();
    }
    for (rival, ratios) in ["plain Rust", "ISPC"].iter().zip(ratios).filter(|(_, ratios)| !ratios.is_empty()) {
        let mean = ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64);
        println!(
            "  against {rival}: geometric mean {mean:.2}x, worst {:.2}x",
            ratios.into_iter().fold(f64::MAX, f64::min)
        );
    }
    Ok(())
}
