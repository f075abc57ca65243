//! A register-tiled matmul for GPUs.
//!
//! A group of 16 × 16 threads owns a square tile of the result, or one of 4 × 64 threads a short tile. Slices of both factors take turns in two
//! halves of shared memory: a thread fetches its part of the next slice, multiplies the current one while
//! those loads are under way, and then stores what it fetched. That takes one barrier for each slice.

use kernova_schedules::matmul::{
    LARGE_TILE, LargeTileMatmul, SHORT_TILE, SMALL_TILE, ShortTileMatmul, SmallTileMatmul,
};
use kernova_schedules::{GPU_GROUP, Schedule, VECTOR};

use super::gpu_fetch::Fetcher;
use super::tile::Tile;
use super::{fallback, sides};
use crate::graph::plan::Sides;
use crate::graph::schedule::emit::{
    Emitter, Lowering, RESIDENT_TILES, Variant, at_most, group_of, split_axes, takes_vectors,
};
use crate::ir::{Memory, Value, Variable};

/// The depth of a slice.
const SLICE: u32 = 8;
/// The threads of a subgroup of 32 that lie along the columns.
const ABREAST: u32 = 8;

#[derive(Clone, Copy)]
struct Shape {
    /// The rows and the columns of a tile.
    sides: [u32; 2],
    /// The rows, and the columns, that a thread has.
    micro: u32,
    /// A thread's neighbouring places hold columns that are [`ABREAST`] apart, so that stores of single
    /// numbers coalesce.
    interleaves: bool,
}

pub(crate) fn lower(stage: &mut Lowering) {
    let sides = &sides(stage);
    let (fallback, sums) = (fallback(stage.order, sides), stage.job.graph[sides.matmul].prim.ty().format());
    // The sums of a large tile would take half of a thread's registers in a wider type.
    stage.add_narrow(at_most([sums], 4), |e| emit(e, sides, LARGE_TILE, LargeTileMatmul(fallback)));
    stage.add_narrow(at_most([sums], 4), |e| emit(e, sides, SHORT_TILE, ShortTileMatmul(fallback)));
    stage.add(|e| emit(e, sides, SMALL_TILE, SmallTileMatmul(fallback)));
}

fn emit(e: &mut Emitter, sides: &Sides, lens: [u32; 2], schedule: impl Schedule + 'static) -> Variant {
    let (micro, shape) = ((lens[0] * lens[1] / GPU_GROUP).isqrt(), lens.map(|len| e.b.u32(len)));
    let tile = Tile::new(e, sides, shape);
    let [left, right, output] = [
        (&sides.factors[0].footprint, sides.lane_axis(0), lens == LARGE_TILE),
        (&sides.factors[1].footprint, sides.lane_axis(1), lens != SMALL_TILE),
        (&sides.epilogue, split_axes(&tile.output_axes()[1]).1.to_vec(), lens != SMALL_TILE),
    ]
    .map(|(footprint, axis, is_long)| {
        let has_vectors = is_long && takes_vectors(footprint, axis.last());
        e.whole_vectors.extend(has_vectors.then_some(axis));
        if has_vectors { VECTOR } else { 1 }
    });
    let shape = Shape { sides: lens, micro, interleaves: output == 1 && (right == 1 || sides.factors[1].along_depth) };
    let fetchers = [
        Fetcher::new(e, &tile, 0, [lens[0], SLICE, left], |_, place| place),
        Fetcher::new(e, &tile, 1, [lens[1], SLICE, right], |e, place| shape.column(e, place)),
    ];
    let slices = [("left", 0), ("right", 1)].map(|(name, side)| e.shared(name, tile.ty, 2 * SLICE * shape.line(side)));
    let (corner, zero) = (shape.corner(e), e.b.constant(tile.ty, 0));
    let sums: Vec<Variable> = (0..micro.pow(2)).map(|_| e.b.declare("sum", zero)).collect();

    // Reading a depth ahead takes registers that a factor in single numbers needs for its addresses.
    let ahead = u32::from(left > 1 && right > 1);
    let held: Vec<Variable> = (0..2 * micro * ahead).map(|_| e.b.declare("held", zero)).collect();
    let step = |e: &mut Emitter, at: [Value; 2]| {
        let numbers = shape.read(e, slices, at, corner);
        let earlier = e.get_all(&held);
        multiply(e, if ahead == 0 { &numbers } else { &earlier }, &sums);
        held.iter().zip(numbers).for_each(|(&variable, number)| e.set(variable, number));
    };

    let trips = tile.trips(e, SLICE);
    e.up_to(trips + 1, 1, |e, trip| {
        let (start, half) = (e.eval(trip * SLICE), e.eval(trip % 2));
        let fetched = fetchers.each_ref().map(|fetcher| fetcher.fetch(e, &tile, start));
        let (is_first, other_half) = (e.eval(trip.equals(0)), e.eval(half ^ 1));
        e.unless(is_first, |e| {
            e.unrolled(SLICE - ahead, |e, depth| {
                let depth = e.eval(depth + ahead);
                step(e, [other_half, depth]);
            });
        });
        for (side, fetcher) in fetchers.iter().enumerate() {
            for (access, values) in fetcher.accesses.iter().zip(&fetched[side]) {
                let first = shape.index(e, side, half, fetcher.depth, access.place);
                if !sides.factors[side].along_depth {
                    e.store_run(slices[side], first, values);
                    continue;
                }
                for (&value, step) in values.iter().zip(0..) {
                    e.store(slices[side], first + step * shape.line(side), value);
                }
            }
        }
        e.b.barrier();
        if ahead > 0 {
            let top = e.b.u32(0);
            step(e, [half, top]);
        }
    });
    e.b.fit_groups(RESIDENT_TILES);
    shape.epilogue(e, &tile, corner, &sums, output);
    tile.finish(e, group_of(GPU_GROUP), schedule)
}

fn multiply(e: &mut Emitter, numbers: &[Value], sums: &[Variable]) {
    let (left, right) = numbers.split_at(numbers.len() / 2);
    for ((&a, &b), &sum) in left.iter().flat_map(|a| right.iter().map(move |b| (a, b))).zip(sums) {
        let earlier = e.b.get(sum);
        e.set(sum, a * b + earlier);
    }
}

impl Shape {
    /// The first of this thread's places among the rows and among the columns. A subgroup is 4 × 8 threads,
    /// in the order in which NVIDIA's shared memory serves pairs of lanes with one vector.
    fn corner(self, e: &mut Emitter) -> [Value; 2] {
        let across = (self.span(1) / VECTOR / ABREAST).ilog2();
        [&[(0, 1), (4, 1), (5 + across, 3 - across)][..], &[(1, 3), (5, across)]].map(|fields| {
            let (mut place, mut unit) = (e.b.u32(0), VECTOR);
            for &(shift, bits) in fields {
                place = e.eval(e.lane / (1 << shift) % (1 << bits) * unit + place);
                unit <<= bits;
            }
            place
        })
    }

    /// What one vector from each thread covers of a side.
    fn span(self, side: usize) -> u32 {
        self.sides[side] / self.micro * VECTOR
    }

    /// The padding spreads the depths over the banks, and keeps vectors aligned.
    fn line(self, side: usize) -> u32 {
        self.sides[side] + VECTOR
    }

    fn index(self, e: &mut Emitter, side: usize, half: Value, depth: Value, place: Value) -> Value {
        e.eval((half * SLICE + depth) * self.line(side) + place)
    }

    /// The column of the tile that a place of the right slice holds.
    fn column(self, e: &mut Emitter, place: Value) -> Value {
        if !self.interleaves {
            return place;
        }
        let (step, thread) = (e.eval(place % VECTOR), e.eval(place / VECTOR % ABREAST));
        let (chunk, within) = (e.eval(place / (VECTOR * ABREAST)), e.eval(step * ABREAST + thread));
        e.eval(chunk * (VECTOR * ABREAST) + within)
    }

    /// This thread's numbers of the left slice and then of the right one, at one depth of one half.
    fn read(self, e: &mut Emitter, slices: [Memory; 2], [half, depth]: [Value; 2], corner: [Value; 2]) -> Vec<Value> {
        let mut numbers = Vec::new();
        for (side, span) in [0, 1].into_iter().flat_map(|side| (0..self.micro / VECTOR).map(move |span| (side, span))) {
            let first = self.index(e, side, half, depth, corner[side]);
            numbers.extend(e.load_run(slices[side], first + span * self.span(side), VECTOR));
        }
        numbers
    }

    fn epilogue(self, e: &mut Emitter, tile: &Tile, corner: [Value; 2], sums: &[Variable], width: u32) {
        // Two levels move far fewer sums than one would.
        let quarter = sums.len() as u32 / 4;
        e.each_run(sums, quarter, |e, outer, sums| {
            e.each_run(sums, width, |e, inner, sums| {
                let number = e.eval(outer + inner);
                let steps = [e.eval(number / self.micro), e.eval(number % self.micro)];
                let [row, place] = [0, 1].map(|side| {
                    let span = e.eval(steps[side] / VECTOR);
                    let within = e.eval(corner[side] + steps[side] % VECTOR);
                    e.eval(span * self.span(side) + within)
                });
                let (column, sums) = (self.column(e, place), e.get_all(sums));
                tile.finish_run(e, &sums, [row, column]);
            });
        });
    }
}
