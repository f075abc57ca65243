//! A matmul of `f16` numbers with fragments, for devices that have cooperative matrices.
//!
//! Each subgroup has 16 columns of the tile, and skips the rows that the matmul lacks. A thread fetches its part of the
//! next slices while the group multiplies those in shared memory.

use kernova_schedules::matmul::{CooperativeMatmul, FRAGMENT_TILE};
use kernova_schedules::{GPU_GROUP, HALF_VECTOR, VECTOR};

use super::gpu_fetch::Fetcher;
use super::tile::Tile;
use super::{fallback, sides};
use crate::graph::plan::Sides;
use crate::graph::schedule::emit::{
    Emitter, Fragments, Lowering, Variant, group_of, half_type, only_f16, takes_vectors,
};
use crate::ir::{FRAGMENT_SIDE, FRAGMENT_THREADS, Ty, Value, Variable};
use crate::scalar::Prim;

/// The depth of a slice.
const DEPTH: u32 = 32;
/// The distance between the rows of finished sums in shared memory. Padding spreads rows over the banks.
const SUMS_LINE: u32 = FRAGMENT_TILE[1] + HALF_VECTOR;

pub(crate) fn lower(stage: &mut Lowering) {
    let sides = &sides(stage);
    let Some(half) = half_type(stage.job, sides.matmul, &sides.factors.each_ref().map(|factor| factor.node)) else {
        return;
    };
    let schedule = CooperativeMatmul(fallback(stage.order, sides));
    stage.add_narrow(only_f16(half), |e| emit(e, sides, half, schedule));
}

fn emit(e: &mut Emitter, sides: &Sides, half: Prim, schedule: CooperativeMatmul) -> Variant {
    let shape = FRAGMENT_TILE.map(|len| e.b.u32(len));
    let (tile, fragments) = (Tile::new(e, sides, shape), Fragments::new(e, half));
    let fetchers = [0, 1].map(|side| {
        let axis = sides.lane_axis(side);
        let has_vectors = takes_vectors(&sides.factors[side].footprint, axis.last());
        e.whole_vectors.extend(has_vectors.then_some(axis));
        Fetcher::new(e, &tile, side, [FRAGMENT_TILE[side], DEPTH, if has_vectors { VECTOR } else { 1 }], |_, place| {
            place
        })
    });
    // A slice lies as its factor does. These are the steps along its own side, and along the depth.
    let steps = [0, 1].map(|side| match sides.factors[side].along_depth {
        true => [DEPTH + HALF_VECTOR, 1],
        false => [1, FRAGMENT_TILE[side] + HALF_VECTOR],
    });
    let slices =
        [0, 1].map(|side| fragments.shared(e, (FRAGMENT_TILE[side] * steps[side][0]).max(DEPTH * steps[side][1])));
    let load = |e: &mut Emitter, side: usize, place: Value, depth: Value| {
        let ([across, down], index) = (steps[side], e.eval(place * steps[side][0] + depth * steps[side][1]));
        fragments.load(e, slices[side], index, across.max(down), sides.factors[side].along_depth == (side == 1))
    };
    let sums = fragments.sums(e, FRAGMENT_TILE[0] / FRAGMENT_SIDE);
    let column = e.eval(e.lane / FRAGMENT_THREADS * FRAGMENT_SIDE);

    let trips = tile.trips(e, DEPTH);
    e.up_to(trips + 1, 1, |e, trip| {
        let (start, is_first) = (e.eval(trip * DEPTH), e.eval(trip.equals(0)));
        let fetched = fetchers.each_ref().map(|fetcher| fetcher.fetch(e, &tile, start));
        e.unless(is_first, |e| {
            e.up_to(DEPTH, FRAGMENT_SIDE, |e, depth| {
                let right = load(e, 1, column, depth);
                each_with_rows(e, &tile, &sums, |e, row, sum| {
                    let left = load(e, 0, row, depth);
                    fragments.add_product(e, [left, right], sum);
                });
            });
            e.b.barrier();
        });
        for (side, fetcher) in fetchers.iter().enumerate() {
            for (access, values) in fetcher.accesses.iter().zip(&fetched[side]) {
                let first = e.eval(access.place * steps[side][0] + fetcher.depth * steps[side][1]);
                values.iter().zip(0..).for_each(|(&value, step)| e.store(slices[side], first + step, value));
            }
        }
        e.b.barrier();
    });
    epilogue(e, &tile, &fragments, &sums, column);
    tile.finish(e, group_of(GPU_GROUP), schedule)
}

/// Visits the sums that have rows in the tile, each with its first row.
fn each_with_rows(e: &mut Emitter, tile: &Tile, sums: &[Variable], body: impl Fn(&mut Emitter, Value, Variable)) {
    for (&sum, row) in sums.iter().zip((0..).step_by(FRAGMENT_SIDE as usize)) {
        let row = e.b.u32(row);
        e.when(row.below(tile.extent[0]), |e| body(e, row, sum));
    }
}

/// The sums pass through shared memory, 16 rows at a time.
fn epilogue(e: &mut Emitter, tile: &Tile, fragments: &Fragments, sums: &[Variable], column: Value) {
    let staged = e.shared("sums", Ty::F32, FRAGMENT_SIDE * SUMS_LINE);
    e.up_to(tile.extent[0], FRAGMENT_SIDE, |e, top| {
        for (&sum, row) in sums.iter().zip((0..).step_by(FRAGMENT_SIDE as usize)) {
            e.when(top.equals(row), |e| fragments.store_sum(e, staged, column, SUMS_LINE, sum));
        }
        e.b.barrier();
        let (first, own, end) =
            (e.eval(e.lane / FRAGMENT_TILE[1]), e.eval(e.lane % FRAGMENT_TILE[1]), e.b.u32(FRAGMENT_SIDE));
        e.each(first, end, GPU_GROUP / FRAGMENT_TILE[1], |e, row| {
            let (sum, row) = (e.cast(staged.at(row * SUMS_LINE + own), tile.ty), e.eval(top + row));
            tile.finish_run(e, &[sum], [row, own]);
        });
        e.b.barrier();
    });
}
