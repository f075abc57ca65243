//! A second variant of an element-wise kernel, in which a GPU's thread does the work of four neighbours
//! and moves their numbers as one vector.

use kernova_schedules::VECTOR;

use crate::analysis::Checked;
use crate::ir::{
    Access, Axis, Binary, Block, Body, Builder, Builtin, Format, Function, GridKind, GroupSize, Input, InputInfo,
    Kernel, Memory, Op, Space, Stmt, Ty, Value, ValueInfo, Variable, VariableInfo,
};

/// The work is repeated for each number, which pays only while memory is the limit.
const MAX_STATEMENTS: usize = 96;
const POSITION: Op = Op::Builtin(Builtin::GlobalId(Axis::X));

/// A buffer of which each thread uses its own number and no other, whichever branches it takes.
struct Stream {
    memory: Memory,
    format: Format,
    /// The number that it held before the launch matters.
    is_read: bool,
    is_written: bool,
    /// A load follows a store, and so sees a rounded number.
    is_reread: bool,
}

/// The result has no checks, so it holds only for a launch whose proof does. It also needs aligned
/// buffers, and a grid along x that whole vectors fill.
pub fn vectorize(checked: &Checked) -> Option<Kernel> {
    let kernel = checked.kernel();
    let is_open = kernel.grid == GridKind::Threads && kernel.group_size == GroupSize::Open;
    let streams = (is_open && is_simple(&kernel.body)).then(|| streams(checked))??;
    let element = one_element(kernel, &streams);

    let Body { type_params, inputs, memories, .. } = kernel.body.clone();
    let mut b = Builder::with_tables(Body { type_params, ..Body::default() }, kernel.span);
    let inputs: Vec<Value> = inputs.iter().map(|input| b.input(&input.name, input.ty)).collect();
    let mut buffers = vec![None; memories.len()];
    for buffer in kernel.body.buffers() {
        let mut info = memories[buffer.index()].clone();
        if let Space::Buffer { aligned, .. } = &mut info.space {
            *aligned |= streams.iter().any(|stream| stream.memory == buffer);
        }
        buffers[buffer.index()] = Some(b.memory(info));
    }
    let (thread, width) = (b.value(Ty::U32, POSITION), b.u32(VECTOR));
    let index = b.mul(thread, width);
    let access = |&Stream { memory, format, .. }: &Stream| Access {
        memory: buffers[memory.index()].expect("a stream is a buffer"),
        format,
        index,
    };
    let mut load = |stream: &Stream| {
        if !stream.is_read {
            return vec![b.constant(stream.format.ty(), 0); VECTOR as usize];
        }
        let values: Vec<Value> = (0..VECTOR).map(|_| b.value(stream.format.ty(), Op::Bound)).collect();
        b.push(Stmt::LoadVector { access: access(stream), values: values.clone(), span: kernel.span });
        values
    };
    let before: Vec<Vec<Value>> = streams.iter().map(&mut load).collect();
    let after = (0..VECTOR).map(|lane| {
        let step = b.u32(lane);
        let position = b.binary(Binary::Add, index, step);
        let numbers = before.iter().map(|vector| vector[lane as usize]);
        let arguments: Vec<Value> = inputs.iter().copied().chain([position]).chain(numbers).collect();
        b.inline_among(&element, &arguments, buffers.clone())
    });
    let after: Vec<Vec<Value>> = after.collect();
    for (at, stream) in streams.iter().enumerate().filter(|stream| stream.1.is_written) {
        let values = after.iter().map(|numbers| numbers[at]).collect();
        b.push(Stmt::StoreVector { access: access(stream), values, span: kernel.span });
    }
    Some(Kernel { name: kernel.name.clone(), body: b.finish(), ..*kernel })
}

fn is_simple(body: &Body) -> bool {
    let (mut count, mut is_simple) = (0, true);
    let mut visit = |stmt: &Stmt| {
        count += 1;
        is_simple &= matches!(
            stmt,
            Stmt::Define(_)
                | Stmt::Declare(..)
                | Stmt::Set(..)
                | Stmt::Store { .. }
                | Stmt::If { .. }
                | Stmt::Block { .. }
                | Stmt::Break(_)
                | Stmt::Check { hoisted: true, .. }
        );
    };
    body.block.iter().for_each(|stmt| stmt.walk(&mut visit));
    let moves = |info: &ValueInfo| matches!(info.op, Op::Builtin(_) | Op::Atomic(..)) && info.op != POSITION;
    is_simple && count <= MAX_STATEMENTS && !body.values.iter().any(moves)
}

/// Nothing, unless each buffer is a stream or is only read where all threads agree. Any other access
/// would lie a vector away from its neighbour's.
fn streams(checked: &Checked) -> Option<Vec<Stream>> {
    let body = &checked.kernel().body;
    // Each access in order, whether it stores, and whether every thread makes it.
    let mut accesses = Vec::new();
    for outer in &body.block {
        outer.walk(&mut |stmt| {
            let (stores, is_sure) = (matches!(stmt, Stmt::Store { .. }), std::ptr::eq(stmt, outer));
            accesses.extend(stmt.access(body).map(|(access, _)| (access, stores, is_sure)));
        });
    }
    let mut streams = Vec::new();
    for memory in body.buffers() {
        let own: Vec<_> = accesses.iter().filter(|access| access.0.memory == memory).collect();
        if own.iter().all(|(access, stores, _)| !stores && checked.uniformity().value(access.index)) {
            continue;
        }
        let format = body[memory].format.filter(|format| format.size() <= Some(4))?;
        let first_store = own.iter().position(|access| access.1);
        // A sure access shows that the number exists, and a sure store that it may be written.
        let sure = own.iter().position(|&&(_, stores, is_sure)| is_sure && stores == first_store.is_some())?;
        if own.iter().any(|access| body[access.0.index].op != POSITION) {
            return None;
        }
        streams.push(Stream {
            memory,
            format,
            is_read: own[..=sure].iter().any(|access| !access.1),
            is_written: first_store.is_some(),
            is_reread: first_store.is_some_and(|first| own[first..].iter().any(|access| !access.1)),
        });
    }
    streams.iter().any(|stream| stream.is_written).then_some(streams)
}

/// The work of one thread. It takes the kernel's inputs, the position and each stream's number, and
/// gives each stream's last number.
fn one_element(kernel: &Kernel, streams: &[Stream]) -> Function {
    let mut body = kernel.body.clone();
    let mut input = |ty| {
        body.inputs.push(InputInfo { name: String::new(), ty, is_mostly_one: false });
        Op::Input(Input(body.inputs.len() as u32 - 1))
    };
    let (position, numbers): (Op, Vec<Op>) = (input(Ty::U32), streams.iter().map(|s| input(s.format.ty())).collect());
    body.values.iter_mut().filter(|info| info.op == POSITION).for_each(|info| info.op = position.clone());
    let mut rewriter = Rewriter { first: body.variables.len(), body, streams, kernel };
    let mut block = Block::new();
    for (at, (stream, number)) in streams.iter().zip(numbers).enumerate() {
        let (name, ty) = (format!("{}_here", kernel.body[stream.memory].name), stream.format.ty());
        rewriter.body.variables.push(VariableInfo { name, ty });
        block.push(Stmt::Declare(rewriter.variable(at), rewriter.value(ty, number)));
    }
    block.extend(rewriter.block(&kernel.body.block));
    let last = |at: usize| rewriter.value(streams[at].format.ty(), Op::Get(rewriter.variable(at)));
    let results: Vec<Value> = (0..streams.len()).map(last).collect();
    block.extend(results.iter().copied().map(Stmt::Define));
    Function { name: kernel.name.clone(), body: Body { block, ..rewriter.body }, results }
}

/// Puts a variable in place of each stream.
struct Rewriter<'a> {
    kernel: &'a Kernel,
    streams: &'a [Stream],
    body: Body,
    /// The number of the first stream's variable.
    first: usize,
}

impl Rewriter<'_> {
    fn variable(&self, stream: usize) -> Variable {
        Variable((self.first + stream) as u32)
    }

    fn value(&mut self, ty: Ty, op: Op) -> Value {
        self.body.add_value(ValueInfo { ty, op, name: None, span: self.kernel.span })
    }

    fn block(&mut self, from: &Block) -> Block {
        let mut block = Block::new();
        for stmt in from {
            let memory = stmt.access(&self.body).map(|(access, _)| access.memory);
            match (stmt, self.streams.iter().position(|stream| Some(stream.memory) == memory)) {
                (Stmt::Check { .. }, _) => {}
                (&Stmt::Store { mut value, .. }, Some(at)) => {
                    let Stream { format, is_reread, .. } = self.streams[at];
                    if is_reread && format != format.ty().format() {
                        value = self.value(format.ty(), Op::Round(format, value));
                        block.push(Stmt::Define(value));
                    }
                    block.push(Stmt::Set(self.variable(at), value));
                }
                (&Stmt::Define(loaded), Some(at)) => {
                    self.body[loaded].op = Op::Get(self.variable(at));
                    block.push(Stmt::Define(loaded));
                }
                _ => {
                    let mut copy = stmt.without_blocks();
                    copy.blocks_mut().zip(stmt.blocks()).for_each(|(to, inner)| *to = self.block(inner));
                    block.push(copy);
                }
            }
        }
        block
    }
}

#[cfg(test)]
mod tests {
    use super::vectorize;
    use crate::passes::simplify;
    use crate::testing::{GROUPS, THREADS, check, lower, print};

    fn vectorized(grid: &str) -> impl Fn(&str) -> String {
        move |body| {
            let checked = crate::compile(lower(grid, &format!("let id = global_id(); {body}"))).unwrap();
            vectorize(&checked).map_or("scalar".to_owned(), |mut kernel| {
                simplify(&mut kernel);
                print(&kernel.body)
            })
        }
    }

    #[test]
    fn an_element_wise_kernel_moves_four_numbers_at_a_time() {
        check(
            vectorized(THREADS),
            &[
                (
                    "y[id] = x[id] + n;",
                    "let t0 = GlobalId * 4; let [t1, t2, t3, t4] = x[t0]; y[t0] = [t1 + n, t2 + n, t3 + n, t4 + n];",
                ),
                ("y[id] = id as u32;", "let t0 = GlobalId * 4; y[t0] = [t0, t0 + 1, t0 + 2, t0 + 3];"),
                ("y[id] = x[0];", "let t0 = GlobalId * 4; let t1 = x[0]; y[t0] = [t1, t1, t1, t1];"),
            ],
        );
    }

    #[test]
    fn any_other_kernel_stays_scalar() {
        check(
            vectorized(THREADS),
            &[
                ("y[id] = x[id + 1];", "scalar"),
                ("y[id] = x[id] / x[id];", "scalar"),
                // A vector would write, or read, numbers that no thread does.
                ("if x[id] > 0 { y[id] = 1; }", "scalar"),
                ("y[id] = if id < i { x[id] } else { 0 };", "scalar"),
                ("for k in 0..n { y[id] += k; }", "scalar"),
                ("y[id] = global_id_y() as u32;", "scalar"),
            ],
        );
        check(vectorized(GROUPS), &[("y[id] = x[id];", "scalar")]);
    }
}
