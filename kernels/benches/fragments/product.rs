use kernova::prelude::*;

/// `left` has `depth` columns and `right` has `cols`. The rows and `cols` are multiples of 64, and `depth` is one of 32.
#[kernel(groups = [cols / 64, out.len() / cols / 64], group_size = 128)]
pub fn product(left: &[f16], right: &[f16], depth: usize, cols: usize, out: &mut [f32]) {
    // Each row has eight spare numbers, which spread the rows over the memory's banks.
    let mut a = shared::<[f16; 64 * 40]>();
    let mut b = shared::<[f16; 32 * 72]>();
    let (top, first, lane) = (group_id_y() * 64, group_id() * 64, subgroup_lane());
    // Each of the four subgroups has a quarter of the tile.
    let (row, col) = (subgroup_id() / 2 * 32, subgroup_id() % 2 * 32);
    let mut sums = [[Fragment::<f32>::zeros(); 2]; 2];

    for k in (0..depth).step_by(32) {
        for step in 0..16 {
            let r = step * 4 + subgroup_id();
            a[r * 40 + lane] = left[(top + r) * depth + k + lane];
            b[r / 2 * 72 + col + lane] = right[(k + r / 2) * cols + first + col + lane];
        }
        barrier();
        for d in (0..32).step_by(16) {
            let rights: [_; 2] = std::array::from_fn(|j| Fragment::load(&b[d * 72 + col + 16 * j..], 72));
            for i in 0..2 {
                let left = Fragment::load(&a[(row + 16 * i) * 40 + d..], 40);
                for j in 0..2 {
                    sums[i][j] = left.mul_add(rights[j], sums[i][j]);
                }
            }
        }
        barrier();
    }
    for i in 0..2 {
        for j in 0..2 {
            sums[i][j].store(&mut out[(top + row + 16 * i) * cols + first + col + 16 * j..], cols);
        }
    }
}
