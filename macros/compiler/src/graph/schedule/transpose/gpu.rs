//! A GPU's tiled transpose, through padded shared memory.

use kernova_schedules::transpose::TiledTranspose;

use super::{Tile, Transpose};
use crate::graph::schedule::emit::{Emitter, Lowering, Moves, Point, Variant, group_of, takes_vectors};
use crate::ir::Value;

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
    let (arrays, number) = (transpose.arrays(e, "square", SIDE * (SIDE + 1)), e.group);
    let side = e.b.u32(SIDE);
    let tile = transpose.tile(e, number, [side; 2], &arrays);
    tile.each_run(e, 0, width, |e, elements| {
        arrays.chunks(1).for_each(|array| elements.iter().for_each(|(point, index)| e.stash(array, point, *index)));
    });
    e.b.barrier();
    tile.each_run(e, 1, width, |e, elements| {
        arrays.chunks(1).for_each(|array| elements.iter().for_each(|(point, index)| e.recall(array, point, *index)));
        e.write(&e.stage.writes, &elements.iter().map(|element| element.0.clone()).collect::<Vec<_>>());
    });
    transpose.finish(e, group_of(THREADS), TiledTranspose { width })
}

impl Tile<'_> {
    /// Goes over the tile with neighbouring threads along one axis. `body` gets a thread's neighbours,
    /// each with its index in shared memory.
    fn each_run(&self, e: &mut Emitter, fast: usize, width: u32, body: impl FnOnce(&mut Emitter, &[(Point, Value)])) {
        let slow = 1 - fast;
        let visit = |e: &mut Emitter, fixed: &Point, line: Value, [first, source]: [Value; 2]| {
            let (position, strides) = (e.eval(self.origin[fast] + source), [1, SIDE + 1]);
            let start = e.eval(line * strides[slow]);
            let points = e.neighbours(&self.axes[fast..=fast], position, width);
            let index = |step: u32| (first + step) * strides[fast] + start;
            let elements: Vec<_> =
                points.iter().zip(0..).map(|(at, step)| (fixed.and(at), e.eval(index(step)))).collect();
            body(e, &elements);
        };
        let run = SIDE / width;
        let first_line = e.eval(e.lane / run);
        let first = e.eval(e.lane % run * width);
        e.unrolled(SIDE * run / THREADS, |e, trip| {
            let line = e.eval(trip * (THREADS / run) + first_line);
            if fast == 0 {
                // A thread past the edge reads the edge again, where a branch would hold back its later loads.
                let [last_line, last] = [(slow, 1), (fast, width)].map(|(side, len)| e.eval(self.extent[side] - len));
                let (inside, source) = (e.eval(line.at_most(last_line)), e.eval(first.at_most(last)));
                let fixed = self.at(e, &self.batch, slow, inside);
                return visit(e, &fixed, line, [first, source]);
            }
            e.when(line.below(self.extent[slow]) & first.below(self.extent[fast]), |e| {
                let fixed = self.at(e, &self.batch, slow, line);
                visit(e, &fixed, line, [first; 2]);
            });
        });
    }
}
