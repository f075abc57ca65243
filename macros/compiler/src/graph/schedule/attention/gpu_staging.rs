//! Blocks of half-precision numbers in shared memory, from which attention's tensor cores load their fragments.

use kernova_schedules::HALF_VECTOR;

use crate::graph::plan::Factor;
use crate::graph::schedule::emit::{
    Emitter, FRAGMENT, MMA_TILE, Operand, copy_vector, has_vectors, is_plain, native, split_axes, takes_vectors,
};
use crate::graph::tensor::Dim;
use crate::ir::{Memory, MemoryInfo, Native, Size, Space, Ty, Value};
use crate::scalar::Prim;

/// Some stages of a block. It keeps its factor's own layout, and is transposed as it is loaded if need be.
#[derive(Clone, Copy)]
pub(super) struct Block {
    memory: Memory,
    half: Prim,
    /// The lengths of its side and of its depth, and which of them runs along a line of memory.
    pub shape: [u32; 2],
    fast: usize,
}

fn lane_axis(factor: &Factor, dims: [&[Dim]; 2]) -> Vec<Dim> {
    split_axes(&factor.footprint.axes(dims[usize::from(factor.along_depth)])).1.to_vec()
}

/// Whether a factor with this side and depth can be read in vectors of half-precision numbers.
pub(super) fn comes_in_vectors(e: &mut Emitter, factor: &Factor, dims: [&[Dim]; 2]) -> Value {
    let axis = lane_axis(factor, dims);
    if takes_vectors(&factor.footprint, axis.last()) { has_vectors(e, &axis) } else { e.b.bool(false) }
}

impl Block {
    pub fn new(e: &mut Emitter, name: &str, factor: &Factor, half: Prim, shape: [u32; 2], stages: u32) -> Block {
        let fast = usize::from(factor.along_depth);
        let space = Space::Shared { len: Size::Literal(stages * shape[1 - fast] * (shape[fast] + HALF_VECTOR)) };
        let memory = e.b.memory(MemoryInfo { name: name.into(), space, format: Some(half.format()), atomic: false });
        Block { memory, half, shape, fast }
    }

    /// The same numbers, with the side as the depth.
    pub fn transposed(self) -> Block {
        Block { shape: [self.shape[1], self.shape[0]], fast: 1 - self.fast, ..self }
    }

    /// A line has an odd number of vectors, so that the same one of eight lines covers all the banks.
    fn index(self, e: &mut Emitter, stage: Value, at: [Value; 2]) -> Value {
        let line = e.eval(stage * self.shape[1 - self.fast] + at[1 - self.fast]);
        e.eval(line * (self.shape[self.fast] + HALF_VECTOR) + at[self.fast])
    }

    /// The place and the depth of an access, when accesses of this width are counted along the lines.
    fn position(self, e: &mut Emitter, access: Value, width: u32) -> [Value; 2] {
        let run = self.shape[self.fast] / width;
        let (line, within) = (e.eval(access / run), e.eval(access % run));
        let mut at = [line; 2];
        at[self.fast] = e.eval(within * width);
        at
    }

    /// Starts to fill a stage. What lies outside the operand is zero.
    pub fn fill(self, e: &mut Emitter, stage: Value, operand: &Operand, threads: u32) {
        let is_plain = is_plain(e, operand.factor.node, self.half, lane_axis(operand.factor, operand.dims).last());
        let in_vectors = |e: &mut Emitter| match is_plain {
            true => self.copy(e, stage, operand, threads),
            false => self.compute(e, stage, operand, HALF_VECTOR),
        };
        let has_vectors = comes_in_vectors(e, operand.factor, operand.dims);
        e.if_else(has_vectors, in_vectors, |e| self.compute(e, stage, operand, 1));
    }

    fn copy(self, e: &mut Emitter, stage: Value, operand: &Operand, threads: u32) {
        let (thread, lines) = (e.thread_among(threads), threads * HALF_VECTOR / self.shape[self.fast]);
        let (mut at, slow) = (self.position(e, thread, HALF_VECTOR), 1 - self.fast);
        e.unrolled(self.shape[slow] / lines, |e, trip| {
            at[slow] = e.eval(trip * lines + at[slow]);
            let (exists, point) = (operand.has(e, at), operand.point(e, at));
            let to = self.index(e, stage, at);
            copy_vector(e, operand.factor.node, &point, (self.memory, to), exists);
        });
    }

    fn compute(self, e: &mut Emitter, stage: Value, operand: &Operand, width: u32) {
        let (all, ty) = (e.b.u32(self.shape[0] * self.shape[1] / width), self.half.format().ty());
        let (axes, zero) = (operand.factor.footprint.axes(operand.dims[self.fast]), e.b.constant(ty, 0));
        e.each_of(all, |e, access| {
            let at = self.position(e, access, width);
            let (exists, index) = (operand.has(e, at), self.index(e, stage, at));
            let computed = |e: &mut Emitter| {
                let (line, first) = (operand.point(e, at), e.eval(operand.start[self.fast] + at[self.fast]));
                let values = e.neighbours(&axes, first, width).into_iter().map(|point| {
                    let value = e.value(operand.factor.node, &line.and(&point));
                    e.cast(value, ty)
                });
                let values: Vec<Value> = values.collect();
                e.store_run(self.memory, index, &values);
            };
            e.if_else(exists, computed, |e| e.store_run(self.memory, index, &vec![zero; width as usize]));
        });
    }

    /// The fragments of the MMA tile at this place and depth, going first along this way. A multiplication takes
    /// its fragments in neighbouring registers, so any other order than it needs costs a move for each.
    pub fn mma_tile(self, e: &mut Emitter, stage: Value, corner: [Value; 2], first: usize) -> Vec<Value> {
        let zero = e.b.u32(0);
        let mut own =
            [0, 1].map(|way| e.eval(e.lane / (if way == first { FRAGMENT } else { MMA_TILE }) % 2 * FRAGMENT));
        own[1 - self.fast] = e.eval(own[1 - self.fast] + e.lane % FRAGMENT);
        let (own, corner) = (self.index(e, stage, own), self.index(e, zero, corner));
        let (index, transposed) = (e.eval(own + corner), self.fast == 0);
        native(e, Native::LoadFragments { memory: self.memory, transposed }, &[index], &[Ty::U32; 4])
    }
}
