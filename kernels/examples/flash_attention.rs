//! Causal flash attention with `Fragment`, checked against the library's: `cargo run --release --example flash_attention`.

use std::array;

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::{nn, ops};

/// The width of a head, and the queries of a group: one for each thread.
const WIDTH: usize = 64;
const QUERIES: usize = 32;
/// The distance between rows in shared memory, with padding against bank conflicts.
const LINE: usize = QUERIES + 8;

/// Each tensor is `[heads, len, WIDTH]`, and `len` is a multiple of `QUERIES`. The scores exist only 16 keys at a time.
#[kernel(groups = [len / QUERIES, out.len() / (len * WIDTH)], group_size = QUERIES)]
fn attend(query: &[f16], key: &[f16], value: &[f16], len: usize, out: &mut [f16]) {
    // These have a row for each key, so that a thread finds its query's numbers in one column.
    let mut scores = shared::<[f32; 16 * LINE]>();
    let mut weights = shared::<[f16; 16 * LINE]>();
    let mut scales = shared::<[f32; QUERIES]>();
    let (first, own) = (group_id() * QUERIES, local_id());
    let at = |position: usize, block: usize| (group_id_y() * len + position) * WIDTH + 16 * block;

    let queries: [[Fragment<f16>; WIDTH / 16]; 2] =
        array::from_fn(|i| array::from_fn(|d| Fragment::load_transposed(&query[at(first + 16 * i, d)..], WIDTH)));
    let mut sums = [[Fragment::<f32>::zeros(); WIDTH / 16]; 2];
    let (mut peak, mut total) = (f32::NEG_INFINITY, 0.0f32);

    for start in (0..first + QUERIES).step_by(16) {
        let keys: [Fragment<f16>; WIDTH / 16] = array::from_fn(|d| Fragment::load(&key[at(start, d)..], WIDTH));
        for i in 0..2 {
            let products = (0..WIDTH / 16).fold(Fragment::zeros(), |sum, d| keys[d].mul_add(queries[i][d], sum));
            products.store(&mut scores[16 * i..], LINE);
        }
        barrier();

        // The online softmax: when a query's greatest logit rises, all that it has summed shrinks to match.
        let logit = |k: usize| match start + k <= first + own {
            true => scores[k * LINE + own] / (WIDTH as f32).sqrt(),
            false => f32::NEG_INFINITY,
        };
        let earlier = peak;
        peak = (0..16).map(logit).fold(peak, f32::max);
        scales[own] = (earlier - peak).exp();
        total *= scales[own];
        for k in 0..16 {
            weights[k * LINE + own] = f16::from_f32((logit(k) - peak).exp());
            total += weights[k * LINE + own].to_f32();
        }
        barrier();

        let values: [Fragment<f16>; WIDTH / 16] = array::from_fn(|d| Fragment::load(&value[at(start, d)..], WIDTH));
        for i in 0..2 {
            // With a stride of 0, each row holds its query's scale.
            let scale = Fragment::load_transposed(&scales[16 * i..], 0);
            let weight = Fragment::load_transposed(&weights[16 * i..], LINE);
            for d in 0..WIDTH / 16 {
                sums[i][d] = weight.mul_add(values[d], sums[i][d].zip_with(scale, |sum, scale| sum * scale));
            }
        }
        barrier();
    }

    scales[own] = total;
    barrier();
    for i in 0..2 {
        let total = Fragment::load_transposed(&scales[16 * i..], 0);
        for d in 0..WIDTH / 16 {
            let mean = sums[i][d].zip_with(total, |sum, total| f16::from_f32(sum / total));
            mean.store(&mut out[at(first + 16 * i, d)..], WIDTH);
        }
    }
}

/// The greatest difference from the library's attention.
fn difference(device: &Device, heads: usize, len: usize) -> Result<f32> {
    let generator = &mut ops::Generator::new(7);
    let mut random = || ops::randn::<f16>(device, [heads, len, WIDTH], generator);
    let (query, key, value, mut out) = (random()?, random()?, random()?, random()?);
    attend(&query, &key, &value, len, &mut out)?;
    let pairs = out.to_vec()?.into_iter().zip(nn::causal_attention(&query, &key, &value)?.to_vec()?);
    Ok(pairs.map(|(ours, theirs)| (ours.to_f32() - theirs.to_f32()).abs()).max_by(f32::total_cmp).unwrap_or(0.0))
}

fn main() -> Result<()> {
    let device = Device::best()?;
    println!("on {}, it is within {:.1e} of the library's", device.info().name, difference(&device, 4, 256)?);
    Ok(())
}

#[test]
fn it_agrees_with_the_library() -> Result<()> {
    for device in test_support::devices::with_baseline().chain([Device::open("sanitizer")?]) {
        // The results are below 4, where halves are 2⁻⁹ apart.
        let found = difference(&device, 2, 96)?;
        assert!(found <= 2f32.powi(-9), "{found}");
    }
    Ok(())
}
