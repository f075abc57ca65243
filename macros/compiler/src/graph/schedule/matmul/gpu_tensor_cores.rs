//! A matmul of halves on NVIDIA's tensor cores, with sums in `f32`.
//!
//! A group owns a tile of 128 rows. Blocks of both factors go round a few stages of shared memory, so
//! that two are on their way while one is multiplied. The finished sums pass through the same memory,
//! from which the epilogue takes them along the rows.

use kernova_schedules::matmul::{LARGE_TILE, MmaMatmul, WIDE_TILE, WgmmaMatmul, WideWgmmaMatmul};
use kernova_schedules::{GPU_GROUP, HALF_VECTOR, Schedule, VECTOR};

use super::gpu_swizzle::{Block, PANEL};
use super::tile::Tile;
use super::{fallback, sides};
use crate::graph::plan::Sides;
use crate::graph::schedule::emit::{
    Emitter, Lowering, RESIDENT_TILES, Target, Variant, group_of, half_type, has_vectors, is_plain, native,
    only_halves, split_axes, takes_vectors,
};
use crate::ir::{self, Access, Binary, Cores, Format, Memory, MemoryInfo, Native, Size, Space, Stmt};
use crate::ir::{Ty, Value};
use crate::scalar::Prim;

const ROWS: u32 = LARGE_TILE[0];
/// The blocks that are on their way.
const AHEAD: u32 = 2;
const LANES: u32 = 32;
/// The side of a fragment, and of the four that are loaded together.
const FRAGMENT: u32 = 8;
const MMA_TILE: u32 = 2 * FRAGMENT;

struct Group<'a> {
    tile: Tile<'a>,
    cores: Cores,
    half: Format,
    columns: u32,
    /// The products that may run on while the next block starts. Each keeps a stage busy.
    unfinished: u32,
    memory: Memory,
    /// The rows and the columns of a subgroup, and the first of each.
    warp_tile: [u32; 2],
    corner: [Value; 2],
    /// Four for each 16 × 8 of the subgroup's tile, along its rows.
    sums: Memory,
}

pub(crate) fn lower(stage: &mut Lowering) {
    let (sides, job) = (&sides(stage), stage.job);
    let (fallback, nodes) = (fallback(stage.order, sides), sides.factors.each_ref().map(|factor| factor.node));
    let Some(half) = half_type(job, sides.matmul, &nodes) else { return };
    let e = Emitter::probe(job, Target::Gpu);
    // The wide tile is only for factors that can be copied.
    if (0..2).all(|side| is_plain(&e, nodes[side], half, sides.lane_axis(side).last())) {
        let wide = WideWgmmaMatmul(fallback);
        stage.add_narrow(only_halves(half), |e| emit(e, sides, half, Cores::Warpgroups, WIDE_TILE, wide));
    }
    stage.add_narrow(only_halves(half), |e| emit(e, sides, half, Cores::Warpgroups, LARGE_TILE, WgmmaMatmul(fallback)));
    stage.add_narrow(only_halves(half), |e| emit(e, sides, half, Cores::Warps, LARGE_TILE, MmaMatmul(fallback)));
}

fn emit(
    e: &mut Emitter,
    sides: &Sides,
    half: Prim,
    cores: Cores,
    [_, columns]: [u32; 2],
    schedule: impl Schedule + 'static,
) -> Variant {
    let (is_wide, unfinished) = (columns > ROWS, u32::from(columns > ROWS));
    let (shape, thread) = ([e.b.u32(ROWS), e.b.u32(columns)], e.lane());
    let warp_tile = if cores == Cores::Warpgroups { [MMA_TILE, columns] } else { [64, 32] };
    let across = columns / warp_tile[1];
    let corner = [e.with(Binary::Div, thread, LANES * across), e.digit(thread, LANES, across)];
    let space = Space::Shared { len: Size::Literal((AHEAD + 1 + unfinished) * (ROWS + columns) * PANEL) };
    let group = Group {
        tile: Tile::new(e, sides, shape),
        cores,
        half: half.format(),
        columns,
        unfinished,
        memory: e.b.memory(MemoryInfo { name: "blocks".into(), space, format: Some(half.format()), atomic: false }),
        warp_tile,
        corner: [0, 1].map(|side| e.with(Binary::Mul, corner[side], warp_tile[side])),
        sums: e.array("sums", half.format().ty(), Space::Local { len: Size::Literal(ROWS * columns / GPU_GROUP) }),
    };

    let blocks = [(0, ROWS), (1, columns)].map(|(side, len)| Block::new(e, &group.tile, side, len, half, group.memory));
    let axes = blocks.iter().filter_map(|block| block.copied_along.clone());
    if is_wide {
        e.whole_vectors.extend(axes);
        group.multiply_all(e, &blocks);
    } else {
        // A choice inside the loop would cost each turn the registers of both ways.
        let can_copy = axes.fold(e.b.bool(true), |earlier, axis| {
            let has_vectors = has_vectors(e, &axis);
            e.b.binary(Binary::And, earlier, has_vectors)
        });
        let computed = blocks.clone().map(|block| Block { copied_along: None, ..block });
        e.if_else(can_copy, |e| group.multiply_all(e, &blocks), |e| group.multiply_all(e, &computed));
    }
    // GPUs without warpgroups mostly have the shared memory for only one group.
    e.b.fit_groups(if is_wide || cores == Cores::Warps { 1 } else { RESIDENT_TILES });
    e.b.barrier();
    group.store_sums(e);
    e.b.barrier();
    group.epilogue(e);
    group.tile.finish(e, group_of(GPU_GROUP), schedule)
}

impl Group<'_> {
    /// Where the blocks of a turn start in shared memory.
    fn stage(&self, e: &mut Emitter, turn: Value) -> [Value; 2] {
        let stage = e.with(Binary::Rem, turn, AHEAD + 1 + self.unfinished);
        let left = e.with(Binary::Mul, stage, (ROWS + self.columns) * PANEL);
        [left, e.with(Binary::Add, left, ROWS * PANEL)]
    }

    fn multiply_all(&self, e: &mut Emitter, blocks: &[Block; 2]) {
        let (turns, ahead, in_warpgroups) =
            (self.tile.turns(e, PANEL, 0), e.b.u32(AHEAD), self.cores == Cores::Warpgroups);
        let fill = |e: &mut Emitter, turn: Value| {
            let (exists, start, stage) = (e.below(turn, turns), e.with(Binary::Mul, turn, PANEL), self.stage(e, turn));
            e.when(exists, |e| blocks.iter().zip(stage).for_each(|(block, at)| block.fill(e, &self.tile, at, start)));
            native(e, Native::Commit, &[], &[]);
        };
        e.unrolled_by(1, ahead, fill);
        e.up_to(turns, 1, |e, turn| {
            native(e, Native::Wait(AHEAD - 1), &[], &[]);
            if in_warpgroups {
                native(e, Native::Publish, &[], &[]);
            }
            // This turn's blocks have now arrived for all threads, and none still reads the stage that is filled next.
            e.b.barrier();
            let (stage, next) = (self.stage(e, turn), e.b.add(turn, ahead));
            if in_warpgroups {
                self.start_product(e, blocks, stage);
                fill(e, next);
                native(e, Native::AwaitProducts { sums: self.sums, unfinished: self.unfinished }, &[], &[]);
            } else {
                fill(e, next);
                self.multiply(e, blocks, stage);
            }
        });
        if self.unfinished > 0 {
            native(e, Native::AwaitProducts { sums: self.sums, unfinished: 0 }, &[], &[]);
        }
    }

    /// Each four subgroups take one panel of the left block.
    fn start_product(&self, e: &mut Emitter, blocks: &[Block; 2], [left, right]: [Value; 2]) {
        let panel = e.with(Binary::Div, self.corner[0], PANEL);
        let (left, transposed) = (e.scale_add(panel, PANEL * PANEL, left), blocks.each_ref().map(Block::is_transposed));
        let product = Native::StartProduct { format: self.half, sums: self.sums, memory: self.memory, transposed };
        native(e, product, &[left, right], &[]);
    }

    fn multiply(&self, e: &mut Emitter, blocks: &[Block; 2], stage: [Value; 2]) {
        e.unrolled(PANEL / MMA_TILE, |e, step| {
            let depth = e.with(Binary::Mul, step, MMA_TILE);
            let mma_tile = |e: &mut Emitter, side: usize, number: Value| {
                let place = e.scale_add(number, MMA_TILE, self.corner[side]);
                blocks[side].mma_tile(e, stage[side], [place, depth])
            };
            let mma_tiles = (0..self.warp_tile[1] / MMA_TILE).flat_map(|number| {
                let number = e.b.u32(number);
                let mma_tile = mma_tile(e, 1, number);
                [[mma_tile[0], mma_tile[1]], [mma_tile[2], mma_tile[3]]]
            });
            let right: Vec<[Value; 2]> = mma_tiles.collect();
            e.unrolled(self.warp_tile[0] / MMA_TILE, |e, number| {
                let (left, first) = (mma_tile(e, 0, number), e.with(Binary::Mul, number, self.warp_tile[1] / 2));
                for (right, at) in right.iter().zip((0..).step_by(4)) {
                    let places = [0, 1, 2, 3].map(|step| e.with(Binary::Add, first, at + step));
                    let earlier = places.map(|place| e.load(self.sums, place));
                    let operands = [&left, &right[..], &earlier].concat();
                    let next = native(e, Native::Multiply(self.half), &operands, &[self.half.ty(); 4]);
                    places.into_iter().zip(next).for_each(|(place, next)| e.store(self.sums, place, next));
                }
            });
        });
    }

    /// Where a sum lies in shared memory. The padding spreads the rows of a fragment over the banks, and
    /// the twist does so for threads that take eight neighbours each.
    fn staged(&self, e: &mut Emitter, row: Value, column: Value) -> Access {
        let twist = e.digit(column, LANES, 2);
        let twist = e.with(Binary::Mul, twist, VECTOR);
        let within = e.b.binary(Binary::Xor, column, twist);
        Access { memory: self.memory, format: Format::F32, index: e.scale_add(row, self.columns + FRAGMENT, within) }
    }

    fn store_sums(&self, e: &mut Emitter) {
        let (lane, across) = (e.lane(), self.warp_tile[1] / FRAGMENT);
        let (line, member) = (e.digit(lane, 4, FRAGMENT), e.digit(lane, 1, 4));
        let first = [e.b.add(self.corner[0], line), e.scale_add(member, 2, self.corner[1])];
        e.unrolled(self.warp_tile[0] / FRAGMENT * across, |e, pair| {
            let (mma_tile, lower, fragment) =
                (e.with(Binary::Div, pair, 2 * across), e.digit(pair, 1, 2), e.digit(pair, 2, across));
            let row = e.scale_add(mma_tile, 2, lower);
            let (row, column) = (e.scale_add(row, FRAGMENT, first[0]), e.scale_add(fragment, FRAGMENT, first[1]));
            let values = [0, 1].map(|step| {
                let step = e.b.u32(step);
                let place = e.scale_add(pair, 2, step);
                let sum = e.load(self.sums, place);
                e.b.cast(sum, Ty::F32)
            });
            let access = self.staged(e, row, column);
            e.b.push(Stmt::StoreVector { access, values: values.into(), span: e.b.span });
        });
    }

    fn epilogue(&self, e: &mut Emitter) {
        let (tile, axis) = (&self.tile, split_axes(&self.tile.output_axes()[1]).1.to_vec());
        let has_vectors =
            if takes_vectors(&tile.sides.epilogue, axis.last()) { has_vectors(e, &axis) } else { e.b.bool(false) };
        let in_runs = |e: &mut Emitter, width: u32| {
            let (thread, run) = (e.lane(), self.columns / width);
            let (first, within, step) = (e.with(Binary::Div, thread, run), e.digit(thread, 1, run), GPU_GROUP / run);
            let (column, step) = (e.with(Binary::Mul, within, width), e.b.u32(step));
            e.each(first, tile.extent[0], step, |e, row| {
                let sums = self.load_staged(e, row, column, width);
                tile.finish_run(e, &sums, [row, column]);
            });
        };
        e.if_else(has_vectors, |e| in_runs(e, HALF_VECTOR), |e| in_runs(e, 1));
    }

    fn load_staged(&self, e: &mut Emitter, row: Value, column: Value, width: u32) -> Vec<Value> {
        let mut sums = Vec::new();
        for start in (0..width).step_by(VECTOR as usize) {
            let column = e.with(Binary::Add, column, start);
            let access = self.staged(e, row, column);
            if width == 1 {
                sums.push(e.b.load(access));
            } else {
                let values: Vec<Value> = (0..VECTOR).map(|_| e.b.value(Ty::F32, ir::Op::Bound)).collect();
                sums.extend(&values);
                e.b.push(Stmt::LoadVector { access, values, span: e.b.span });
            }
        }
        sums.into_iter().map(|sum| e.b.cast(sum, self.tile.ty)).collect()
    }
}
