//! A GPU's transpose of large tensors whose lines start anywhere within a sector.
//!
//! A store that fills only part of a sector is slow. So each line of a tile moves back to the start of a
//! sector of the output, and the group loads a sector's worth of further lines to cover that.

use kernova_schedules::transpose::AlignedTranspose;

use super::Transpose;
use crate::graph::schedule::emit::{Emitter, Lowering, Point, Variant, at_most, group_of};
use crate::graph::tensor::Node;
use crate::ir::{Memory, Value};

const SIDE: u32 = AlignedTranspose::SIDE;
const THREADS: u32 = 256;
/// The threads along a line, and the lines that a group takes at once.
const ABREAST: u32 = 32;
const LINES: u32 = THREADS / ABREAST;
/// The most numbers that count as a sector.
const MAX_SECTOR: u32 = AlignedTranspose::SECTORS[1];
/// The odd length of a line puts the numbers of a column in different banks.
const PITCH: u32 = SIDE + 1;
/// Two tiles of `f32` fit 48 KiB.
const MAX_TRANSPOSED: usize = 2;

struct AlignedTile<'a> {
    transpose: &'a Transpose,
    tiles: Vec<(Node, Memory)>,
    batch: Point,
    /// Along the inputs' last axis and the output's. The second may have wrapped below zero.
    origin: [Value; 2],
    sizes: [Value; 2],
    /// The numbers in a sector of the output, which is a specialization constant.
    sector: Value,
}

#[derive(Clone, Copy)]
struct Line {
    number: Value,
    /// The first line that starts as far into a sector. A thread has at most two, so it works out few misalignments.
    alike: Value,
}

pub(crate) fn lower(stage: &mut Lowering) {
    let Some(transpose) = Transpose::of(stage).filter(|transpose| transpose.nodes.len() <= MAX_TRANSPOSED) else {
        return;
    };
    let formats = transpose.nodes.iter().map(|&node| stage.job.graph[node].prim.ty().format());
    stage.add_narrow(at_most(formats, 4), |e| emit(e, &transpose));
}

fn emit(e: &mut Emitter, transpose: &Transpose) -> Variant {
    let (sector, len) = (e.specialize_input(e.tuning.width, "sector", 8), (SIDE + MAX_SECTOR) * PITCH);
    let tiles = transpose.arrays(e, "square", len);
    let (sector, sizes) = (e.b.size(sector), transpose.axes.each_ref().map(|axis| e.count(axis)));
    let (group, side) = (e.group, e.b.u32(SIDE));
    let covered = [sizes[0], e.eval(sizes[1] + (sector - 1))];
    let (rest, [left, top], _) = e.tile_at(group, covered, [side, side]);
    let (batch, origin) = (e.point(&transpose.batch, rest), [left, e.eval(top - sector)]);
    let tile = AlignedTile { transpose, tiles, batch, origin, sizes, sector };
    // Most tiles touch no edge, and without the tests for one they take a third fewer instructions.
    let [right, bottom] = [left, top].map(|start| e.eval(start + (SIDE - 1)));
    let tests = [(right, sizes[0]), (bottom, sizes[1]), (origin[1], sizes[1])].map(|(at, size)| e.eval(at.below(size)));
    let is_inner = e.eval(tests[0] & tests[1] & tests[2]);
    e.if_else(is_inner, |e| tile.load(e, false), |e| tile.load(e, true));
    e.b.barrier();
    e.if_else(is_inner, |e| tile.store(e, false), |e| tile.store(e, true));
    transpose.finish(e, group_of(THREADS), AlignedTranspose)
}

impl AlignedTile<'_> {
    fn load(&self, e: &mut Emitter, has_edge: bool) {
        let (Transpose { nodes, axes, .. }, lines) = (self.transpose, e.eval(self.sector + SIDE));
        let [last, last_line] = self.sizes.map(|size| e.eval(size - 1));
        self.each_line(e, lines, |e, line, places| {
            // A line past the edge reads one number again, where a branch would hold back the later loads.
            let (position, zero) = (e.eval(self.origin[1] + line.number), e.b.u32(0));
            let (is_inside, edge) = (e.eval(position.below(self.sizes[1])), e.eval(position.at_most(last_line)));
            let fixed = self.batch.and(&e.along(&axes[1], if has_edge { edge } else { position }));
            let misalignment = e.stage.slot_of(nodes[0]).map_or(zero, |slot| self.misalignment(e, slot, line, 0));
            for &place in places {
                // The first request wraps round to the end of the line, so that the second starts on a sector.
                let column = e.eval((place - misalignment) % SIDE);
                let (source, index) = (e.eval(self.origin[0] + column), e.eval(line.number * PITCH + column));
                let edge = e.eval(source.at_most(last));
                let source = if has_edge { e.select(is_inside, edge, zero) } else { source };
                let point = fixed.and(&e.along(&axes[0], source));
                e.stash(&self.tiles, &point, index);
            }
        });
    }

    fn store(&self, e: &mut Emitter, has_edge: bool) {
        let (Transpose { nodes, axes, .. }, lines) = (self.transpose, e.b.u32(SIDE));
        self.each_line(e, lines, |e, line, places| {
            let position = e.eval(self.origin[0] + line.number);
            let (has_line, fixed) =
                (e.eval(position.below(self.sizes[0])), self.batch.and(&e.along(&axes[0], position)));
            let misalignment = self.misalignment(e, e.stage.writes[0].1, line, 1);
            let first = e.eval(self.sector - misalignment);
            for &place in places {
                let row = e.eval(first + place);
                let (target, index) = (e.eval(self.origin[1] + row), e.eval(row * PITCH + line.number));
                let (has_target, point) = (e.eval(target.below(self.sizes[1])), fixed.and(&e.along(&axes[1], target)));
                let values: Vec<Value> = self.tiles.iter().map(|tile| e.load(tile.1, index)).collect();
                let exists = if has_edge { e.eval(has_line & has_target) } else { e.b.bool(true) };
                e.when(exists, |e| {
                    nodes.iter().zip(values).for_each(|(&node, value)| e.remember(node, &point, value));
                    e.write(&e.stage.writes, &[point]);
                });
            }
        });
    }

    /// Gives `body` each of a thread's lines, and its places along them.
    fn each_line(&self, e: &mut Emitter, lines: Value, body: impl FnOnce(&mut Emitter, Line, &[Value])) {
        let trips = e.eval(lines / LINES);
        let (first, place) = (e.eval(e.lane / ABREAST), e.eval(e.lane % ABREAST));
        let places: Vec<Value> = (0..SIDE / ABREAST).map(|trip| e.eval(place + trip * ABREAST)).collect();
        e.unrolled_by((SIDE + MAX_SECTOR) / LINES, trips, |e, trip| {
            let step = e.eval(trip * LINES);
            let within = e.eval(step % self.sector);
            let line = Line { number: e.eval(first + step), alike: e.eval(first + within) };
            body(e, line, &places);
        });
    }

    /// How far into a sector a line of a tensor starts, if it runs along this one of the two axes.
    fn misalignment(&self, e: &mut Emitter, slot: usize, line: Line, axis: usize) -> Value {
        let (axes, position) = (&self.transpose.axes, e.eval(self.origin[1 - axis] + line.alike));
        let start = self.batch.and(&e.along(&axes[axis], 0)).and(&e.along(&axes[1 - axis], position));
        let offset = e.offset(slot, &start);
        e.eval(offset % self.sector)
    }
}
