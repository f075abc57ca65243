//! How a block of one factor gets into shared memory for the tensor cores, and how it lies there.
//!
//! A block is a row of *panels*, each 64 places by 64 depths, in lines of 128 bytes. The vectors of a line
//! are permuted, so that the same one of eight lines covers all the banks. `wgmma` calls that swizzling.

use kernova_schedules::{GPU_GROUP, HALF_VECTOR};

use super::tile::Tile;
use crate::graph::schedule::emit::{Emitter, Point, copy_vector, is_plain, native};
use crate::graph::tensor::{Dim, Node, Op, renamed};
use crate::ir::{Access, Binary, Format, Memory, Native, Size, Space, Stmt, Ty, Value};
use crate::scalar::Prim;

pub(super) const PANEL: u32 = 64;
const LANES: u32 = 32;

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
            let panel = e.with(Binary::Div, place, PANEL);
            (e.scale_add(panel, PANEL, depth), e.digit(place, 1, PANEL))
        } else {
            (place, depth)
        };
        let twist = e.digit(line, 1, PANEL / HALF_VECTOR);
        let twist = e.with(Binary::Mul, twist, HALF_VECTOR);
        let within = e.b.binary(Binary::Xor, within, twist);
        let index = e.scale_add(line, PANEL, within);
        e.b.add(stage, index)
    }

    /// Fills a stage with the block that starts this far into the tile's depth.
    pub fn fill(&self, e: &mut Emitter, tile: &Tile, stage: Value, start: Value) {
        if self.copied_along.is_some() { self.copy(e, tile, stage, start) } else { self.compute(e, tile, stage, start) }
    }

    /// The position in the matmul of a place or a depth of the block, and whether there is one.
    fn position(&self, e: &mut Emitter, tile: &Tile, start: Value, way: usize, at: Value) -> (Value, Value) {
        let (first, offset, len) = match way {
            0 => (tile.origin[self.side], at, tile.extent[self.side]),
            _ => (tile.depth.0, e.b.add(start, at), e.b.sub(tile.depth.1, tile.depth.0)),
        };
        (e.b.add(first, offset), e.below(offset, len))
    }

    fn copy(&self, e: &mut Emitter, tile: &Tile, stage: Value, start: Value) {
        let (thread, axes) = (e.lane(), tile.axes(self.side));
        let run = if self.along_depth { PANEL } else { self.len } / HALF_VECTOR;
        let (first, within) = (e.with(Binary::Div, thread, run), e.digit(thread, 1, run));
        let within = e.with(Binary::Mul, within, HALF_VECTOR);
        e.unrolled(self.len * PANEL / HALF_VECTOR / GPU_GROUP, |e, number| {
            let line = e.scale_add(number, GPU_GROUP / run, first);
            let at = if self.along_depth { [line, within] } else { [within, line] };
            let [(place, is_inside), (depth, is_shallow)] =
                [0, 1].map(|way| self.position(e, tile, start, way, at[way]));
            let point = tile.batch.and(&e.point(&axes[0], place)).and(&e.point(&axes[1], depth));
            let (exists, to) = (e.b.binary(Binary::And, is_inside, is_shallow), self.index(e, stage, at));
            copy_vector(e, tile.sides.factors[self.side].node, &point, (self.memory, to), exists);
        });
    }

    /// The lanes go the way of the factor's memory, twice across a panel. Each takes eight neighbours the
    /// other way, which it stores as one vector once all its loads are under way.
    fn compute(&self, e: &mut Emitter, tile: &Tile, stage: Value, start: Value) {
        let (node, axes, thread) = (tile.sides.factors[self.side].node, tile.axes(self.side), e.lane());
        let (fast, slow, panels) =
            (usize::from(self.along_depth), usize::from(!self.along_depth), e.b.u32(self.len / PANEL));
        // Unrolling would let the compiler keep the offsets of all the panels, for which it has no registers.
        e.unrolled_by(1, panels, |e, panel| {
            let panel = e.with(Binary::Mul, panel, PANEL);
            let corners = [0, LANES].map(|shift| {
                let (mut at, lane, subgroup) =
                    ([panel, e.b.u32(0)], e.digit(thread, 1, LANES), e.with(Binary::Div, thread, LANES));
                let lane = e.with(Binary::Add, lane, shift);
                (at[fast], at[slow]) = (e.b.add(at[fast], lane), e.scale_add(subgroup, HALF_VECTOR, at[slow]));
                at
            });
            let lanes = corners.map(|at| {
                let (flat, exists) = self.position(e, tile, start, fast, at[fast]);
                let halves = e.array("halves", Ty::U32, Space::Local { len: Size::Literal(HALF_VECTOR) });
                (tile.batch.and(&e.point(&axes[fast], flat)), exists, halves)
            });
            let first = self.position(e, tile, start, slow, corners[0][slow]).0;
            e.each_neighbour(&axes[slow], first, HALF_VECTOR, |e, point, step| {
                let at = e.b.add(corners[0][slow], step);
                let has_step = self.position(e, tile, start, slow, at).1;
                for (line, has_lane, halves) in &lanes {
                    let exists = e.b.binary(Binary::And, has_step, *has_lane);
                    let bits = e.or_zero(exists, Ty::U32, |e| self.bits(e, node, &line.and(point)));
                    e.store(*halves, step, bits);
                }
            });
            for (at, (.., halves)) in corners.into_iter().zip(lanes) {
                let pairs = (0..HALF_VECTOR).step_by(2).map(|first| {
                    let [low, high] = [first, first + 1].map(|step| e.b.u32(step)).map(|step| e.load(halves, step));
                    e.scale_add(high, 1 << 16, low)
                });
                let (values, index) = (pairs.collect(), self.index(e, stage, at));
                let access = Access { memory: self.memory, format: Format::U32, index: e.with(Binary::Div, index, 2) };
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
                let point = graph[info.operands[0]].dims.iter().map(|&dim| (dim, point.at(renamed(dim, pairs))));
                self.bits(e, info.operands[0], &point.collect())
            }
            (None, &Op::Gather(dim)) => {
                let (id, len) = (e.value(info.operands[1], point), e.size(dim));
                e.b.span = info.span;
                e.b.check_bounds(id, len);
                self.bits(e, info.operands[0], &point.with(dim, id))
            }
            (None, Op::Select) => {
                let (condition, zero) = (e.value(info.operands[0], point), e.b.u32(0));
                let chosen = e.b.declare("chosen", zero);
                let [then, otherwise] = [1, 2].map(|side| {
                    move |e: &mut Emitter| {
                        let bits = self.bits(e, info.operands[side], point);
                        e.b.set(chosen, bits);
                    }
                });
                e.if_else(condition, then, otherwise);
                e.b.get(chosen)
            }
            _ => {
                let (value, zero) = (e.value(node, point), e.b.constant(Ty::F32, 0));
                let value = e.b.cast(value, Ty::F32);
                native(e, Native::Pack(self.half.format()), &[value, zero], &[Ty::U32])[0]
            }
        }
    }

    /// The fragments of the MMA tile at this place and depth, in the order that `mma` takes them: a left
    /// factor's go first along the places, and a right one's along the depth.
    pub fn mma_tile(&self, e: &mut Emitter, stage: Value, corner: [Value; 2]) -> Vec<Value> {
        let (lane, transposed) = (e.lane(), self.is_transposed());
        let mut at = [0, 1].map(|way| {
            let second = e.digit(lane, HALF_VECTOR << (way ^ self.side), 2);
            e.scale_add(second, HALF_VECTOR, corner[way])
        });
        let (slow, line) = (usize::from(transposed), e.digit(lane, 1, HALF_VECTOR));
        at[slow] = e.b.add(at[slow], line);
        let index = self.index(e, stage, at);
        native(e, Native::LoadFragments { memory: self.memory, transposed }, &[index], &[Ty::U32; 4])
    }
}
