//! Packed blocks of a matmul's factors in the CPU's scratch memory, and the microkernel that multiplies them.
//!
//! Computing a factor into a block fuses its producers and hides its layout. For a convolution that is im2col, a block at a
//! time. The microkernel keeps six rows of two vectors in registers.

use kernova_schedules::MOST_LANES;
use kernova_schedules::matmul::PackedMatmul;

use super::{Axis, Emitter, Expr, Point, native, split_axes};
use crate::graph::plan::Factor;
use crate::graph::tensor::Dim;
use crate::intrinsics::Math;
use crate::ir::{Memory, Native, Ty, Value};

const MICRO_VECTORS: u32 = PackedMatmul::MICRO_VECTORS;
/// One cache line more than a power of two, so that the rows of a block fall in different cache sets.
const PADDING: u32 = 16;

#[derive(Clone, Copy)]
pub(crate) struct PackedBlock {
    memory: Memory,
    ty: Ty,
    /// The distances between its elements along its side and along its depth.
    strides: [Value; 2],
    /// Its side runs along the lanes, as that of a right factor does.
    is_right: bool,
}

/// The part of a factor that goes into a block. Each pair is for its own side and then the depth.
pub(crate) struct Operand<'a> {
    pub factor: &'a Factor,
    pub dims: [&'a [Dim]; 2],
    pub batch: &'a Point,
    pub start: [Value; 2],
    pub count: [Value; 2],
}

impl Operand<'_> {
    pub fn has(&self, e: &mut Emitter, at: [Value; 2]) -> Value {
        e.eval(at[0].below(self.count[0]) & at[1].below(self.count[1]))
    }

    pub fn point(&self, e: &mut Emitter, at: [Value; 2]) -> Point {
        (0..2).fold(self.batch.clone(), |point, way| {
            point.and(&e.point(&self.factor.footprint.axes(self.dims[way]), self.start[way] + at[way]))
        })
    }
}

impl PackedBlock {
    /// For a left factor, laid out as its memory is.
    pub fn left(e: &mut Emitter, ty: Ty, [side, depth]: [u32; 2], along_depth: bool) -> PackedBlock {
        let (strides, len) = match along_depth {
            true => ([depth + PADDING, 1], side * (depth + PADDING)),
            false => ([1, side], side * depth),
        };
        let strides = strides.map(|stride| e.b.u32(stride));
        PackedBlock { memory: e.shared("left", ty, len), ty, strides, is_right: false }
    }

    /// For a right factor, or for sums, whose depth is the left factor's side. `side` is a multiple of 32.
    pub fn right(e: &mut Emitter, name: &str, ty: Ty, [side, depth]: [u32; 2]) -> PackedBlock {
        let strides = [1, side + PADDING].map(|stride| e.b.u32(stride));
        PackedBlock { memory: e.shared(name, ty, depth * (side + PADDING)), ty, strides, is_right: true }
    }

    /// For a right factor that is only as wide as the registers. It has no gaps for the processor to fetch.
    pub fn panel(e: &mut Emitter, ty: Ty, depth: u32) -> PackedBlock {
        let strides = [e.b.u32(1), micro_columns(e)];
        PackedBlock { memory: e.shared("panel", ty, depth * MICRO_VECTORS * MOST_LANES), ty, strides, is_right: true }
    }

    fn index(self, side: impl Into<Expr>, depth: impl Into<Expr>) -> Expr {
        side.into() * self.strides[0] + depth.into() * self.strides[1]
    }

    pub fn at(self, side: impl Into<Expr>, depth: impl Into<Expr>) -> Expr {
        self.memory.at(self.index(side, depth))
    }

    pub fn store(self, e: &mut Emitter, [side, depth]: [Value; 2], value: impl Into<Expr>) {
        let value = e.eval(value);
        e.store(self.memory, self.index(side, depth), value);
    }

    /// Zeroes the sums of this many rows and columns, if no product will come to replace them.
    pub fn clear_if_empty(self, e: &mut Emitter, [rows, columns]: [Value; 2], depth: (Value, Value)) {
        let is_empty = e.eval(depth.0.equals(depth.1));
        let unit = micro_columns(e);
        // The columns are rounded up to whole registers.
        let (columns, nothing) = (e.eval((columns + unit - 1) / unit * unit), e.b.constant(self.ty, 0));
        let clear = |e: &mut Emitter, row| e.each_of(columns, |e, column| self.store(e, [column, row], nothing));
        e.cold(|e| e.when(is_empty, |e| e.up_to(rows, 1, clear)));
    }

    /// Computes a part of a factor.
    pub fn pack(self, e: &mut Emitter, operand: &Operand) {
        self.pack_as(e, operand, is_im2col(operand.factor, operand.dims));
    }

    /// The same, for what windows are multiplied by. Where its depth is not one axis, the last is only a few long.
    pub fn pack_weights(self, e: &mut Emitter, operand: &Operand) {
        let has_taps = operand.factor.along_depth && operand.factor.footprint.axes(operand.dims[1]).len() > 1;
        self.pack_as(e, operand, has_taps || is_im2col(operand.factor, operand.dims));
    }

    fn pack_as(self, e: &mut Emitter, operand: &Operand, as_im2col: bool) {
        let axes = operand.dims.map(|dims| operand.factor.footprint.axes(dims));
        let is_plain = operand.dims[1].last().is_some_and(|&lane| operand.factor.footprint.is_contiguous(lane));
        e.hoist(&[operand.factor.node], operand.batch);
        if as_im2col {
            self.pack_im2col(e, operand, &axes);
        } else if self.is_right && operand.factor.along_depth && is_plain {
            self.pack_across(e, operand, &axes);
        } else {
            self.pack_lines(e, operand, &axes);
        }
    }

    /// The lanes go whichever way the factor's memory runs.
    fn pack_lines(self, e: &mut Emitter, Operand { factor, batch, start, count, .. }: &Operand, axes: &[Vec<Axis>; 2]) {
        let (outer, inner) = if factor.along_depth { (0, 1) } else { (1, 0) };
        let end = [0, 1].map(|way| e.eval(start[way] + count[way]));
        e.each_point(&axes[outer], start[outer], end[outer], |e, line, flat| {
            let (line, mut at) = (batch.and(line), *start);
            at[outer] = e.eval(flat - start[outer]);
            e.each_segment(&axes[inner], start[inner], end[inner], |e, segment| {
                let (fixed, shift) = (line.and(&segment.outer), e.eval(segment.origin - start[inner]));
                e.hoist(&[factor.node], &fixed);
                e.each_lane(segment.start, segment.end, |e, position| {
                    let point = fixed.and(&e.along(split_axes(&axes[inner]).1, position));
                    let value = e.value(factor.node, &point);
                    at[inner] = e.eval(shift + position);
                    self.store(e, at, value);
                });
            });
        });
    }

    /// The lanes go along the block's side, across the factor's memory, and each reads four numbers at once.
    fn pack_across(self, e: &mut Emitter, operand: &Operand, axes: &[Vec<Axis>; 2]) {
        let Operand { factor, batch, start, count, .. } = operand;
        let (end, inner) = (e.eval(start[1] + count[1]), &axes[1][axes[1].len() - 1..]);
        e.each_of(count[0], |e, own| {
            let line = batch.and(&e.point(&axes[0], start[0] + own));
            e.each_segment(&axes[1], start[1], end, |e, segment| {
                let (fixed, shift) = (line.and(&segment.outer), e.eval(segment.origin - start[1]));
                e.hoist(&[factor.node], &fixed);
                let middle = e.eval(segment.end - (segment.end - segment.start) % 4);
                for (from, to, width) in [(segment.start, middle, 4), (middle, segment.end, 1)] {
                    e.each(from, to, width, |e, position| {
                        let first = e.eval(shift + position);
                        for (point, step) in e.neighbours(inner, position, width).iter().zip(0..) {
                            let value = e.value(factor.node, &fixed.and(point));
                            // The constant steps become displacements of one address.
                            e.store(self.memory, self.index(own, first) + self.index(0, step), value);
                        }
                    });
                }
            });
        });
    }

    /// Each vector works out its addresses and its padding once for each place in the window, and then goes
    /// along the channels, which are the first axis of the other way. Its lanes run on across the ends of short rows.
    fn pack_im2col(self, e: &mut Emitter, operand: &Operand, axes: &[Vec<Axis>; 2]) {
        let Operand { factor, batch, start, count, .. } = operand;
        let (image, window) = if factor.along_depth { (1, 0) } else { (0, 1) };
        let (channels, places) = (&axes[window][0], e.count(&axes[window][1..].concat()));
        let end = e.eval(start[window] + places.at_most(count[window]));
        e.each_of(count[image], |e, own| {
            let flat = e.eval(start[image] + own);
            let line = batch.and(&e.point(&axes[image], flat));
            e.each_point(&axes[window], start[window], end, |e, first, flat| {
                let point = line.and(first);
                let (channel, k) = (first.at(channels[channels.len() - 1]), e.eval(flat - start[window]));
                let channel = e.b.declare("channel", channel);
                e.hoist(&[factor.node], &point.without(channels));
                e.each(k, count[window], places, |e, k| {
                    let position = e.b.get(channel);
                    let (point, next) = (point.and(&e.along(channels, position)), e.eval(position + 1));
                    let (value, mut at) = (e.value(factor.node, &point), [own; 2]);
                    at[window] = k;
                    self.store(e, at, value);
                    e.set(channel, next);
                });
            });
        });
    }
}

/// The factor's windows move along the way that its memory runs, and the other way has channels and places in a window.
pub(crate) fn is_im2col(factor: &Factor, [own, depth]: [&[Dim]; 2]) -> bool {
    let (image, window) = if factor.along_depth { (depth, own) } else { (own, depth) };
    image.last().is_some_and(|&lane| factor.footprint.has_window_along(lane)) && factor.footprint.axes(window).len() > 1
}

pub(crate) fn micro_columns(e: &mut Emitter) -> Value {
    e.eval(e.lanes * MICRO_VECTORS)
}

/// Adds the product of two blocks to the sums, from their row and column `origin` on. Where
/// `is_first` holds, it replaces them.
pub(crate) fn multiply(
    e: &mut Emitter,
    [left, right, sums]: [PackedBlock; 3],
    [rows, columns, depth]: [Value; 3],
    [row, column]: [Value; 2],
    is_first: Value,
) {
    let left_strides =
        left.strides.map(|stride| e.b.body().constant(stride).expect("a left block has a fixed shape") as u32);
    let op = Native::MultiplyBlocks { blocks: [left, right, sums].map(|block| block.memory), left_strides };
    let corner = e.eval(sums.index(column, row));
    e.b.barrier();
    native(e, op, &[rows, columns, depth, corner, right.strides[1], sums.strides[1], is_first], &[]);
    e.b.barrier();
}

/// `a * b + c`, in one instruction for floats.
pub(crate) fn fused(e: &mut Emitter, a: Value, b: Value, c: Value) -> Value {
    if e.graph.is_float(e.b.ty(a)) { e.b.math(Math::MulAdd, &[a, b, c]) } else { e.eval(a * b + c) }
}
