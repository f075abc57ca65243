//! Makes the shared memory that a user declares start at zero.
//!
//! The front end marks each declaration with a [`Stmt::DeclareArray`], and this pass removes the marks.
//! Zeroing costs a barrier, so it is left out where each thread first stores to its own entry, those
//! entries cover the array, and a barrier follows before anything reads it.

use std::collections::HashMap;
use std::mem::take;

use proc_macro2::Span;

use crate::ir::{
    AtomicOp, Axis, BarrierOrigin, Binary, Block, Body, Builder, Builtin, Compare, FragmentOp, Kernel, Memory, Native,
    Op, Space, Stmt, Value,
};

/// The entries that threads fill before any is read.
#[derive(Clone, Copy)]
enum Filled {
    Nothing,
    /// Entry `local_id()`.
    Row,
    /// Entry `local_id_y() * stride + local_id()`.
    Rows {
        stride: Value,
    },
}

/// An array that is declared in a loop is zeroed there, so the whole group must reach the declaration. Uniformity
/// analysis reports one that it may not, at its place among `declarations`. Any other array is zeroed as the kernel starts.
pub fn zero_shared(kernel: &mut Kernel, declarations: &HashMap<Memory, Span>) {
    if !kernel.body.memories.iter().any(|memory| matches!(memory.space, Space::Shared { .. })) {
        return;
    }
    let block = take(&mut kernel.body.block);
    // A thread that faults stores nothing, and the others could print what its entry held.
    let mut prints = false;
    block.iter().for_each(|stmt| stmt.walk(&mut |stmt| prints |= matches!(stmt, Stmt::Print { .. })));
    let builder = Builder::with_tables(take(&mut kernel.body), kernel.span);
    let mut pass = Pass { builder, declarations, prints, at_start: Vec::new() };
    let block = pass.visit(block, false);
    let at_start = take(&mut pass.at_start);
    pass.zero(&at_start, false);
    kernel.body = pass.builder.finish();
    kernel.body.block.extend(block);
}

struct Pass<'a> {
    builder: Builder,
    declarations: &'a HashMap<Memory, Span>,
    prints: bool,
    at_start: Vec<(Memory, Filled)>,
}

impl Pass<'_> {
    fn visit(&mut self, block: Block, is_in_loop: bool) -> Block {
        let body = self.builder.body();
        let is_mark = |stmt: &Stmt| matches!(stmt, Stmt::DeclareArray(memory) if matches!(body[*memory].space, Space::Shared { .. }));
        let marks = block.iter().enumerate().map(|(at, stmt)| match stmt {
            &Stmt::DeclareArray(memory) if is_mark(stmt) => {
                Some((memory, if self.prints { Filled::Nothing } else { filled(body, memory, &block[at + 1..]) }))
            }
            _ => None,
        });
        let marks: Vec<_> = marks.collect();
        let (mut out, mut declared) = (Vec::new(), Vec::new());
        for (mut stmt, mark) in block.into_iter().zip(marks) {
            match mark {
                Some(array) if is_in_loop => declared.push(array),
                Some(array) => self.at_start.push(array),
                None => {
                    if !declared.is_empty() {
                        self.builder.open();
                        self.zero(&take(&mut declared), true);
                        out.extend(self.builder.close());
                    }
                    let repeats = is_in_loop || matches!(stmt, Stmt::Loop { .. } | Stmt::For { .. });
                    stmt.blocks_mut().for_each(|inner| *inner = self.visit(take(inner), repeats));
                    out.push(stmt);
                }
            }
        }
        out
    }

    /// The conditions depend on constants alone, though perhaps on ones that only rustc knows.
    fn zero(&mut self, arrays: &[(Memory, Filled)], may_be_in_use: bool) {
        let b = &mut self.builder;
        let span = arrays.first().and_then(|array| self.declarations.get(&array.0)).map_or(b.span, |span| *span);
        let barrier = Stmt::Barrier(BarrierOrigin { span, zeroes: true });
        let [x, y, z] = [Axis::X, Axis::Y, Axis::Z].map(|axis| b.builtin(Builtin::LocalId(axis)));
        let [width, height, depth] = [Axis::X, Axis::Y, Axis::Z].map(|axis| b.builtin(Builtin::GroupSize(axis)));
        let (zero, one, plane) = (b.u32(0), b.u32(1), b.mul(width, height));
        let (mut unfilled, mut any) = (Vec::new(), b.bool(false));
        for &(memory, filled) in arrays {
            let Space::Shared { len } = b.body()[memory].space else { continue };
            let count = match filled {
                Filled::Nothing => zero,
                Filled::Row => width,
                Filled::Rows { stride } => {
                    let is_dense = b.compare(Compare::Le, stride, width);
                    let dense = b.mul(stride, height);
                    b.select(is_dense, dense, zero)
                }
            };
            let len = b.size(len);
            let is_needed = if count == zero { b.bool(true) } else { b.compare(Compare::Lt, count, len) };
            any = b.binary(Binary::Or, any, is_needed);
            unfilled.push((memory, len, is_needed));
        }
        b.when(any, |b| {
            if may_be_in_use {
                b.push(barrier.clone());
            }
            let (planes, rows, threads) = (b.mul(z, plane), b.mul(y, width), b.mul(plane, depth));
            let before = b.add(planes, rows);
            let thread = b.add(before, x);
            for (memory, len, is_needed) in unfilled {
                // All threads take the same turns, which the CPU runs as whole vectors.
                let (last, nothing) = (b.sub(len, one), b.constant(b.at(memory, zero).format.ty(), 0));
                b.when(is_needed, |b| {
                    b.count(zero, len, threads, |b, first| {
                        let (access, left) = (b.add(first, thread), b.sub(last, first));
                        let (access, is_inside) = (b.at(memory, access), b.compare(Compare::Le, thread, left));
                        b.when(is_inside, |b| match b.body()[memory].atomic {
                            true => _ = b.atomic(AtomicOp::Store(nothing), access),
                            false => b.store(access, nothing),
                        });
                    });
                });
            }
            b.push(barrier);
        });
    }
}

/// What every thread surely stores in `rest`, before a barrier that comes before any read.
fn filled(body: &Body, memory: Memory, rest: &[Stmt]) -> Filled {
    let mut filled = Filled::Nothing;
    for stmt in rest {
        let stored = match stmt {
            Stmt::Barrier(_) if !matches!(filled, Filled::Nothing) => return filled,
            Stmt::Store { access, .. } => Some(*access),
            Stmt::Define(value) => match body[*value].op {
                Op::Atomic(AtomicOp::Store(_), access) => Some(access),
                _ => None,
            },
            _ => None,
        };
        let mut may_read = false;
        stmt.walk(&mut |inner| {
            let is_store = matches!(inner, Stmt::Store { .. } | Stmt::StoreVector { .. });
            may_read |= matches!(*inner, Stmt::Native { op: Native::Fragment(FragmentOp::Load { memory: read, .. }), .. } if read == memory);
            may_read |= !is_store && inner.access(body).is_some_and(|(access, _)| access.memory == memory);
        });
        match stored.filter(|access| access.memory == memory) {
            Some(access) if matches!(filled, Filled::Nothing) => filled = own_entry(body, access.index),
            None if may_read || stmt.may_jump_out() => break,
            Some(_) | None => {}
        }
    }
    Filled::Nothing
}

fn own_entry(body: &Body, index: Value) -> Filled {
    let is_id = |value: Value, axis| body[value].op == Op::Builtin(Builtin::LocalId(axis));
    // The other operand of an operation, if one of them is the thread's position along the axis.
    let beside_id = |value: Value, wanted, axis| match body[value].op {
        Op::Binary(op, a, b) if op == wanted => {
            [(a, b), (b, a)].into_iter().find(|pair| is_id(pair.0, axis)).map(|pair| pair.1)
        }
        _ => None,
    };
    match beside_id(index, Binary::Add, Axis::X).and_then(|row| beside_id(row, Binary::Mul, Axis::Y)) {
        Some(stride) if matches!(body[stride].op, Op::Const(..=1024) | Op::SpecConstant(_)) => Filled::Rows { stride },
        _ if is_id(index, Axis::X) => Filled::Row,
        _ => Filled::Nothing,
    }
}
