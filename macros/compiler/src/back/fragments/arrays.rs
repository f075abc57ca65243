//! Whole fragments lie in arrays: of scratch memory on the CPU, and of cooperative matrices in WGSL.
//!
//! Each carrier has an array. To spare copies, a value stays where it was read from while nothing writes there, and a
//! result that is only stored is computed in its place.

use std::collections::HashMap;

use super::classes::{Carrier, moved};
use super::{Form, Keeper, Rewriter};
use crate::ir::{
    Access, Binary, FRAGMENT_SHARE, FRAGMENT_SIDE, FRAGMENT_THREADS, Format, FragmentOp, MatrixOp, Memory, MemoryInfo,
    Native, Op, Role, Size, Space, Stmt, Value,
};

#[derive(Default)]
pub(super) struct Arrays {
    arrays: HashMap<Carrier, Memory>,
    homes: HashMap<Value, Home>,
    /// The operations that wait for the statement which stores their result.
    deferred: HashMap<Value, (FragmentOp, Vec<Value>)>,
}

/// An array of fragments, and a position in it.
#[derive(Clone, Copy)]
struct Home {
    memory: Memory,
    place: Value,
    format: Format,
}

impl Keeper for Arrays {
    fn rewrite(&mut self, r: &mut Rewriter<'_>, stmt: &Stmt, rest: &[Stmt]) {
        let old = r.old;
        match *stmt {
            Stmt::Native { op: Native::Fragment(op), ref operands, ref results, .. } => match op.result() {
                Some(_) if self.is_only_stored(r, op, operands, results[0], rest) => {
                    self.deferred.insert(results[0], (op, operands.clone()));
                }
                Some(_) => {
                    let home = self.own_home(r, results[0]);
                    self.compute(r, op, operands, home);
                }
                None => self.consume(r, op, operands, results),
            },
            Stmt::Declare(variable, value) | Stmt::Set(variable, value) => {
                let home = self.home(r, Carrier::Variable(variable), None);
                self.assign(r, home, value);
            }
            Stmt::Store { access, value, .. } => {
                let home = self.home(r, Carrier::Array(access.memory), Some(access.index));
                self.assign(r, home, value);
            }
            Stmt::Define(value) => {
                let (carrier, index) = match old[value].op {
                    Op::Get(variable) => (Carrier::Variable(variable), None),
                    Op::Load(access) => (Carrier::Array(access.memory), Some(access.index)),
                    Op::Select(condition, a, b) => {
                        let (home, condition) = (self.own_home(r, value), r.value(condition));
                        r.either(condition, &[], |r, holds| {
                            self.assign(r, home, if holds { a } else { b });
                            Vec::new()
                        });
                        return;
                    }
                    _ => unreachable!("nothing else moves a handle"),
                };
                let source = self.home(r, carrier, index);
                if outlives(r, value, carrier, rest) {
                    let home = self.own_home(r, value);
                    copy(r, home, Some(source));
                } else {
                    self.homes.insert(value, source);
                }
            }
            _ => {}
        }
    }
}

impl Arrays {
    /// `index` is an old value.
    fn home(&mut self, r: &mut Rewriter<'_>, carrier: Carrier, index: Option<Value>) -> Home {
        let class = r.classes.get(carrier).expect("it carries handles");
        let (name, len) = match carrier {
            Carrier::Value(value) => (r.old[value].name.as_deref().unwrap_or("fragment"), Size::Literal(1)),
            Carrier::Variable(variable) => (&r.old[variable].name[..], Size::Literal(1)),
            Carrier::Array(memory) => {
                let Space::Local { len } = r.old[memory].space else {
                    unreachable!("only a thread's own arrays hold handles")
                };
                (&r.old[memory].name[..], len)
            }
        };
        let role = class.roles.first().copied().unwrap_or(if is_half(class.format) { Role::Left } else { Role::Sum });
        let memory = *self.arrays.entry(carrier).or_insert_with(|| allocate(r, name, class.format, role, len));
        let mut place = match index {
            Some(index) => r.value(index),
            None => r.b.u32(0),
        };
        if r.form == Form::Cooperative {
            // A thread that has faulted on this index still takes part in its subgroup's instructions.
            let len = r.b.size(len);
            let last = r.apply(Binary::Sub, len, 1);
            place = r.b.binary(Binary::Min, place, last);
        }
        Home { memory, place, format: class.format }
    }

    fn own_home(&mut self, r: &mut Rewriter<'_>, value: Value) -> Home {
        let home = self.home(r, Carrier::Value(value), None);
        *self.homes.entry(value).or_insert(home)
    }

    fn assign(&mut self, r: &mut Rewriter<'_>, home: Home, handle: Value) {
        match self.deferred.remove(&handle) {
            Some((op, operands)) => self.compute(r, op, &operands, home),
            None => copy(r, home, self.homes.get(&handle).copied()),
        }
    }

    /// The next statement that does more than compute numbers stores the result, which has no other use.
    fn is_only_stored(
        &self,
        r: &Rewriter<'_>,
        op: FragmentOp,
        operands: &[Value],
        result: Value,
        rest: &[Stmt],
    ) -> bool {
        let is_plain = |stmt: &Stmt| match *stmt {
            Stmt::Define(value) => r.old[value].op.is_pure() && !uses(r, stmt, result),
            _ => matches!(stmt, Stmt::Check { .. }),
        };
        let [next, later @ ..] = &rest[rest.iter().take_while(|stmt| is_plain(stmt)).count()..] else { return false };
        let Some((to, from)) = moved(r.old, next).filter(|_| !matches!(next, Stmt::Define(_))) else { return false };
        let factors = if matches!(op, FragmentOp::Multiply(_)) { &operands[..2] } else { &[] };
        let holds_factor = factors
            .iter()
            .filter_map(|factor| self.homes.get(factor))
            .any(|home| self.arrays.get(&to) == Some(&home.memory));
        from == [Carrier::Value(result)] && !holds_factor && !later.iter().any(|stmt| uses(r, stmt, result))
    }

    /// A handle's fragment, in an array that can play this role.
    fn operand(&self, r: &mut Rewriter<'_>, handle: Value, format: Format, role: Option<Role>) -> Home {
        let own = self.homes.get(&handle).copied();
        let plays = |home: &Home| {
            r.form == Form::Cpu || role.is_none_or(|role| r.memories.matrices.contains(&(home.memory, role)))
        };
        own.filter(plays).unwrap_or_else(|| {
            let role = role.unwrap_or(if is_half(format) { Role::Left } else { Role::Sum });
            let home =
                Home { memory: allocate(r, "operand", format, role, Size::Literal(1)), place: r.b.u32(0), format };
            match own {
                Some(own) => {
                    let numbers = split(r, own);
                    join(r, home, numbers, false);
                }
                None => copy(r, home, None),
            }
            home
        })
    }

    fn compute(&self, r: &mut Rewriter<'_>, op: FragmentOp, operands: &[Value], home: Home) {
        match op {
            FragmentOp::Load { memory, format, transposed } => {
                let load = MatrixOp::Load { to: home.memory, from: memory, format, transposed };
                transfer(r, load, home, memory, [operands[0], operands[1]], |r, accesses| {
                    let numbers = accesses.into_iter().map(|access| r.b.load(access)).collect();
                    join(r, home, numbers, transposed);
                });
            }
            FragmentOp::Multiply(format) => {
                let parts = [(0, format, Role::Left), (1, format, Role::Right), (2, Format::F32, Role::Sum)];
                let [left, right, sum] =
                    parts.map(|(at, format, role)| self.operand(r, operands[at], format, Some(role)));
                let homes = [home, left, right, sum];
                matrix(r, MatrixOp::Multiply(homes.map(|home| home.memory)), &homes.map(|home| home.place));
            }
            FragmentOp::Join(_) => {
                let numbers = operands[op.handles(operands).len()..].iter().map(|&number| r.value(number)).collect();
                join(r, home, numbers, false);
            }
            FragmentOp::Store { .. } | FragmentOp::Split(_) => unreachable!("these give no fragment"),
        }
    }

    fn consume(&self, r: &mut Rewriter<'_>, op: FragmentOp, operands: &[Value], results: &[Value]) {
        let [(handle, Some(format))] = op.handles(operands)[..] else { unreachable!("it takes one fragment") };
        let home = self.operand(r, handle, format, None);
        let FragmentOp::Store { memory, .. } = op else {
            let numbers = split(r, home);
            return r.bind(results, numbers);
        };
        let store = MatrixOp::Store { from: home.memory, to: memory, format };
        transfer(r, store, home, memory, [operands[0], operands[1]], |r, accesses| {
            accesses.into_iter().zip(split(r, home)).for_each(|(access, number)| r.b.store(access, number));
        });
    }
}

/// In the form for cooperative matrices.
fn is_half(format: Format) -> bool {
    matches!(format, Format::F16 | Format::Param(_))
}

fn allocate(r: &mut Rewriter<'_>, name: &str, format: Format, role: Role, len: Size) -> Memory {
    if r.form == Form::Cpu {
        return r.scratch(name, format.ty().format(), len);
    }
    // It is declared once, where the kernel starts.
    r.b.open();
    let memory = r.b.memory(MemoryInfo {
        name: name.to_owned(),
        space: Space::Local { len },
        format: Some(format),
        atomic: false,
    });
    r.b.close();
    r.memories.matrices.push((memory, role));
    memory
}

fn uses(r: &Rewriter<'_>, stmt: &Stmt, value: Value) -> bool {
    let mut found = false;
    stmt.walk(&mut |stmt| {
        found |= stmt.operands().contains(&value)
            || matches!(*stmt, Stmt::Define(user) if r.old[user].op.operands().contains(&value));
    });
    found
}

/// Whether a value is still needed after its carrier may have been written.
fn outlives(r: &Rewriter<'_>, value: Value, carrier: Carrier, rest: &[Stmt]) -> bool {
    let Some(last) = rest.iter().rposition(|stmt| uses(r, stmt, value)) else { return false };
    // A single statement reads its operands before it writes.
    let end = last + usize::from(rest[last].blocks().next().is_some());
    let mut is_written = false;
    let mut visit = |stmt: &Stmt| is_written |= moved(r.old, stmt).is_some_and(|(to, _)| to == carrier);
    rest[..end].iter().for_each(|stmt| stmt.walk(&mut visit));
    is_written
}

fn matrix(r: &mut Rewriter<'_>, op: MatrixOp, operands: &[Value]) {
    r.b.native(Native::Matrix(op), operands, &[]);
}

/// Loads or stores a whole fragment if the device can, and otherwise has `by_threads` move each thread's share.
fn transfer(
    r: &mut Rewriter<'_>,
    op: MatrixOp,
    home: Home,
    memory: Memory,
    old_place: [Value; 2],
    by_threads: impl Fn(&mut Rewriter<'_>, Vec<Access>),
) {
    let [index, stride] = old_place.map(|value| r.value(value));
    if r.form == Form::Cpu {
        return matrix(r, op, &[home.place, index, stride]);
    }
    // A cooperative matrix of sums holds `bf16` numbers as `f32`, and so does shared memory in WGSL.
    let is_direct = r.has_aligned_rows(memory, old_place);
    r.either(is_direct, &[], |r, is_direct| {
        if is_direct {
            r.memories.halves.extend(is_half(home.format).then_some(memory));
            let [index, stride] = r.kept_inside(memory, [index, stride]);
            matrix(r, op, &[home.place, index, stride]);
        } else {
            let accesses = share(r).into_iter().map(|number| {
                let [row, column] = [Binary::Div, Binary::Rem].map(|op| r.apply(op, number, FRAGMENT_SIDE));
                let first = r.offset(row, stride, index);
                Access { memory, format: home.format, index: r.b.add(first, column) }
            });
            let accesses = accesses.collect();
            by_threads(r, accesses);
        }
        Vec::new()
    });
}

/// The positions of a thread's share among a fragment's numbers, row by row.
fn share(r: &mut Rewriter<'_>) -> Vec<Value> {
    let lane = r.lane();
    (0..FRAGMENT_SHARE).map(|at| r.apply(Binary::Add, lane, at * FRAGMENT_THREADS)).collect()
}

/// Where a thread finds its share: at home on the CPU, and in the staging memory otherwise.
fn cells(r: &mut Rewriter<'_>, home: Home) -> Vec<Access> {
    let (memory, place) = if r.form == Form::Cpu { (home.memory, home.place) } else { (staging(r, home), r.b.u32(0)) };
    let [_, subgroups] = r.subgroup();
    let each = r.apply(Binary::Mul, subgroups, FRAGMENT_SHARE * FRAGMENT_THREADS);
    let cells = share(r).into_iter().map(|number| {
        let number = r.offset(place, each, number);
        r.staged(memory, number)
    });
    cells.collect()
}

fn staging(r: &mut Rewriter<'_>, home: Home) -> Memory {
    let memory = r.staging(if is_half(home.format) { Format::F16 } else { Format::F32 });
    r.memories.halves.extend(is_half(home.format).then_some(memory));
    memory
}

/// Moves a cooperative matrix to or from the staging memory.
fn stage(r: &mut Rewriter<'_>, home: Home, op: impl FnOnce(Memory) -> MatrixOp) {
    let (staging, zero, side) = (staging(r, home), r.b.u32(0), r.b.u32(FRAGMENT_SIDE));
    let first = r.staged(staging, zero).index;
    matrix(r, op(staging), &[home.place, first, side]);
    r.meet();
}

fn split(r: &mut Rewriter<'_>, home: Home) -> Vec<Value> {
    if r.form == Form::Cooperative {
        stage(r, home, |to| MatrixOp::Store { from: home.memory, to, format: home.format });
    }
    let numbers = cells(r, home).into_iter().map(|cell| {
        let number = r.b.load(cell);
        r.b.cast(number, home.format.ty())
    });
    let numbers = numbers.collect();
    if r.form == Form::Cooperative {
        r.meet();
    }
    numbers
}

fn join(r: &mut Rewriter<'_>, home: Home, numbers: Vec<Value>, transposed: bool) {
    for (cell, number) in cells(r, home).into_iter().zip(numbers) {
        let number = r.b.cast(number, cell.format.ty());
        r.b.store(cell, number);
    }
    if r.form == Form::Cooperative {
        r.meet();
        stage(r, home, |from| MatrixOp::Load { to: home.memory, from, format: home.format, transposed });
    }
}

/// Without a source, it stores zeros.
fn copy(r: &mut Rewriter<'_>, to: Home, from: Option<Home>) {
    match (r.form, from) {
        (Form::Cpu, Some(from)) => {
            let numbers = split(r, from);
            join(r, to, numbers, false);
        }
        (Form::Cpu, None) => {
            let zero = r.b.constant(to.format.ty(), 0);
            join(r, to, vec![zero; FRAGMENT_SHARE as usize], false);
        }
        (_, Some(from)) => matrix(r, MatrixOp::Copy { to: to.memory, from: from.memory }, &[to.place, from.place]),
        (_, None) => matrix(r, MatrixOp::Clear(to.memory), &[to.place]),
    }
}
