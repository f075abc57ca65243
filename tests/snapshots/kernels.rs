//! The kernels whose text is recorded. CUDA C names their lines, so add new ones at the end.

use kernova::prelude::*;

#[kernel]
pub fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = global_id();
    y[i] += a * x[i];
}

#[kernel(groups = sums.len(), group_size = 256)]
pub fn row_sums<T: Float>(x: &[T], cols: usize, sums: &mut [f32]) {
    let mut partial = 0.0;
    for col in (local_id()..cols).step_by(group_size()) {
        partial += x[group_id() * cols + col].to_f32();
    }
    let total = group_sum(partial);
    if local_id() == 0 {
        sums[group_id()] = total;
    }
}

const BINS: usize = 16;

#[kernel(groups = ids.len() / 64, group_size = 64)]
pub fn histogram(ids: &[u32], counts: &[Atomic<u32>]) {
    let bins = shared::<[Atomic<u32>; BINS]>();
    if local_id() < BINS {
        bins[local_id()].store(0);
    }
    barrier();
    bins[ids[global_id()] as usize].fetch_add(1);
    barrier();
    if local_id() < BINS {
        counts[local_id()].fetch_add(bins[local_id()].load());
    }
}

#[kernel(threads = [width, out.len() / width])]
pub fn first_bright(pixels: &[u8], width: usize, out: &mut [i32]) {
    let mut found = -1;
    'search: for dy in 0..3 {
        for dx in 0..3 {
            let pixel = pixels[(global_id_y() + dy) * (width + 2) + global_id() + dx];
            if (pixel as f32).sqrt() > 12.5 {
                found = (dy * 3 + dx) as i32;
                break 'search;
            }
        }
    }
    out[global_id_y() * width + global_id()] = found;
}

#[kernel]
pub fn shift_right(image: &NdSlice<f32, 2>, out: &mut NdSlice<f32, 2>) {
    let [row, col] = global_index();
    let [_, width] = image.shape();
    out[[row, col]] = image[[row, (col + width - 1) % width]];
}
