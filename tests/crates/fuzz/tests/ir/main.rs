//! Tests of the compiler as a library. Those in this file run random IR in a plain interpreter, before
//! and after the passes and analyses.

mod checks;
mod descriptor;
mod folding;
mod generate;
mod interpret;
mod mutated;
mod printed;
mod uniformity;
mod vectors;

use generate::{Focus, generate};
use interpret::{End, Grid, Trace, run};
use kernova::__private::{Launch, proof};
use kernova_compiler::analysis::Checked;
use kernova_compiler::analysis::range::{Operator, Step};
use kernova_compiler::ir::{Builder, Function, Kernel, Stmt, Ty};
use kernova_compiler::{compile, passes};
use kernova_fuzz::{Random, seeds};
use test_support::devices;

const EDGES: [u32; 8] = [0, 1, 0x7FFF_FFFF, 0x8000_0000, 0x1_0000, u32::MAX - 3, u32::MAX - 1, u32::MAX];

fn scalars(kernel: &Kernel, random: &mut Random) -> Vec<u64> {
    let number = |_| if random.one_in(8) { random.pick(&EDGES).into() } else { random.below(9) as u64 };
    kernel.body.inputs.iter().map(number).collect()
}

/// Runs the runtime's own evaluator.
fn is_proven(checked: &Checked, launch: &Launch) -> bool {
    is_proven_with(checked, launch, 0)
}

/// Every specialization constant has the value `spec_constant`.
fn is_proven_with(checked: &Checked, launch: &Launch, spec_constant: u64) -> bool {
    macro_rules! same_name {
        ($operator:expr; $($name:ident)*) => { match $operator { $(Operator::$name => proof::Operator::$name),* } };
    }
    let Some(formula) = checked.formula() else { return false };
    let steps = formula.steps.iter().map(|step| match *step {
        Step::Number(number) => proof::Step::Number(number),
        Step::Scalar(index) => proof::Step::Scalar(index),
        Step::SpecConstant(index) => proof::Step::SpecConstant(index),
        Step::Threads(axis) => proof::Step::Threads(axis),
        Step::Groups(axis) => proof::Step::Groups(axis),
        Step::GroupSize(axis) => proof::Step::GroupSize(axis),
        Step::Apply(operator, a, b) => proof::Step::Apply(
            same_name!(operator; Add Sub Mul Div Rem Floor Min Max And Or Xor Shl Shr Less Wrap Given Either),
            a.0,
            b.0,
        ),
    });
    let spec_constants = vec![spec_constant; formula.spec_constants.len()];
    proof::holds(launch, &spec_constants, &steps.collect::<Vec<_>>(), &mut vec![None; formula.steps.len()])
}

/// Compares each thread of a launch with the original's, skipping hoisted checks if the proof holds.
fn compare(original: &Kernel, checked: &Checked, launch: &Launch, seed: u64) -> Vec<Trace> {
    let proven = is_proven(checked, launch);
    let traces = Grid::threads(launch).map(|thread| {
        let expected = run(&original.body, launch, thread, false);
        if expected.end != End::Exhausted {
            let found = run(&checked.kernel().body, launch, thread, proven);
            assert_eq!(
                (&found.events, &found.end),
                (&expected.events, &expected.end),
                "seed {seed}, {thread:?} of {launch:?}, proven: {proven}"
            );
        }
        expected
    });
    traces.collect()
}

fn checks(kernel: &Kernel) -> usize {
    let mut count = 0;
    for stmt in &kernel.body.block {
        stmt.walk(&mut |stmt| count += usize::from(matches!(stmt, Stmt::Check { .. })));
    }
    count
}

#[test]
fn simplifying_keeps_what_a_kernel_does() {
    for seed in seeds(600) {
        let random = &mut Random::new(seed);
        let kernel = generate(random, Focus::Control);
        let checked = compile(kernel.clone()).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        for _ in 0..3 {
            let scalars = scalars(&kernel, random);
            compare(&kernel, &checked, &Grid::launch(&kernel, random, &scalars), seed);
        }
    }
}

#[test]
fn an_inlined_function_does_what_its_body_did() {
    for seed in seeds(200) {
        let random = &mut Random::new(seed);
        let kernel = generate(random, Focus::Control);
        let mut function = Function { name: "f".to_owned(), body: kernel.body.clone(), results: Vec::new() };
        passes::simplify_function(&mut function);
        let mut builder = Builder::new(Vec::new(), kernel.span);
        let inputs: Vec<_> = kernel.body.inputs.iter().map(|input| builder.input(&input.name, input.ty)).collect();
        // Labels and variables of the caller must not be confused with the function's.
        let label = builder.label();
        let zero = builder.integer(Ty::I64, 0);
        builder.declare("outer", zero);
        let body = builder.block(|builder| _ = builder.inline(&function, &inputs));
        builder.push(Stmt::Block { label, body });
        let checked = compile(Kernel { body: builder.finish(), ..kernel.clone() }).unwrap();
        let scalars = scalars(&kernel, random);
        compare(&kernel, &checked, &Grid::launch(&kernel, random, &scalars), seed);
    }
}

#[test]
fn no_check_that_can_fail_is_removed_or_skipped() {
    let (seeds, mut removed, mut tight) = (seeds(2000), 0, 0);
    for seed in seeds.clone() {
        let random = &mut Random::new(seed);
        let kernel = generate(random, Focus::Index);
        let checked = compile(kernel.clone()).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        removed += u64::from(checks(checked.kernel()) < checks(&kernel));
        for _ in 0..4 {
            let mut scalars = scalars(&kernel, random);
            scalars[generate::LEN] = u32::MAX.into();
            let launch = Launch { scalars: &[], ..Grid::launch(&kernel, random, &[]) };
            let traces = compare(&kernel, &checked, &Launch { scalars: &scalars, ..launch }, seed);
            // An error of one in a bound shows only at the length that is just too short.
            let Some(largest) = traces.iter().filter_map(|trace| trace.largest_index).max() else { continue };
            scalars[generate::LEN] = largest;
            compare(&kernel, &checked, &Launch { scalars: &scalars, ..launch }, seed);
            scalars[generate::LEN] = (largest + 1).min(u32::MAX.into());
            tight += u64::from(is_proven(&checked, &Launch { scalars: &scalars, ..launch }));
        }
    }
    let count = seeds.end - seeds.start;
    println!("{count} kernels: {removed} lost a check, and {tight} launches were proven at the least length");
    assert!(count < 100 || (removed > count / 20 && tight > count / 5), "the generator no longer reaches the prover");
}

#[test]
fn accepted_barriers_are_reached_by_whole_groups() {
    let (seeds, mut accepted) = (seeds(1500), 0);
    for seed in seeds.clone() {
        let random = &mut Random::new(seed);
        let kernel = generate(random, Focus::Barriers);
        let checked = match compile(kernel.clone()) {
            Ok(checked) => checked,
            Err(error) => {
                assert!(error.to_string().contains("may not be reached"), "seed {seed}: {error}");
                continue;
            }
        };
        accepted += 1;
        for _ in 0..3 {
            let scalars = scalars(&kernel, random);
            let launch = Launch { threads: [4, 2, 1], groups: [1; 3], group_size: [4, 2, 1], scalars: &scalars };
            let traces = compare(&kernel, &checked, &launch, seed);
            let mut finished = traces.iter().filter(|trace| trace.end == End::Finished).map(|trace| &trace.barriers);
            let first = finished.next();
            assert!(finished.all(|barriers| Some(barriers) == first), "seed {seed}, {launch:?}");
        }
    }
    let count = seeds.end - seeds.start;
    println!("{count} kernels: {accepted} accepted");
    assert!(count < 100 || (count / 5..count * 19 / 20).contains(&accepted), "the generator is one-sided");
}
