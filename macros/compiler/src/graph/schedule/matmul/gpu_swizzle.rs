//! How a block of one factor gets into shared memory for the tensor cores, and how it lies there.
//!
//! A block is a row of *panels*, each 64 places by 64 depths, in lines of 128 bytes. The vectors of a line
//! are permuted, so that the same one of eight lines covers all the banks. `wgmma` calls that swizzling.

use kernova_schedules::{GPU_GROUP, HALF_VECTOR};

use super::tile::Tile;
use crate::graph::schedule::emit::{Emitter, LANES, Point, copy_vector, is_plain, native};
use crate::graph::tensor::{Dim, Node, Op};
use crate::ir::{Access, Format, Memory, Native, Size, Space, Stmt, Ty, Value};
use crate::scalar::Prim;

pub(super) const PANEL: u32 = 64;

#[derive(Clone)]
pub(super) struct Block {
    pub side: usize,
    /// Its places.
    pub len: u32,
    pub half: Prim,
    pub memory: Memory,
    /// The factor's memory runs along the depth.
    pub along_depth: bool,
    /// The axis that its tensor runs along, if it is copied from one. Otherwise it is computed.
    pub copied_along: Option<Vec<Dim>>,
}

impl Block {
    pub fn new(e: &Emitter, tile: &Tile, side: usize, len: u32, half: Prim, memory: Memory) -> Block {
        let (factor, axis) = (&tile.sides.factors[side], tile.sides.lane_axis(side));
        let copied_along = is_plain(e, factor.node, half, axis.last()).then_some(axis);
        Block { side, len, half, memory, along_depth: factor.along_depth, copied_along }
    }

    /// Its lines run along the places. A copy keeps the factor's layout, and computing turns it.
    pub fn is_transposed(&self) -> bool {
        self.along_depth != self.copied_along.is_some()
    }

    fn index(&self, e: &mut Emitter, stage: Value, [place, depth]: [Value; 2]) -> Value {
        let (line, within) = if self.is_transposed() {
            (e.eval(place / PANEL * PANEL + depth), e.eval(place % PANEL))
        } else {
            (place, depth)
        };
        let within = e.eval(within ^ (line % (PANEL / HALF_VECTOR) * HALF_VECTOR));
        e.eval(stage + (line * PANEL + within))
    }

    /// Fills a stage with the block that starts this far into the tile's depth.
    pub fn fill(&self, e: &mut Emitter, tile: &Tile, stage: Value, start: Value) {
        if self.copied_along.is_some() { self.copy(e, tile, stage, start) } else { self.compute(e, tile, stage, start) }
    }

    /// The position in the matmul of a place or a depth of the block, and whether there is one.
    fn position(&self, e: &mut Emitter, tile: &Tile, start: Value, way: usize, at: Value) -> (Value, Value) {
        let (first, offset, len) = match way {
            0 => (tile.origin[self.side], at, tile.extent[self.side]),
            _ => (tile.depth.0, e.eval(start + at), e.eval(tile.depth.1 - tile.depth.0)),
        };
        (e.eval(first + offset), e.eval(offset.below(len)))
    }

    fn copy(&self, e: &mut Emitter, tile: &Tile, stage: Value, start: Value) {
        let axes = tile.sides.axes(self.side);
        let run = if self.along_depth { PANEL } else { self.len } / HALF_VECTOR;
        let first = e.eval(e.lane / run);
        let within = e.eval(e.lane % run * HALF_VECTOR);
        e.unrolled(self.len * PANEL / HALF_VECTOR / GPU_GROUP, |e, number| {
            let line = e.eval(number * (GPU_GROUP / run) + first);
            let at = if self.along_depth { [line, within] } else { [within, line] };
            let [(place, is_inside), (depth, is_shallow)] =
                [0, 1].map(|way| self.position(e, tile, start, way, at[way]));
            let point = tile.batch.and(&e.point(&axes[0], place)).and(&e.point(&axes[1], depth));
            let (exists, to) = (e.eval(is_inside & is_shallow), self.index(e, stage, at));
            copy_vector(e, tile.sides.factors[self.side].node, &point, (self.memory, to), exists);
        });
    }

    /// The lanes go the way of the factor's memory, twice across a panel. Each takes eight neighbours the
    /// other way, which it stores as one vector once all its loads are under way.
    fn compute(&self, e: &mut Emitter, tile: &Tile, stage: Value, start: Value) {
        let (node, axes) = (tile.sides.factors[self.side].node, tile.sides.axes(self.side));
        let (fast, slow) = (usize::from(self.along_depth), usize::from(!self.along_depth));
        // Unrolling would let the compiler keep the offsets of all the panels, for which it has no registers.
        e.unrolled_by(1, self.len / PANEL, |e, panel| {
            let panel = e.eval(panel * PANEL);
            let corners = [0, LANES].map(|shift| {
                let (mut at, lane, subgroup) = ([panel, e.b.u32(0)], e.eval(e.lane % LANES), e.eval(e.lane / LANES));
                let lane = e.eval(lane + shift);
                (at[fast], at[slow]) = (e.eval(at[fast] + lane), e.eval(subgroup * HALF_VECTOR + at[slow]));
                at
            });
            let lanes = corners.map(|at| {
                let (flat, exists) = self.position(e, tile, start, fast, at[fast]);
                let halves = e.array("halves", Ty::U32, Space::Local { len: Size::Literal(HALF_VECTOR) });
                (tile.batch.and(&e.point(&axes[fast], flat)), exists, halves)
            });
            let first = self.position(e, tile, start, slow, corners[0][slow]).0;
            e.each_neighbour(&axes[slow], first, HALF_VECTOR, |e, point, step| {
                let at = e.eval(corners[0][slow] + step);
                let has_step = self.position(e, tile, start, slow, at).1;
                for (line, has_lane, halves) in &lanes {
                    let exists = e.eval(has_step & *has_lane);
                    let bits = e.or_zero(exists, Ty::U32, |e| self.bits(e, node, &line.and(point)));
                    e.store(*halves, step, bits);
                }
            });
            for (at, (.., halves)) in corners.into_iter().zip(lanes) {
                let pairs = (0..HALF_VECTOR).step_by(2).map(|first| {
                    let [low, high] = [first, first + 1].map(|step| e.b.u32(step)).map(|step| e.load(halves, step));
                    e.eval(high * (1 << 16) + low)
                });
                let (values, index) = (pairs.collect(), self.index(e, stage, at));
                let access = Access { memory: self.memory, format: Format::U32, index: e.eval(index / 2) };
                e.b.push(Stmt::StoreVector { access, values, span: e.b.span });
            }
        });
    }

    /// A node that is exactly a half, as its bits. Widening one inside a branch would wait there for its load.
    fn bits(&self, e: &mut Emitter, node: Node, point: &Point) -> Value {
        let (graph, info) = (e.graph, &e.graph[node]);
        e.b.span = info.span;
        match (e.stage.slot_of(node), &info.op) {
            (Some(slot), _) if e.plan.slots[slot].element == self.half => {
                let offset = e.offset(slot, point);
                native(e, Native::LoadBits(e.buffer(slot)), &[offset], &[Ty::U32])[0]
            }
            (None, Op::Const(0)) => e.b.u32(0),
            (None, &Op::Cast(to)) if to != self.half => self.bits(e, info.operands[0], point),
            (None, Op::Rename(pairs)) => {
                self.bits(e, info.operands[0], &point.before_rename(&graph[info.operands[0]].dims, pairs))
            }
            (None, &Op::Gather(dim)) => {
                let (id, len) = (e.value(info.operands[1], point), e.size(dim));
                e.b.span = info.span;
                e.b.check_bounds(id, len);
                self.bits(e, info.operands[0], &point.with(dim, id))
            }
            (None, Op::Select) => {
                let condition = e.value(info.operands[0], point);
                e.choose("chosen", Ty::U32, condition, |e, side| self.bits(e, info.operands[1 + side], point))
            }
            _ => {
                let (value, zero) = (e.value(node, point), e.b.constant(Ty::F32, 0));
                let value = e.cast(value, Ty::F32);
                native(e, Native::Pack(self.half.format()), &[value, zero], &[Ty::U32])[0]
            }
        }
    }

    /// The fragments of the MMA tile at this place and depth, in the order that `mma` takes them: a left
    /// factor's go first along the places, and a right one's along the depth.
    pub fn mma_tile(&self, e: &mut Emitter, stage: Value, corner: [Value; 2]) -> Vec<Value> {
        let transposed = self.is_transposed();
        let mut at = [0, 1].map(|way| {
            let second = e.eval(e.lane / (HALF_VECTOR << (way ^ self.side)) % 2);
            e.eval(second * HALF_VECTOR + corner[way])
        });
        let slow = usize::from(transposed);
        at[slow] = e.eval(at[slow] + e.lane % HALF_VECTOR);
        let index = self.index(e, stage, at);
        native(e, Native::LoadFragments { memory: self.memory, transposed }, &[index], &[Ty::U32; 4])
    }
}
