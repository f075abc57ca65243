//! A register-tiled matrix product for GPUs.
//!
//! A group of 16 × 16 threads owns a 64 × 64 tile of the result, and each thread 4 × 4 sums. Blocks of
//! both factors are computed into shared memory, which fuses their producers. A thread fetches its
//! part of the next block before it multiplies the current one, so that the loads overlap the work.

use super::emitter::Emitter;
use super::loops::Point;
use super::tiles::Tile;
use super::{Variant, Walk};
use crate::graph::plan::Sides;
use crate::graph::tensor::Node;
use crate::ir::{self, Binary, GroupSize, Memory, Size, Stmt, Value, Variable};

const THREADS: u32 = 16;
const MICRO: u32 = 4;
const SIDE: u32 = THREADS * MICRO;
const DEPTH: u32 = 16;
/// A line of a block, with padding against bank conflicts that keeps vectors aligned.
const LINE: u32 = SIDE + MICRO;

/// One element of a block that a thread fetches.
struct Fetch {
    point: Point,
    is_inside: Value,
    depth: Value,
    place: Value,
}

pub(super) fn emit(mut emitter: Emitter, product: Node, sides: &Sides, walk: Walk) -> Variant {
    let e = &mut emitter;
    let (side, threads, thread) = (e.b.u32(SIDE), e.b.u32(THREADS), e.lane());
    let tile = Tile::new(e, product, sides, [side, side]);
    let (y, x) = e.div_rem(thread, threads);
    let blocks = ["left", "right"].map(|name| e.shared(name, tile.ty, DEPTH * LINE));
    let fetches = [0, 1].map(|side| fetches(e, &tile, side));
    let zero = e.b.constant(tile.ty, 0);
    let sums: Vec<Variable> = (0..MICRO * MICRO).map(|_| e.b.declare("sum", zero)).collect();

    let len = e.b.sub(tile.depth.1, tile.depth.0);
    let (whole, rest) = (e.with(Binary::Div, len, DEPTH), e.with(Binary::Rem, len, DEPTH));
    let partial = e.with(Binary::Min, rest, 1);
    let turns = e.b.add(whole, partial);
    let turns = e.with(Binary::Add, turns, 1);
    e.up_to(turns, 1, |e, turn| {
        let done = e.with(Binary::Mul, turn, DEPTH);
        let fetched = [0, 1]
            .map(|side| fetches[side].iter().map(|one| fetch(e, &tile, side, one, done, len)).collect::<Vec<_>>());
        let is_first = e.is(turn, 0);
        e.if_else(is_first, |_| {}, |e| multiply(e, blocks, [y, x], &sums));
        e.b.barrier();
        for side in [0, 1] {
            fetches[side].iter().zip(&fetched[side]).for_each(|(one, &value)| e.store(blocks[side], one.place, value));
        }
        e.b.barrier();
    });
    epilogue(e, &tile, [y, x], &sums);
    tile.finish(emitter, GroupSize::Fixed([THREADS * THREADS, 1, 1].map(Size::Literal)), walk)
}

/// Neighbouring threads fetch along whichever way the factor's memory runs.
fn fetches(e: &mut Emitter, tile: &Tile, side: usize) -> Vec<Fetch> {
    let (along_depth, thread) = (tile.sides.factors[side].along_depth, e.lane());
    let run = if along_depth { DEPTH } else { SIDE };
    let (slow, fast) = (e.with(Binary::Div, thread, run), e.with(Binary::Rem, thread, run));
    let each = (0..SIDE * DEPTH / (THREADS * THREADS)).map(|number| {
        let slow = e.with(Binary::Add, slow, number * THREADS * THREADS / run);
        let (own, depth) = if along_depth { (slow, fast) } else { (fast, slow) };
        let flat = e.b.add(tile.origin[side], own);
        // A thread's columns are 16 apart, so that stores coalesce, but lie together in the block.
        let column = if side == 1 {
            let (threads, micro) = (e.b.u32(THREADS), e.b.u32(MICRO));
            let (step, x) = e.div_rem(own, threads);
            e.mul_add(x, micro, step)
        } else {
            own
        };
        let line = e.b.u32(LINE);
        let (point, is_inside) = (tile.batch.and(&e.point(&tile.axes(side)[0], flat)), e.below(own, tile.extent[side]));
        Fetch { point, is_inside, depth, place: e.mul_add(depth, line, column) }
    });
    each.collect()
}

fn fetch(e: &mut Emitter, tile: &Tile, side: usize, fetch: &Fetch, done: Value, len: Value) -> Value {
    let offset = e.b.add(done, fetch.depth);
    let (flat, is_shallow) = (e.b.add(tile.depth.0, offset), e.below(offset, len));
    let (point, exists) =
        (fetch.point.and(&e.point(&tile.axes(side)[1], flat)), e.b.binary(Binary::And, fetch.is_inside, is_shallow));
    e.or_zero(exists, tile.ty, |e| e.value(tile.sides.factors[side].node, &point))
}

fn multiply(e: &mut Emitter, blocks: [Memory; 2], thread: [Value; 2], sums: &[Variable]) {
    let (depth, line) = (e.b.u32(DEPTH), e.b.u32(LINE));
    e.up_to(depth, 1, |e, k| {
        let [left, right] = [0, 1].map(|side| {
            let first = e.with(Binary::Mul, thread[side], MICRO);
            let index = e.mul_add(k, line, first);
            let access = e.b.at(blocks[side], index);
            let values: Vec<Value> = (0..MICRO).map(|_| e.b.value(access.format.ty(), ir::Op::Bound)).collect();
            e.b.push(Stmt::LoadVector { access, values: values.clone(), span: e.b.span });
            values
        });
        for ((&a, &b), &sum) in left.iter().flat_map(|a| right.iter().map(move |b| (a, b))).zip(sums) {
            let earlier = e.b.get(sum);
            let next = e.mul_add(a, b, earlier);
            e.b.set(sum, next);
        }
    });
}

/// The sums move up by one on each turn, so the epilogue's code appears once and needs no array.
fn epilogue(e: &mut Emitter, tile: &Tile, [y, x]: [Value; 2], sums: &[Variable]) {
    let (count, micro, threads, axes) = (e.b.u32(MICRO * MICRO), e.b.u32(MICRO), e.b.u32(THREADS), tile.output_axes());
    e.up_to(count, 1, |e, number| {
        let (row, column) = e.div_rem(number, micro);
        let local = [e.mul_add(y, micro, row), e.mul_add(column, threads, x)];
        let [has_row, has_column] = [0, 1].map(|side| e.below(local[side], tile.extent[side]));
        let (exists, sum) = (e.b.binary(Binary::And, has_row, has_column), e.b.get(sums[0]));
        e.when(exists, |e| {
            let flat = [0, 1].map(|side| e.b.add(tile.origin[side], local[side]));
            let point = tile.batch.and(&e.point(&axes[0], flat[0])).and(&e.point(&axes[1], flat[1]));
            tile.finish_element(e, sum, &point, flat);
        });
        for pair in sums.windows(2) {
            let next = e.b.get(pair[1]);
            e.b.set(pair[0], next);
        }
    });
}
