//! The register-tiled microkernel of matmuls and attention. It knows nothing of a graph, so all stages share it.

use kernova_macros::inline_in_release;
use kernova_schedules::matmul::PackedMatmul;

use super::lanes::{first_lanes, opaque};
use super::memory::{Memory, SHARED, Watch, debug_check};
use super::sanitizer::Use;
use super::simd::convert::Stored;
use super::simd::{Kind, Number, Scalar, Simd, outlined};

const MICRO_ROWS: usize = PackedMatmul::MICRO_ROWS as usize;
const MICRO_VECTORS: usize = PackedMatmul::MICRO_VECTORS as usize;

/// A block whose columns run along the lanes, and the distance between its rows.
type Rows<W> = (*mut W, usize);

/// Adds the product of two packed blocks to `sums`, from its index `origin` on. If `is_first`, it replaces them.
/// The left block's elements are `ROW` apart down a column, and `STEP` apart along a row.
///
/// # Safety
/// The blocks have room for the rows, and for the columns rounded up to whole register tiles.
#[inline_in_release]
pub unsafe fn multiply_blocks<S: Simd, W: Scalar + Stored<Wide = W>, const ROW: usize, const STEP: usize>(
    [left, right, sums]: [Memory<W, SHARED>; 3],
    [rows, columns, depth, origin, right_stride, sums_stride]: [u32; 6],
    is_first: bool,
    watch: Watch,
) {
    if const { S::LANES == 1 } && watch.0.is_some() {
        let each = |[height, width]: [u32; 2], [down, across]: [u32; 2]| {
            (0..height).flat_map(move |row| (0..width).map(move |column| row * down + column * across))
        };
        each([rows, depth], [ROW as u32, STEP as u32]).for_each(|at| left.watch::<S>(at, Use::Read, watch));
        each([depth, columns], [right_stride, 1]).for_each(|at| right.watch::<S>(at, Use::Read, watch));
        for at in each([rows, columns], [sums_stride, 1]) {
            if !is_first {
                sums.watch::<S>(origin + at, Use::Read, watch);
            }
            sums.watch::<S>(origin + at, Use::Write, watch);
        }
    }
    outlined!(S, {
        // A vector of 64-bit numbers is two registers, of which AVX2 has only sixteen.
        let is_wide = const { size_of::<W>() == 8 && S::LANES == 8 };
        let (width, depth) = (if is_wide { 1 } else { MICRO_VECTORS } * S::LANES, depth as usize);
        let (right_stride, sums_stride) = (right_stride as usize, sums_stride as usize);
        let (mut column, rows, columns) = (0, rows as usize, columns as usize);
        while column < columns && rows > 0 {
            if depth > 0 {
                check(left, (rows - 1) * ROW + (depth - 1) * STEP);
                check(right, (depth - 1) * right_stride + column + width - 1);
            }
            check(sums, origin as usize + (rows - 1) * sums_stride + column + width - 1);
            // SAFETY: the caller's promise.
            unsafe {
                let right = (right.start.add(column), right_stride);
                if columns - column < width {
                    pad::<S, W>(right, [columns - column, width], depth);
                }
                let mut row = 0;
                while row < rows {
                    let sums = (sums.start.add(origin as usize + row * sums_stride + column), sums_stride);
                    let left = left.start.add(row * ROW);
                    row += match is_wide {
                        true => any_tile::<S, W, 1, ROW, STEP>(rows - row, left, right, sums, depth, is_first),
                        false => {
                            any_tile::<S, W, MICRO_VECTORS, ROW, STEP>(rows - row, left, right, sums, depth, is_first)
                        }
                    };
                }
            }
            column += width;
        }
    });
}

/// Zeroes a tile's columns from `columns` on. What an earlier launch left there may be subnormal, and so slow.
#[inline_in_release]
unsafe fn pad<S: Simd, W: Scalar>((right, stride): Rows<W>, [columns, width]: [usize; 2], depth: usize) {
    for at in columns / S::LANES..width / S::LANES {
        let (kept, zero) = (first_lanes::<S>(columns.saturating_sub(at * S::LANES) as u32), W::from_wide_bits(0));
        for k in 0..depth {
            // SAFETY: the tile lies in its block.
            unsafe {
                let place = right.add(k * stride).cast::<W::In<S>>().add(at);
                // If LLVM saw one address it would make a masked store of this, which is slow on AMD's processors.
                let earlier = place.map_addr(|address| opaque(address as u64) as usize).read_unaligned();
                place.write_unaligned(Number::select(kept, earlier, Number::splat(zero)));
            }
        }
    }
}

#[inline_in_release]
fn check<W>(block: Memory<W, SHARED>, index: usize) {
    debug_check(block.len, 1, index as u32, 0);
}

/// The tallest tile that these rows fill.
#[inline_in_release]
unsafe fn any_tile<S: Simd, W: Scalar, const WIDTH: usize, const ROW: usize, const STEP: usize>(
    rows: usize,
    left: *const W,
    right: Rows<W>,
    sums: Rows<W>,
    depth: usize,
    is_first: bool,
) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        match rows {
            MICRO_ROWS.. => tile::<S, W, MICRO_ROWS, WIDTH, ROW, STEP>(left, right, sums, depth, is_first),
            4.. => tile::<S, W, 4, WIDTH, ROW, STEP>(left, right, sums, depth, is_first),
            2.. => tile::<S, W, 2, WIDTH, ROW, STEP>(left, right, sums, depth, is_first),
            _ => tile::<S, W, 1, WIDTH, ROW, STEP>(left, right, sums, depth, is_first),
        }
    }
}

/// Works out the sums that are in registers together, and gives their height.
#[inline_in_release]
#[expect(clippy::needless_range_loop, reason = "an index is also an offset in memory")]
pub(super) unsafe fn tile<
    S: Simd,
    W: Scalar,
    const HEIGHT: usize,
    const WIDTH: usize,
    const ROW: usize,
    const STEP: usize,
>(
    left: *const W,
    (right, right_stride): Rows<W>,
    (sums, sums_stride): Rows<W>,
    depth: usize,
    is_first: bool,
) -> usize {
    let mut totals = [[W::In::<S>::splat(W::from_wide_bits(0)); WIDTH]; HEIGHT];
    // SAFETY: the tile lies in its blocks.
    unsafe {
        for k in 0..depth {
            let vectors = right.add(k * right_stride).cast::<[W::In<S>; WIDTH]>().read_unaligned();
            for row in 0..HEIGHT {
                let number = Number::splat(*left.add(row * ROW + k * STEP));
                for at in 0..WIDTH {
                    totals[row][at] = multiply_add(number, vectors[at], totals[row][at]);
                }
            }
        }
        for row in 0..HEIGHT {
            for at in 0..WIDTH {
                let place = sums.add(row * sums_stride).cast::<W::In<S>>().add(at);
                let total = totals[row][at];
                place.write_unaligned(if is_first { total } else { Number::add(place.read_unaligned(), total) });
            }
        }
    }
    HEIGHT
}

/// `a * b + c`, in one instruction for floats.
#[inline_in_release]
fn multiply_add<V: Number>(a: V, b: V, c: V) -> V {
    if const { matches!(V::Scalar::KIND, Kind::F32 | Kind::F64) } {
        super::math::mul_add(a, b, c)
    } else {
        V::add(V::mul(a, b), c)
    }
}
