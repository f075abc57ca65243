//! The same random IR, printed as WGSL and CUDA C and run on those devices. It reaches the jumps,
//! the inlining of values and the guards around barriers in more shapes than people write.

use kernova::__private::{self as runtime, Launch};
use kernova::{Error, Tensor};
use kernova_compiler::compile;
use kernova_compiler::ir::*;
use kernova_fuzz::{Random, seeds};

use crate::descriptor::{gpu_descriptor, gpu_devices};
use crate::generate::{Focus, generate};
use crate::interpret::{End, Grid, run};
use crate::scalars;

const MIXER: u32 = 0x0100_0193;

#[test]
fn printed_control_flow_does_what_the_ir_does() {
    compare(Focus::Control, 25);
}

#[test]
fn printed_barriers_and_the_checks_between_them_do_what_the_ir_does() {
    compare(Focus::Barriers, 50);
}

fn compare(focus: Focus, count: u64) {
    for seed in seeds(count) {
        let random = &mut Random::new(seed);
        let mut kernel = generate(random, focus);
        trace_variables(&mut kernel.body);
        let Some(descriptor) = describe(&kernel) else { continue };
        let arguments: Vec<_> = (0..4).map(|_| scalars(&kernel, random)).collect();
        for device in gpu_devices() {
            for scalars in &arguments {
                let launch = Launch { threads: [8, 2, 1], groups: [2, 1, 1], group_size: [4, 2, 1], scalars };
                let traces: Vec<_> = Grid::threads(&launch).map(|at| run(&kernel.body, &launch, at, false)).collect();
                if traces.iter().any(|trace| trace.end == End::Exhausted) {
                    continue;
                }
                let mut hashes = Tensor::<u32>::zeros(&device, [16]).unwrap();
                let result = runtime::launch(descriptor, [2, 1, 1], &[runtime::output(&mut hashes)], scalars)
                    .and_then(|()| device.synchronize());
                let context = format!("seed {seed} on {device}, given {scalars:?}");
                if traces.iter().any(|trace| matches!(trace.end, End::Faulted(_))) {
                    assert!(matches!(result, Err(Error::Fault { .. })), "{context}: {result:?}");
                    continue;
                }
                result.expect(&context);
                let hash =
                    |events: &[u64]| events.iter().fold(0, |hash: u32, &event| hash.wrapping_mul(MIXER) ^ event as u32);
                let expected: Vec<_> = traces.iter().map(|trace| hash(&trace.events)).collect();
                assert_eq!(hashes.to_vec().unwrap(), expected, "{context}");
            }
        }
    }
}

/// Prints each value that a variable is given, and a mark at each barrier.
fn trace_variables(body: &mut Body) {
    body.messages.push(MessageInfo {
        text: Text::Template(String::new()),
        span: proc_macro2::Span::call_site(),
        calls: Vec::new(),
        to_stderr: false,
    });
    let message = Message(body.messages.len() as u32 - 1);
    let mark = add(body, Op::Const(7));
    rewrite(&mut body.block, &mut |stmt| match stmt {
        Stmt::Set(_, value) => vec![Stmt::Print { message, values: vec![value] }, stmt],
        Stmt::Barrier(_) => vec![Stmt::Print { message, values: vec![mark] }, stmt],
        _ => vec![stmt],
    });
}

/// Makes each thread hash what it would print into its entry of a buffer.
fn hash_prints(body: &mut Body) {
    let space = Space::Buffer { writable: true, aligned: false };
    body.memories.push(MemoryInfo { name: "hashes".to_owned(), space, format: Some(Format::U32), atomic: false });
    let memory = Memory(body.memories.len() as u32 - 1);
    let [x, y, width, mixer] = [
        Op::Builtin(Builtin::GlobalId(Axis::X)),
        Op::Builtin(Builtin::GlobalId(Axis::Y)),
        Op::Const(8),
        Op::Const(MIXER.into()),
    ]
    .map(|op| add(body, op));
    let row = add(body, Op::Binary(Binary::Mul, y, width));
    let access = Access { memory, format: Format::U32, index: add(body, Op::Binary(Binary::Add, row, x)) };
    let mut block = [vec![Stmt::Define(row), Stmt::Define(access.index)], std::mem::take(&mut body.block)].concat();
    rewrite(&mut block, &mut |stmt| {
        let Stmt::Print { values, .. } = stmt else { return vec![stmt] };
        let mix = |value| {
            let old = add(body, Op::Load(access));
            let product = add(body, Op::Binary(Binary::Mul, old, mixer));
            let new = add(body, Op::Binary(Binary::Xor, product, value));
            let store = Stmt::Store { access, value: new, span: body[new].span };
            [Stmt::Define(old), Stmt::Define(product), Stmt::Define(new), store]
        };
        values.into_iter().flat_map(mix).collect()
    });
    body.block = block;
}

/// Gives `None` for a divergent barrier.
fn describe(kernel: &Kernel) -> Option<&'static runtime::Kernel> {
    let group_size = GroupSize::Fixed([4, 2, 1].map(Size::Literal));
    let mut kernel = Kernel { grid: GridKind::Groups, group_size, ..kernel.clone() };
    hash_prints(&mut kernel.body);
    Some(gpu_descriptor(&compile(kernel).ok()?, &[]))
}

fn add(body: &mut Body, op: Op) -> Value {
    body.values.push(ValueInfo { ty: Ty::U32, op, name: None, span: proc_macro2::Span::call_site() });
    Value(body.values.len() as u32 - 1)
}

fn rewrite(block: &mut Block, replace: &mut impl FnMut(Stmt) -> Vec<Stmt>) {
    block.iter_mut().flat_map(Stmt::blocks_mut).for_each(|inner| rewrite(inner, replace));
    *block = std::mem::take(block).into_iter().flat_map(replace).collect();
}
