//! Each thread keeps its share of a fragment, in the layout of `mma.sync`: pairs of neighbours, in the four quarters of
//! the matrix, down and then across. Tensor cores want the right factor transposed, and halves in pairs.

use std::collections::HashMap;

use super::classes::{Carrier, Class};
use super::{Form, Keeper, Rewriter};
use crate::ir::{
    Access, Binary, Body, FRAGMENT_SHARE, FRAGMENT_SIDE, Format, FragmentOp, Memory, MemoryInfo, Native, Op, Space,
    Stmt, Ty, Value, Variable,
};

const QUARTER: u32 = FRAGMENT_SIDE / 2;

pub(super) struct Registers {
    /// The formats that tensor cores multiply.
    halves: Vec<Format>,
    values: HashMap<Value, Vec<Value>>,
    variables: HashMap<Variable, Vec<Variable>>,
    arrays: HashMap<Memory, Vec<Memory>>,
}

#[derive(Clone, Copy, PartialEq)]
struct Layout {
    format: Format,
    /// A register is a word that holds two numbers.
    is_packed: bool,
    is_transposed: bool,
}

impl Layout {
    fn types(self) -> Vec<Ty> {
        let share = FRAGMENT_SHARE as usize;
        if self.is_packed { vec![Ty::U32; share / 2] } else { vec![self.format.ty(); share] }
    }

    fn numbers(self, r: &mut Rewriter<'_>, registers: Vec<Value>) -> Vec<Value> {
        let unpack = |&word: &Value| r.b.native(Native::Unpack(self.format), &[word], &[self.format.ty(); 2]);
        if self.is_packed { registers.iter().flat_map(unpack).collect() } else { registers }
    }

    fn registers(self, r: &mut Rewriter<'_>, numbers: Vec<Value>) -> Vec<Value> {
        let pack = |pair: &[Value]| r.b.native(Native::Pack(self.format), pair, &[Ty::U32]);
        if self.is_packed { numbers.chunks(2).flat_map(pack).collect() } else { numbers }
    }
}

impl Registers {
    pub fn new(body: &Body, form: Form) -> Registers {
        let halves = body.fragment_ops().into_iter().filter_map(|op| match op {
            FragmentOp::Multiply(half @ (Format::F16 | Format::BF16 | Format::Param(_)))
                if form == Form::TensorCores =>
            {
                Some(half)
            }
            _ => None,
        });
        Registers {
            halves: halves.collect(),
            values: HashMap::new(),
            variables: HashMap::new(),
            arrays: HashMap::new(),
        }
    }

    fn layout(&self, &Class { format, is_only_right, .. }: &Class) -> Layout {
        Layout {
            format,
            is_packed: self.halves.contains(&format),
            is_transposed: is_only_right && !self.halves.is_empty(),
        }
    }

    /// The literal zero suits any layout.
    fn layout_of(&self, r: &Rewriter<'_>, handle: Value, format: Format) -> Layout {
        let plain = Layout { format, is_packed: false, is_transposed: false };
        r.classes.get(Carrier::Value(handle)).map_or(plain, |class| self.layout(class))
    }

    fn read(&self, r: &mut Rewriter<'_>, handle: Value, wanted: Layout) -> Vec<Value> {
        let Some(registers) = self.values.get(&handle).cloned() else {
            return wanted.types().into_iter().map(|ty| r.b.constant(ty, 0)).collect();
        };
        let own = self.layout_of(r, handle, wanted.format);
        if own == wanted {
            return registers;
        }
        let numbers = own.numbers(r, registers);
        let numbers = if own.is_transposed == wanted.is_transposed { numbers } else { transpose(r, numbers) };
        wanted.registers(r, numbers)
    }

    fn operate(&mut self, r: &mut Rewriter<'_>, op: FragmentOp, operands: &[Value], results: &[Value]) {
        let given = match op {
            FragmentOp::Load { memory, format, transposed } => {
                let layout = self.layout_of(r, results[0], format);
                load(r, memory, layout, transposed != layout.is_transposed, [operands[0], operands[1]])
            }
            FragmentOp::Store { memory, format } => {
                let layout = Layout { is_packed: false, ..self.layout_of(r, operands[2], format) };
                let (numbers, place) = (self.read(r, operands[2], layout), [0, 1].map(|at| r.value(operands[at])));
                return store(r, memory, layout, place, &numbers);
            }
            FragmentOp::Multiply(format) => {
                let is_packed = self.halves.contains(&format);
                let layouts = [(format, is_packed, false), (format, is_packed, is_packed), (Format::F32, false, false)];
                let [left, right, sums] = [0, 1, 2].map(|at| {
                    let (format, is_packed, is_transposed) = layouts[at];
                    self.read(r, operands[at], Layout { format, is_packed, is_transposed })
                });
                let mma = |side: usize| {
                    let operands = [&left[..], &[right[side], right[side + 2]], &sums[4 * side..][..4]].concat();
                    r.b.native(Native::Multiply(format), &operands, &[Ty::F32; 4])
                };
                if is_packed { (0..2).flat_map(mma).collect() } else { multiply(r, [&left, &right], sums) }
            }
            FragmentOp::Split(format) => {
                let numbers =
                    self.read(r, operands[0], Layout { is_packed: false, ..self.layout_of(r, operands[0], format) });
                return r.bind(results, numbers);
            }
            FragmentOp::Join(format) => {
                let numbers = operands[op.handles(operands).len()..].iter().map(|&number| r.value(number)).collect();
                self.layout_of(r, results[0], format).registers(r, numbers)
            }
        };
        self.values.insert(results[0], given);
    }
}

impl Keeper for Registers {
    fn rewrite(&mut self, r: &mut Rewriter<'_>, stmt: &Stmt, _: &[Stmt]) {
        let old = r.old;
        let layout = match *stmt {
            Stmt::Native { op: Native::Fragment(op), ref operands, ref results, .. } => {
                return self.operate(r, op, operands, results);
            }
            _ => self.layout(r.classes.moved_by(old, stmt).expect("it moves a handle")),
        };
        let entries = |r: &mut Rewriter<'_>, access: Access| -> Vec<Access> {
            let index = r.value(access.index);
            self.arrays[&access.memory].iter().map(|&array| r.b.at(array, index)).collect()
        };
        match *stmt {
            Stmt::Declare(variable, first) => {
                let registers = self.read(r, first, layout).into_iter();
                self.variables
                    .insert(variable, registers.map(|first| r.b.declare(&old[variable].name, first)).collect());
            }
            Stmt::Set(variable, value) => {
                self.variables[&variable]
                    .iter()
                    .zip(self.read(r, value, layout))
                    .for_each(|(&own, value)| r.b.set(own, value));
            }
            Stmt::DeclareArray(memory) => {
                let array = |ty: Ty| r.b.memory(MemoryInfo { format: Some(ty.format()), ..old[memory].clone() });
                self.arrays.insert(memory, layout.types().into_iter().map(array).collect());
            }
            Stmt::Store { access, value, .. } => {
                entries(r, access)
                    .into_iter()
                    .zip(self.read(r, value, layout))
                    .for_each(|(entry, value)| r.b.store(entry, value));
            }
            Stmt::Define(value) => {
                let registers = match old[value].op {
                    Op::Get(variable) => self.variables[&variable].iter().map(|&own| r.b.get(own)).collect(),
                    Op::Load(access) => entries(r, access).into_iter().map(|entry| r.b.load(entry)).collect(),
                    Op::Select(condition, a, b) => {
                        let (condition, [a, b]) = (r.value(condition), [a, b].map(|side| self.read(r, side, layout)));
                        a.into_iter().zip(b).map(|(a, b)| r.b.select(condition, a, b)).collect()
                    }
                    _ => unreachable!("nothing else moves a handle"),
                };
                self.values.insert(value, registers);
            }
            _ => unreachable!("nothing else moves a handle"),
        }
    }
}

/// The row and the column of each of a thread's numbers.
fn positions(r: &mut Rewriter<'_>) -> Vec<[Value; 2]> {
    let lane = r.lane();
    let (row, pair) = (r.apply(Binary::Div, lane, 4), r.apply(Binary::Rem, lane, 4));
    let column = r.apply(Binary::Mul, pair, 2);
    let position = |at: u32| {
        [r.apply(Binary::Add, row, at / 2 % 2 * QUARTER), r.apply(Binary::Add, column, at / 4 * QUARTER + at % 2)]
    };
    (0..FRAGMENT_SHARE).map(position).collect()
}

fn accesses(
    r: &mut Rewriter<'_>,
    memory: Memory,
    format: Format,
    is_flipped: bool,
    [index, stride]: [Value; 2],
) -> Vec<Access> {
    let each = positions(r).into_iter().map(|[row, column]| {
        let [row, column] = if is_flipped { [column, row] } else { [row, column] };
        let first = r.offset(row, stride, index);
        Access { memory, format, index: r.b.add(first, column) }
    });
    each.collect()
}

/// Whether each pair of neighbours can be moved by one instruction.
fn has_pairs(r: &mut Rewriter<'_>, memory: Memory, is_flipped: bool, [index, stride]: [Value; 2]) -> Value {
    if r.form != Form::TensorCores || is_flipped || r.old[memory].format.is_none() {
        return r.b.bool(false);
    }
    let both = r.b.binary(Binary::Or, index, stride);
    let is_even = r.divides(2, both);
    if !matches!(r.old[memory].space, Space::Buffer { aligned: false, .. }) {
        return is_even;
    }
    let is_aligned = r.b.native(Native::IsAligned(memory), &[], &[Ty::Bool])[0];
    r.b.binary(Binary::And, is_even, is_aligned)
}

/// `is_flipped` says that the rows of the layout are columns in memory.
fn load(r: &mut Rewriter<'_>, memory: Memory, layout: Layout, is_flipped: bool, old_place: [Value; 2]) -> Vec<Value> {
    let (place, ty) = (old_place.map(|value| r.value(value)), layout.format.ty());
    let has_rows = if layout.is_packed { r.has_aligned_rows(memory, old_place) } else { r.b.bool(false) };
    r.either(has_rows, &layout.types(), |r, has_rows| {
        if has_rows {
            return load_rows(r, memory, is_flipped, place);
        }
        let (accesses, has_pairs) =
            (accesses(r, memory, layout.format, is_flipped, place), has_pairs(r, memory, is_flipped, place));
        let numbers = r.either(has_pairs, &[ty; FRAGMENT_SHARE as usize], |r, has_pairs| {
            let pair = |pair: &[Access]| {
                if !has_pairs {
                    return vec![r.b.load(pair[0]), r.b.load(pair[1])];
                }
                let values = vec![r.b.value(ty, Op::Bound), r.b.value(ty, Op::Bound)];
                r.b.push(Stmt::LoadVector { access: pair[0], values: values.clone(), span: r.b.span });
                values
            };
            accesses.chunks(2).flat_map(pair).collect()
        });
        layout.registers(r, numbers)
    })
}

/// With `ldmatrix`, for which each lane names one row of one quarter.
fn load_rows(r: &mut Rewriter<'_>, memory: Memory, transposed: bool, place: [Value; 2]) -> Vec<Value> {
    let ([index, stride], lane, side) = (r.kept_inside(memory, place), r.lane(), r.b.u32(QUARTER));
    let (quarter, line) = (r.apply(Binary::Div, lane, QUARTER), r.apply(Binary::Rem, lane, QUARTER));
    let (down, across) = (r.apply(Binary::Rem, quarter, 2), r.apply(Binary::Div, quarter, 2));
    let [down, across] = if transposed { [across, down] } else { [down, across] };
    let (row, first) = (r.offset(down, side, line), r.offset(across, side, index));
    let start = r.offset(row, stride, first);
    r.b.native(Native::LoadFragments { memory, transposed }, &[start], &[Ty::U32; 4])
}

fn store(r: &mut Rewriter<'_>, memory: Memory, layout: Layout, place: [Value; 2], numbers: &[Value]) {
    let accesses = accesses(r, memory, layout.format, layout.is_transposed, place);
    let has_pairs = has_pairs(r, memory, layout.is_transposed, place);
    r.either(has_pairs, &[], |r, has_pairs| {
        for (pair, values) in accesses.chunks(2).zip(numbers.chunks(2)) {
            match has_pairs {
                true => r.b.push(Stmt::StoreVector { access: pair[0], values: values.to_vec(), span: r.b.span }),
                false => pair.iter().zip(values).for_each(|(&access, &value)| r.b.store(access, value)),
            }
        }
        Vec::new()
    });
}

fn transpose(r: &mut Rewriter<'_>, numbers: Vec<Value>) -> Vec<Value> {
    let (format, zero, side) = (r.b.ty(numbers[0]).format(), r.b.u32(0), r.b.u32(FRAGMENT_SIDE));
    let staging = r.staging(format);
    let place = [r.staged(staging, zero).index, side];
    accesses(r, staging, format, false, place)
        .into_iter()
        .zip(numbers)
        .for_each(|(access, number)| r.b.store(access, number));
    r.meet();
    let transposed = accesses(r, staging, format, true, place).into_iter().map(|access| r.b.load(access)).collect();
    r.meet();
    transposed
}

/// Half of the depth of both factors fills the staging memory. Each has a line for each step along the depth.
fn multiply(r: &mut Rewriter<'_>, [left, right]: [&[Value]; 2], sums: Vec<Value>) -> Vec<Value> {
    let (staging, positions) = (r.staging(Format::F32), positions(r));
    let [zero, one, side, quarter] = [0, 1, FRAGMENT_SIDE, QUARTER].map(|number| r.b.u32(number));
    let starts = [0, QUARTER * FRAGMENT_SIDE].map(|start| {
        let start = r.b.u32(start);
        r.staged(staging, start).index
    });
    let sums: Vec<Variable> = sums.into_iter().map(|sum| r.b.declare("sum", sum)).collect();
    for half in 0..2 {
        for (at, &[row, column]) in positions.iter().enumerate() {
            let parts = [(at / 4, left, [column, row]), (at / 2 % 2, right, [row, column])];
            for ((_, factor, [depth, across]), start) in parts.into_iter().zip(starts).filter(|part| part.0.0 == half) {
                let (line, first) = (r.apply(Binary::Rem, depth, QUARTER), r.b.add(start, across));
                let (index, number) = (r.offset(line, side, first), r.b.cast(factor[at], Ty::F32));
                r.b.store(r.b.at(staging, index), number);
            }
        }
        r.meet();
        r.b.count(zero, quarter, one, |b, depth| {
            let (line, mut loaded) = (b.mul(depth, side), HashMap::new());
            for (position, &sum) in positions.iter().zip(&sums) {
                let [x, y] = [0, 1].map(|factor| {
                    let first = b.add(starts[factor], position[factor]);
                    let index = b.add(first, line);
                    *loaded.entry(index).or_insert_with(|| b.load(b.at(staging, index)))
                });
                let (product, earlier) = (b.mul(x, y), b.get(sum));
                let next = b.add(product, earlier);
                b.set(sum, next);
            }
        });
        r.meet();
    }
    sums.into_iter().map(|sum| r.b.get(sum)).collect()
}
