//! A matmul of half-precision numbers on NVIDIA's tensor cores, with sums in `f32`.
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
    Emitter, FRAGMENT, LANES, Lowering, MMA_TILE, RESIDENT_TILES, Target, Variant, group_of, half_type, has_vectors,
    is_plain, mma, native, only_half_precision, split_axes, takes_vectors,
};
use crate::ir::{Access, Cores, Format, Memory, MemoryInfo, Native, Size, Space, Stmt};
use crate::ir::{Ty, Value};
use crate::scalar::Prim;

const ROWS: u32 = LARGE_TILE[0];
/// The blocks that are on their way.
const AHEAD: u32 = 2;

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
    let (e, narrow) = (Emitter::probe(job, Target::Gpu), || only_half_precision(half));
    // The wide tile is only for factors that can be copied.
    if (0..2).all(|side| is_plain(&e, nodes[side], half, sides.lane_axis(side).last())) {
        let wide = WideWgmmaMatmul(fallback);
        stage.add_narrow(narrow(), |e| emit(e, sides, half, Cores::Warpgroups, WIDE_TILE, wide));
    }
    stage.add_narrow(narrow(), |e| emit(e, sides, half, Cores::Warpgroups, LARGE_TILE, WgmmaMatmul(fallback)));
    stage.add_narrow(narrow(), |e| emit(e, sides, half, Cores::Warps, LARGE_TILE, MmaMatmul(fallback)));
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
    let shape = [e.b.u32(ROWS), e.b.u32(columns)];
    let warp_tile = if cores == Cores::Warpgroups { [MMA_TILE, columns] } else { [64, 32] };
    let across = columns / warp_tile[1];
    let corner = [e.eval(e.lane / (LANES * across)), e.eval(e.lane / LANES % across)];
    let space = Space::Shared { len: Size::Literal((AHEAD + 1 + unfinished) * (ROWS + columns) * PANEL) };
    let group = Group {
        tile: Tile::new(e, sides, shape),
        cores,
        half: half.format(),
        columns,
        unfinished,
        memory: e.b.memory(MemoryInfo { name: "blocks".into(), space, format: Some(half.format()), atomic: false }),
        warp_tile,
        corner: [0, 1].map(|side| e.eval(corner[side] * warp_tile[side])),
        sums: e.array("sums", half.format().ty(), Space::Local { len: Size::Literal(ROWS * columns / GPU_GROUP) }),
    };

    let blocks = [(0, ROWS), (1, columns)].map(|(side, len)| Block::new(e, &group.tile, side, len, half, group.memory));
    let axes = blocks.iter().filter_map(|block| block.copied_along.clone());
    if is_wide {
        e.whole_vectors.extend(axes);
        group.multiply_all(e, &blocks);
    } else {
        // A choice inside the loop would cost each iteration the registers of both ways.
        let can_copy = axes.fold(e.b.bool(true), |earlier, axis| {
            let has_vectors = has_vectors(e, &axis);
            e.eval(earlier & has_vectors)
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
    /// Where the blocks of an iteration start in shared memory.
    fn stage(&self, e: &mut Emitter, trip: Value) -> [Value; 2] {
        let stage = e.eval(trip % (AHEAD + 1 + self.unfinished));
        let left = e.eval(stage * ((ROWS + self.columns) * PANEL));
        [left, e.eval(left + ROWS * PANEL)]
    }

    fn multiply_all(&self, e: &mut Emitter, blocks: &[Block; 2]) {
        let (trips, in_warpgroups) = (self.tile.trips(e, PANEL), self.cores == Cores::Warpgroups);
        let fill = |e: &mut Emitter, trip: Value| {
            let (exists, start, stage) = (e.eval(trip.below(trips)), e.eval(trip * PANEL), self.stage(e, trip));
            e.when(exists, |e| blocks.iter().zip(stage).for_each(|(block, at)| block.fill(e, &self.tile, at, start)));
            native(e, Native::Commit, &[], &[]);
        };
        e.unrolled_by(1, AHEAD, fill);
        e.up_to(trips, 1, |e, trip| {
            native(e, Native::Wait(AHEAD - 1), &[], &[]);
            if in_warpgroups {
                native(e, Native::Publish, &[], &[]);
            }
            // This iteration's blocks have now arrived for all threads, and none still reads the stage that is filled next.
            e.b.barrier();
            let (stage, next) = (self.stage(e, trip), e.eval(trip + AHEAD));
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
        let panel = e.eval(self.corner[0] / PANEL);
        let (left, transposed) = (e.eval(panel * (PANEL * PANEL) + left), blocks.each_ref().map(Block::is_transposed));
        let product = Native::StartProduct { format: self.half, sums: self.sums, memory: self.memory, transposed };
        native(e, product, &[left, right], &[]);
    }

    fn multiply(&self, e: &mut Emitter, blocks: &[Block; 2], stage: [Value; 2]) {
        e.unrolled(PANEL / MMA_TILE, |e, step| {
            let depth = e.eval(step * MMA_TILE);
            let mma_tile = |e: &mut Emitter, side: usize, number: Value| {
                let place = e.eval(number * MMA_TILE + self.corner[side]);
                blocks[side].mma_tile(e, stage[side], [place, depth])
            };
            let mut right = Vec::new();
            for number in 0..self.warp_tile[1] / MMA_TILE {
                let number = e.b.u32(number);
                right.extend(mma_tile(e, 1, number));
            }
            e.unrolled(self.warp_tile[0] / MMA_TILE, |e, number| {
                let (left, first) = (mma_tile(e, 0, number), e.eval(number * (self.warp_tile[1] / 2)));
                for (right, at) in right.chunks(2).zip((0..).step_by(4)) {
                    let places = [0, 1, 2, 3].map(|step| e.eval(first + (at + step)));
                    mma(e, self.half, [&left, right], self.sums, places);
                }
            });
        });
    }

    /// Where a sum lies in shared memory. The padding spreads the rows of a fragment over the banks, and
    /// the twist does so for threads that take eight neighbours each.
    fn staged(&self, e: &mut Emitter, row: Value, column: Value) -> Access {
        let within = e.eval(column ^ (column / LANES % 2 * VECTOR));
        Access { memory: self.memory, format: Format::F32, index: e.eval(row * (self.columns + FRAGMENT) + within) }
    }

    fn store_sums(&self, e: &mut Emitter) {
        let across = self.warp_tile[1] / FRAGMENT;
        let (line, member) = (e.eval(e.lane / 4 % FRAGMENT), e.eval(e.lane % 4));
        let first = [e.eval(self.corner[0] + line), e.eval(member * 2 + self.corner[1])];
        e.unrolled(self.warp_tile[0] / FRAGMENT * across, |e, pair| {
            let (mma_tile, lower, fragment) =
                (e.eval(pair / (2 * across)), e.eval(pair % 2), e.eval(pair / 2 % across));
            let row = e.eval(mma_tile * 2 + lower);
            let (row, column) = (e.eval(row * FRAGMENT + first[0]), e.eval(fragment * FRAGMENT + first[1]));
            let values = [0, 1].map(|step| e.cast(self.sums.at(pair * 2 + step), Ty::F32));
            let access = self.staged(e, row, column);
            e.b.push(Stmt::StoreVector { access, values: values.into(), span: e.b.span });
        });
    }

    fn epilogue(&self, e: &mut Emitter) {
        let (tile, axis) = (&self.tile, split_axes(&self.tile.output_axes()[1]).1.to_vec());
        let has_vectors =
            if takes_vectors(&tile.sides.epilogue, axis.last()) { has_vectors(e, &axis) } else { e.b.bool(false) };
        let in_runs = |e: &mut Emitter, width: u32| {
            let run = self.columns / width;
            let (first, within, step) = (e.eval(e.lane / run), e.eval(e.lane % run), GPU_GROUP / run);
            let column = e.eval(within * width);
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
            let column = e.eval(column + start);
            let access = self.staged(e, row, column);
            sums.extend(if width == 1 { vec![e.b.load(access)] } else { e.load_vector(access, VECTOR) });
        }
        sums.into_iter().map(|sum| e.cast(sum, self.tile.ty)).collect()
    }
}
