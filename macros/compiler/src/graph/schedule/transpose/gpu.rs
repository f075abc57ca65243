//! A GPU's tiled transpose, through padded shared memory.

use kernova_schedules::transpose::TiledTranspose;

use super::Transpose;
use crate::graph::schedule::emit::{Axis, Emitter, Lowering, Moves, Point, Variant, group_of, takes_vectors};
use crate::ir::{Binary, Memory, Value};

const SIDE: u32 = TiledTranspose::SIDE;
const THREADS: u32 = 128;

pub(crate) fn lower(stage: &mut Lowering, moves: Moves) {
    let Some(transpose) = Transpose::of(stage) else { return };
    if moves == Moves::Scalars || transpose.axes.iter().all(|axis| takes_vectors(stage.footprint, axis.last())) {
        stage.add_widths(moves, |e, width| emit(e, &transpose, width));
    }
}

/// A thread takes `width` neighbours at a time.
fn emit(e: &mut Emitter, transpose: &Transpose, width: u32) -> Variant {
    // The odd length of a line puts the numbers of a column in different banks.
    let tiles: Vec<Memory> =
        transpose.nodes.iter().map(|&node| e.shared("square", e.graph[node].prim.ty(), SIDE * (SIDE + 1))).collect();
    let number = e.group();
    let (sizes, len) = (transpose.axes.each_ref().map(|axis| e.count(axis)), e.b.u32(SIDE));
    let (rest, origin, extent) = e.tile_at(number, sizes, [len, len]);
    let tile = Tile { axes: &transpose.axes, batch: e.point(&transpose.batch, rest), origin, extent, width };
    tile.each_run(e, 0, |e, elements| {
        for (&node, &memory) in transpose.nodes.iter().zip(&tiles) {
            for (point, index) in elements {
                let value = e.value(node, point);
                e.store(memory, *index, value);
            }
        }
    });
    e.b.barrier();
    tile.each_run(e, 1, |e, elements| {
        for (&node, &memory) in transpose.nodes.iter().zip(&tiles) {
            for (point, index) in elements {
                let value = e.load(memory, *index);
                e.remember(e.key(node, point), value);
            }
        }
        e.write(&e.stage.writes, &elements.iter().map(|element| element.0.clone()).collect::<Vec<_>>());
    });
    transpose.finish(e, group_of(THREADS), TiledTranspose { width })
}

struct Tile<'a> {
    axes: &'a [Axis; 2],
    batch: Point,
    origin: [Value; 2],
    extent: [Value; 2],
    width: u32,
}

impl Tile<'_> {
    /// Goes over the tile with neighbouring threads along one axis. `body` gets a thread's neighbours,
    /// each with its index in shared memory.
    fn each_run(&self, e: &mut Emitter, fast: usize, body: impl FnOnce(&mut Emitter, &[(Point, Value)])) {
        let slow = 1 - fast;
        let line_at = |e: &mut Emitter, line| {
            let position = e.b.add(self.origin[slow], line);
            self.batch.and(&e.along(&self.axes[slow], position))
        };
        let visit = |e: &mut Emitter, fixed: &Point, line, [first, source]: [Value; 2]| {
            let (position, strides) = (e.b.add(self.origin[fast], source), [1, SIDE + 1]);
            let start = e.with(Binary::Mul, line, strides[slow]);
            let points = e.neighbours(&self.axes[fast..=fast], position, self.width);
            let elements = points.iter().zip(0..).map(|(point, step)| {
                let within = e.with(Binary::Add, first, step);
                (fixed.and(point), e.scale_add(within, strides[fast], start))
            });
            let elements: Vec<_> = elements.collect();
            body(e, &elements);
        };
        let (thread, run) = (e.lane(), SIDE / self.width);
        let (first_line, first) = (e.with(Binary::Div, thread, run), e.digit(thread, 1, run));
        let first = e.with(Binary::Mul, first, self.width);
        e.unrolled(SIDE * run / THREADS, |e, turn| {
            let line = e.scale_add(turn, THREADS / run, first_line);
            if fast == 0 {
                // A thread past the edge reads the edge again, where a branch would hold back its later loads.
                let [last_line, last] =
                    [(slow, 1), (fast, self.width)].map(|(side, len)| e.with(Binary::Sub, self.extent[side], len));
                let (inside, source) = (e.b.binary(Binary::Min, line, last_line), e.b.binary(Binary::Min, first, last));
                let fixed = line_at(e, inside);
                return visit(e, &fixed, line, [first, source]);
            }
            let (has_line, has_first) = (e.below(line, self.extent[slow]), e.below(first, self.extent[fast]));
            let exists = e.b.binary(Binary::And, has_line, has_first);
            e.when(exists, |e| {
                let fixed = line_at(e, line);
                visit(e, &fixed, line, [first; 2]);
            });
        });
    }
}
