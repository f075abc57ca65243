//! An exclusive prefix sum of any length: each group scans its part, the totals of the groups are
//! scanned in the same way, and each part is then moved up by the total before it.
//!
//! ```text
//! cargo run --release --example prefix_sum
//! ```

use kernova::prelude::*;

const GROUP: usize = 256;

#[kernel(groups = totals.len(), group_size = GROUP)]
fn scan_groups(values: &mut [u32], totals: &mut [u32]) {
    let i = global_id();
    let value = if i < values.len() { values[i] } else { 0 };
    let before = group_prefix_sum(value);
    if i < values.len() {
        values[i] = before;
    }
    if local_id() == GROUP - 1 {
        totals[group_id()] = before + value;
    }
}

#[kernel]
fn add_totals(totals: &[u32], values: &mut [u32]) {
    values[global_id()] += totals[global_id() / GROUP];
}

fn prefix_sum(values: &mut Tensor<u32>) -> kernova::Result<()> {
    let mut totals = Tensor::zeros(values.device(), [values.len().div_ceil(GROUP)])?;
    scan_groups(values, &mut totals)?;
    if totals.len() > 1 {
        prefix_sum(&mut totals)?;
        add_totals(&totals, values)?;
    }
    Ok(())
}

fn main() -> kernova::Result<()> {
    let device = Device::best()?;
    let values: Vec<u32> = (0..1_000_003).map(|i| i % 7).collect();
    let mut sums = Tensor::from_slice(&device, &values, [values.len()])?;
    prefix_sum(&mut sums)?;
    let sums = sums.to_vec()?;

    let expected = values.iter().scan(0, |sum, value| Some(std::mem::replace(sum, *sum + value)));
    assert!(sums.iter().copied().eq(expected), "the device should agree with plain Rust");
    println!("{} sums on {device}: {:?} … {}", sums.len(), &sums[..8], sums[sums.len() - 1]);
    Ok(())
}
