//! The guide's product of fragments: it uses tensor cores, and wastes no traffic.

#[path = "../../benches/fragments/product.rs"]
mod guide;

use kernova::Result;
use kernova::prelude::*;

use crate::bench::Bench;

#[test]
fn the_guide_shows_this_product() {
    let kernel = include_str!("../../benches/fragments/product.rs").replace("pub fn", "fn");
    assert!(include_str!("../../../docs/guide/tensor-cores.md").contains(&kernel));
}

#[test]
fn the_guides_product_uses_tensor_cores_without_spills_or_conflicts() -> Result<()> {
    let text = kernova::cuda_source!(guide::product);
    assert!(text.contains("mma.sync") && text.contains("ldmatrix"));
    let Some(bench) = Bench::open() else { return Ok(()) };
    let [m, k, n] = [128, 96, 192];
    let (left, right, mut out) = (bench.zeros::<f16>(&[m, k]), bench.zeros(&[k, n]), bench.zeros(&[m, n]));
    // Each tile reads its rows and its columns once, and a sum is as large as two halves.
    let halves = 2 * m * n * k / 64 + 2 * m * n;
    let counts = bench.moves::<f16, _>("fragments", halves, 1.1, || guide::product(&left, &right, k, n, &mut out))?;
    // One request stores 32 numbers, or loads a whole fragment, and each of those feeds a product. The rest is zeroing.
    let (stores, loads) = (2 * m * n * k / 64 / 32, m * n * k / 16usize.pow(3));
    assert!(counts.shared_requests as usize <= (stores + loads) * 3 / 2, "{counts:?}");
    Ok(())
}
