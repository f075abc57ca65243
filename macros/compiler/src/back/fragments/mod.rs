//! Replaces the [handles of fragments](crate::ir::FragmentOp) by what a device has. Each back end has a kernel expanded
//! for itself, and the messages, constants, inputs and buffers keep their numbers.
//!
//! Either each thread keeps its share in [`registers`], or whole fragments lie in [`arrays`].

mod arrays;
mod classes;
mod registers;

use std::collections::HashMap;

use self::arrays::Arrays;
use self::classes::{Carrier, Classes};
use self::registers::Registers;
use crate::ir::{
    ALL_TURNS, Access, Axis, Binary, Block, Body, Builder, Builtin, Collective, Compare, FRAGMENT_SHARE, FRAGMENT_SIDE,
    FRAGMENT_THREADS, Format, FragmentMemories, FragmentOp, Kernel, Memory, MemoryInfo, Native, Op, Size, Space, Stmt,
    Ty, Value,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// Ordinary arithmetic, with factors passed through shared memory. With `has_warps`, the device's own subgroups have 32 threads.
    Plain {
        has_warps: bool,
    },
    /// `mma.sync`, for products of halves. It takes each type parameter of a factor to be a half.
    TensorCores,
    /// WGSL's cooperative matrices. It takes all factors, and each type parameter of a fragment, to be `f16`.
    Cooperative,
    Cpu,
}

/// The numbers in the rows that `ldmatrix` and cooperative matrices load start at a multiple of this.
const ALIGNED_HALVES: u32 = 8;

/// Where fragments are kept.
trait Keeper {
    /// Rewrites a statement that moves a handle or is a [`FragmentOp`]. `rest` follows it in its block.
    fn rewrite(&mut self, r: &mut Rewriter<'_>, stmt: &Stmt, rest: &[Stmt]);
}

struct Rewriter<'a> {
    old: &'a Body,
    b: Builder,
    form: Form,
    classes: &'a Classes,
    values: Vec<Option<Value>>,
    /// The start and the step of the loop that each old index counts.
    counters: HashMap<Value, [Value; 2]>,
    /// The memories whose fragments need barriers to keep their order. Schedules have their own.
    stored: Vec<Memory>,
    memories: FragmentMemories,
    /// For each format, room for one fragment of each subgroup.
    staging: HashMap<Format, Memory>,
}

pub(super) fn expand(kernel: &Kernel, form: Form) -> Kernel {
    let old = &kernel.body;
    let tables = Body { values: Vec::new(), block: Vec::new(), ..old.clone() };
    let stored = old
        .fragment_ops()
        .into_iter()
        .filter_map(|op| if let FragmentOp::Store { memory, .. } = op { Some(memory) } else { None });
    let mut r = Rewriter {
        old,
        b: Builder::with_tables(tables, kernel.span),
        form,
        classes: &Classes::of(old),
        values: vec![None; old.values.len()],
        counters: HashMap::new(),
        stored: stored.filter(|_| form != Form::Cpu && !old.needs_matrices).collect(),
        memories: FragmentMemories::default(),
        staging: HashMap::new(),
    };
    let mut keeper: Box<dyn Keeper> = match form {
        Form::Plain { .. } | Form::TensorCores => Box::new(Registers::new(old, form)),
        Form::Cooperative | Form::Cpu => Box::new(Arrays::default()),
    };
    let block = r.block(&old.block, &mut *keeper);
    let unrolled = r.loops_to_unroll();
    let mut body = r.b.finish();
    body.block = r.memories.matrices.iter().map(|matrix| Stmt::DeclareArray(matrix.0)).chain(block).collect();
    body.unrolled.extend(unrolled);
    body.fragments = Some(r.memories);
    Kernel { body, name: kernel.name.clone(), ..*kernel }
}

impl Rewriter<'_> {
    fn block(&mut self, block: &[Stmt], keeper: &mut dyn Keeper) -> Block {
        self.b.open();
        for (at, stmt) in block.iter().enumerate() {
            match *stmt {
                Stmt::Native { op: Native::Fragment(op), span, .. } => {
                    self.b.span = span;
                    keeper.rewrite(self, stmt, &block[at + 1..]);
                    self.order(op);
                }
                _ if self.classes.moved_by(self.old, stmt).is_some() => keeper.rewrite(self, stmt, &block[at + 1..]),
                Stmt::Define(value) => _ = self.value(value),
                _ => self.copy(stmt, keeper),
            }
        }
        self.b.close()
    }

    fn copy(&mut self, stmt: &Stmt, keeper: &mut dyn Keeper) {
        let mut copy = stmt.without_blocks();
        copy.visit_operands(|value| *value = self.value(*value));
        match &mut copy {
            Stmt::For { index, .. } => *index = self.value(*index),
            Stmt::LoadVector { values, .. } | Stmt::Native { results: values, .. } => {
                values.iter_mut().for_each(|value| *value = self.value(*value));
            }
            _ => {}
        }
        if let Stmt::For { index, start, step, .. } = *stmt {
            self.counters.insert(index, [start, step]);
        }
        copy.blocks_mut().zip(stmt.blocks()).for_each(|(new, old)| *new = self.block(old, keeper));
        self.b.push(copy);
    }

    /// What stands for an old value, which is computed here if it has not been.
    fn value(&mut self, old: Value) -> Value {
        if let Some(known) = self.values[old.index()] {
            return known;
        }
        let info = &self.old[old];
        let mut op = info.op.clone();
        op.visit_operands(|operand| *operand = self.value(*operand));
        let new = match op {
            Op::Collective(
                collective @ (Collective::Subgroup(_) | Collective::Shuffle(_) | Collective::ShuffleXor(_)),
                own,
            ) if !matches!(self.form, Form::TensorCores | Form::Plain { has_warps: true }) => {
                self.b.span = info.span;
                self.exchange(collective, own)
            }
            op => self.b.value_like(info, op),
        };
        *self.values[old.index()].insert(new)
    }

    fn bind(&mut self, old: &[Value], new: Vec<Value>) {
        old.iter().zip(new).for_each(|(old, new)| self.values[old.index()] = Some(new));
    }

    /// A subgroup operation among 32 threads, on a device whose own subgroups may have another size.
    fn exchange(&mut self, collective: Collective, own: Value) -> Value {
        let (lane, staging) = (self.lane(), self.staging(self.b.ty(own).format()));
        let place = self.staged(staging, lane);
        self.b.store(place, own);
        self.meet();
        let read = |r: &mut Self, lane: Value| {
            let lane = r.apply(Binary::Rem, lane, FRAGMENT_THREADS);
            let place = r.staged(staging, lane);
            r.b.load(place)
        };
        let result = match collective {
            Collective::Subgroup(op) => {
                let [zero, one, end] = [0, 1, FRAGMENT_THREADS].map(|number| self.b.u32(number));
                let (first, place) = (read(self, zero), self.staged(staging, zero));
                let total = self.b.declare("total", first);
                self.b.count(one, end, one, |b, other| {
                    let index = b.add(place.index, other);
                    let (earlier, term) = (b.get(total), b.load(Access { index, ..place }));
                    let both = b.binary(op, earlier, term);
                    b.set(total, both);
                });
                self.b.get(total)
            }
            Collective::Shuffle(other) => read(self, other),
            Collective::ShuffleXor(mask) => {
                let other = self.b.binary(Binary::Xor, lane, mask);
                read(self, other)
            }
            Collective::Group(_) | Collective::GroupPrefixSum => unreachable!("a group is the same on every device"),
        };
        self.meet();
        result
    }

    /// Orders the accesses to scratch memory. On the CPU a barrier would hide the user's races from the sanitizer.
    fn meet(&mut self) {
        match self.form {
            Form::Cpu => _ = self.b.native(Native::Meet, &[], &[]),
            _ => self.b.barrier(),
        }
    }

    /// A subgroup's loads and stores keep their order, though on a GPU different threads may move one number in each.
    fn order(&mut self, op: FragmentOp) {
        let (FragmentOp::Load { memory, .. } | FragmentOp::Store { memory, .. }) = op else { return };
        if self.stored.contains(&memory) {
            self.b.barrier();
        }
    }

    fn apply(&mut self, op: Binary, a: Value, b: u32) -> Value {
        let b = self.b.u32(b);
        self.b.binary(op, a, b)
    }

    fn divides(&mut self, divisor: u32, number: Value) -> Value {
        let (rest, zero) = (self.apply(Binary::Rem, number, divisor), self.b.u32(0));
        self.b.compare(Compare::Eq, rest, zero)
    }

    /// `a * b + c`.
    fn offset(&mut self, a: Value, b: Value, c: Value) -> Value {
        let product = self.b.mul(a, b);
        self.b.add(product, c)
    }

    fn lane(&mut self) -> Value {
        let x = self.b.builtin(Builtin::LocalId(Axis::X));
        self.apply(Binary::Rem, x, FRAGMENT_THREADS)
    }

    /// The thread's subgroup, and how many the group has.
    fn subgroup(&mut self) -> [Value; 2] {
        let [x, y, z] = [Axis::X, Axis::Y, Axis::Z].map(|axis| self.b.builtin(Builtin::LocalId(axis)));
        let [width, height, depth] = [Axis::X, Axis::Y, Axis::Z].map(|axis| self.b.builtin(Builtin::GroupSize(axis)));
        let [within, across] = [x, width].map(|threads| self.apply(Binary::Div, threads, FRAGMENT_THREADS));
        let (row, rows) = (self.offset(z, height, y), self.b.mul(height, depth));
        [self.offset(row, across, within), self.b.mul(rows, across)]
    }

    fn scratch(&mut self, name: &str, format: Format, len: Size) -> Memory {
        let memory = self.b.memory(MemoryInfo {
            name: name.to_owned(),
            space: Space::Shared { len },
            format: Some(format),
            atomic: false,
        });
        self.memories.scratch.push(memory);
        memory
    }

    fn staging(&mut self, format: Format) -> Memory {
        let known = self.staging.get(&format).copied();
        let memory = known.unwrap_or_else(|| self.scratch("staging", format, Size::Literal(1)));
        *self.staging.entry(format).or_insert(memory)
    }

    /// A number of this subgroup's first fragment in scratch memory.
    fn staged(&mut self, memory: Memory, number: Value) -> Access {
        let ([subgroup, _], len) = (self.subgroup(), self.b.u32(FRAGMENT_SHARE * FRAGMENT_THREADS));
        let index = self.offset(subgroup, len, number);
        self.b.at(memory, index)
    }

    /// A condition under which an old fragment's rows are aligned, if they are in shared memory. Cooperative matrices
    /// need barriers otherwise, so for them it is on constants alone.
    fn has_aligned_rows(&mut self, memory: Memory, [index, stride]: [Value; 2]) -> Value {
        if !matches!(self.old[memory].space, Space::Shared { len } if !matches!(len, Size::Literal(..FRAGMENT_SIDE))) {
            return self.b.bool(false);
        }
        let [index, stride] = [index, stride].map(|old| match self.form {
            Form::Cooperative => self.is_aligned(old, 12),
            _ => {
                let number = self.value(old);
                self.divides(ALIGNED_HALVES, number)
            }
        });
        self.b.binary(Binary::And, index, stride)
    }

    fn is_aligned(&mut self, old: Value, depth: u32) -> Value {
        if is_constant(self.old, old) {
            let number = self.recomputed(old);
            return self.divides(ALIGNED_HALVES, number);
        }
        let (op, operands) = match (&self.old[old].op, self.counters.get(&old)) {
            _ if depth == 0 => return self.b.bool(false),
            (_, Some(&bounds)) => (Binary::And, bounds),
            (
                &Op::Binary(
                    Binary::Add | Binary::Sub | Binary::Xor | Binary::Or | Binary::Min | Binary::Max | Binary::Rem,
                    a,
                    b,
                )
                | &Op::Select(_, a, b),
                _,
            ) => (Binary::And, [a, b]),
            (&Op::Binary(Binary::Mul | Binary::And, a, b), _) => (Binary::Or, [a, b]),
            (&Op::Binary(Binary::Shl, a, b), _) => match self.old.constant(b) {
                Some(bits) if bits % 32 >= ALIGNED_HALVES.ilog2().into() => return self.b.bool(true),
                _ => (Binary::And, [a, a]),
            },
            _ => return self.b.bool(false),
        };
        let [a, b] = operands.map(|operand| self.is_aligned(operand, depth - 1));
        self.b.binary(op, a, b)
    }

    fn recomputed(&mut self, constant: Value) -> Value {
        let mut op = self.old[constant].op.clone();
        op.visit_operands(|operand| *operand = self.recomputed(*operand));
        self.b.value(self.old[constant].ty, op)
    }

    /// A new index and stride in shared memory, or zeros if they are out of bounds. A thread that has faulted still takes
    /// part in the instructions of its subgroup.
    fn kept_inside(&mut self, memory: Memory, [index, stride]: [Value; 2]) -> [Value; 2] {
        let Space::Shared { len } = self.old[memory].space else { unreachable!("only shared memory has aligned rows") };
        let (len, zero, last) = (self.b.size(len), self.b.u32(0), self.b.u32(FRAGMENT_SIDE - 1));
        let (greater, span) = (self.b.binary(Binary::Max, index, stride), self.offset(stride, last, last));
        let end = self.b.add(index, span);
        let greatest = self.b.binary(Binary::Max, greater, end);
        let is_inside = self.b.compare(Compare::Lt, greatest, len);
        [index, stride].map(|value| self.b.select(is_inside, value, zero))
    }

    /// Runs one of two pieces of code, and gives its results. A literal condition leaves only one.
    fn either(
        &mut self,
        condition: Value,
        types: &[Ty],
        mut code: impl FnMut(&mut Self, bool) -> Vec<Value>,
    ) -> Vec<Value> {
        if let Some(truth) = self.b.body().constant(condition) {
            return code(self, truth != 0);
        }
        let declare = |&ty: &Ty| {
            let zero = self.b.constant(ty, 0);
            self.b.declare("loaded", zero)
        };
        let variables: Vec<_> = types.iter().map(declare).collect();
        let [then, otherwise] = [true, false].map(|holds| {
            self.b.open();
            variables.iter().zip(code(self, holds)).for_each(|(&variable, value)| self.b.set(variable, value));
            self.b.close()
        });
        self.b.push(Stmt::If { condition, then, otherwise, span: self.b.span });
        variables.into_iter().map(|variable| self.b.get(variable)).collect()
    }

    /// An array of fragments stays in registers only if the loops that index it are unrolled whole.
    fn loops_to_unroll(&self) -> Vec<(crate::ir::Label, u32)> {
        let (old, mut loops) = (self.old, Vec::new());
        let mut visit = |stmt: &Stmt| {
            let Stmt::For { label, index, end, .. } = *stmt else { return };
            let mut indexes = false;
            stmt.walk(&mut |inner| {
                let access =
                    inner.access(old).filter(|(access, _)| self.classes.get(Carrier::Array(access.memory)).is_some());
                indexes |= access.is_some_and(|(access, _)| mentions(old, access.index, index, 8));
            });
            loops.extend((indexes && is_constant(old, end)).then_some((label, ALL_TURNS)));
        };
        old.block.iter().for_each(|stmt| stmt.walk(&mut visit));
        loops
    }
}

/// Literals and specialization constants settle it.
fn is_constant(body: &Body, value: Value) -> bool {
    fn within(body: &Body, value: Value, depth: u32) -> bool {
        match body[value].op {
            Op::Const(_) | Op::SpecConstant(_) => true,
            Op::Binary(_, a, b) => depth > 0 && within(body, a, depth - 1) && within(body, b, depth - 1),
            _ => false,
        }
    }
    within(body, value, 6)
}

fn mentions(body: &Body, value: Value, wanted: Value, depth: u32) -> bool {
    value == wanted
        || depth > 0 && body[value].op.operands().into_iter().any(|operand| mentions(body, operand, wanted, depth - 1))
}
