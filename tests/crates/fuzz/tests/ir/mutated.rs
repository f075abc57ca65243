//! A kernel with a mistake in it gives code or an error, never a panic or malformed IR.

use std::panic::catch_unwind;

use kernova_compiler::diagnostics::Failure;
use kernova_compiler::expand;
use kernova_fuzz::{Program, Random, mutate, seeds};
use proc_macro2::{Span, TokenStream};

/// They use what the generated programs do not.
const WRITTEN: [&str; 4] = [
    "#[kernel] fn swish<T: Float>(x: T) -> T { x / (T::ONE + (-x).exp()) }
     #[kernel(groups = sums.len(), group_size = N)]
     fn run<T: Float, const N: usize>(x: &[T], cols: usize, sums: &mut [f32]) {
         let mut tile = shared_slice::<f32>(N * 2);
         let row = &x[group_id() * cols..][..cols];
         tile[local_id()] = (local_id()..cols).step_by(N).map(|col| swish(row[col]).to_f32()).sum();
         barrier();
         let total = group_sum(subgroup_shuffle_xor(tile[N - 1 - local_id()], 1));
         if local_id() == 0 { sums[group_id()] = total * SCALE; }
     }",
    "#[kernel] #[derive(Clone, Copy)] struct Pair { at: [f32; 2], mass: f16 }
     #[kernel] type Row = [Pair; 2];
     #[kernel(helper)] fn push(pair: &mut Pair, by: (f32, f32)) { pair.at[0] += by.0; pair.at[1] -= by.1; }
     #[kernel] fn run(first: Pair, rows: &mut [Row]) {
         let Pair { at: [x, y], .. } = first;
         let row = &mut rows[global_id()];
         for pair in row.iter_mut() { push(pair, (x, y.sqrt())); }
         row[1] = Pair { mass: f16::from_f32(x), ..row[0] };
     }",
    r#"#[kernel(threads = [n, 2])] fn run(words: &[u8], n: usize, out: &[Atomic<u32>]) {
         const LIMIT: u32 = 7;
         let Some(&word) = words.get(global_id() + global_id_y() * n) else { return };
         let old = out[word as usize].fetch_add(1);
         if let Err(seen) = out[0].compare_exchange(old, LIMIT) { println!("{seen:>4} {:?}", word); }
         assert_eq!(unsafe { *words.get_unchecked(0) }, 3, "at {}", old);
     }"#,
    "#[kernel] fn apply(x: i32, f: impl Fn(i32) -> i32) -> Option<i32> { Some(f(x.checked_neg()?)) }
     #[kernel] fn run(words: &[i32], out: &mut [i32]) {
         let mut best = [0; 3];
         for (slot, window) in best.iter_mut().zip(words.windows(2)) { *slot = window[0].max(window[1]); }
         best.sort();
         let found = loop { match best { [a, .., b] if a < b => best[0] += 1, [_, middle, _] => break middle } };
         out[global_id()] = apply(found, |x| x + best.len() as i32).map_or(-1, |x| x * 2);
     }",
];

/// Gives the error's text, if there is one.
fn compile(source: TokenStream) -> Result<(), String> {
    for program in expand::link_file(source).map_err(|error| error.to_string())? {
        expand::publish(&program).map_err(|failure: Failure| failure.into_error(Span::call_site()).to_string())?;
    }
    Ok(())
}

#[test]
fn the_written_kernels_compile_as_they_are() {
    for source in WRITTEN {
        assert_eq!(compile(source.parse().unwrap()), Ok(()), "{source}");
    }
}

#[test]
fn mutated_kernels_give_code_or_an_error() {
    let (mut failures, mut compiled, seeds) = (Vec::new(), 0, seeds(300));
    for seed in seeds.clone() {
        let random = &mut Random::new(seed);
        let source = if random.one_in(2) { random.pick(&WRITTEN).to_owned() } else { Program::new(seed).source };
        let text = mutate(source.parse().unwrap(), random).to_string();
        match catch_unwind(|| text.parse().map_or(Err(String::new()), compile)) {
            Ok(Ok(())) => compiled += 1,
            Ok(Err(error)) if !error.contains("bug") => {}
            Ok(Err(error)) => failures.push(format!("seed {seed}: {error}\n{text}\n")),
            Err(_) => failures.push(format!("seed {seed}: a panic\n{text}\n")),
        }
    }
    println!("{} mutated kernels: {compiled} compiled, {} failures", seeds.count(), failures.len());
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}
