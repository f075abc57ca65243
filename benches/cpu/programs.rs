//! Kernels of the kinds in ISPC's examples and NPBench, written as a user would. `programs.ispc` has each in ISPC.
//!
//! Each is a function that gives output `i`, and so is its own rival in plain Rust. `n` is a width or a count.

use kernova::prelude::*;

/// `ids` has the start of each row, and then the columns. `x` has the vector, and then the weights.
#[kernel]
pub fn sparse_rows(i: usize, _: usize, x: &[f32], ids: &[u32]) -> f32 {
    let mut sum = 0.0;
    for at in ids[i] as usize..ids[i + 1] as usize {
        sum += x[at] * x[ids[at] as usize];
    }
    sum
}

#[kernel]
pub fn neighbours(i: usize, n: usize, x: &[f32], ids: &[u32]) -> f32 {
    let mut energy = 0.0;
    for at in i * n..(i + 1) * n {
        let j = ids[at] as usize;
        let (dx, dy, dz) = (x[3 * i] - x[3 * j], x[3 * i + 1] - x[3 * j + 1], x[3 * i + 2] - x[3 * j + 2]);
        energy += 1.0 / (dx * dx + dy * dy + dz * dz + 1.0);
    }
    energy
}

#[kernel]
pub fn binary_search(i: usize, n: usize, x: &[f32], _: &[u32]) -> f32 {
    let (key, mut low, mut high) = (x[n + i], 0, n);
    while low < high {
        let middle = (low + high) / 2;
        if x[middle] < key {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    low as f32
}

#[kernel]
pub fn linked_lists(i: usize, _: usize, x: &[f32], ids: &[u32]) -> f32 {
    let (mut at, mut sum) = (i, 0.0);
    while at != 0 {
        sum += x[at];
        at = ids[at] as usize;
    }
    sum
}

#[kernel]
pub fn interior(i: usize, n: usize, x: &[f32], _: &[u32]) -> f32 {
    x[i] + x[i + n - 1] + x[i + n + 1] + x[i + 2 * n] - 4.0 * x[i + n]
}

#[kernel]
pub fn periodic(i: usize, n: usize, x: &[f32], _: &[u32]) -> f32 {
    let (row, column) = (i / n, i % n);
    let (above, below) = ((row + n - 1) % n, (row + 1) % n);
    let beside = x[row * n + (column + n - 1) % n] + x[row * n + (column + 1) % n];
    x[above * n + column] + beside + x[below * n + column] - 4.0 * x[i]
}

#[kernel]
pub fn fixed_edges(i: usize, n: usize, x: &[f32], _: &[u32]) -> f32 {
    let (row, column) = (i / n, i % n);
    if row == 0 || column == 0 || row == n - 1 || column == n - 1 {
        return x[i];
    }
    x[i - n] + x[i - 1] + x[i + 1] + x[i + n] - 4.0 * x[i]
}

#[kernel]
pub fn clamped_blur(i: usize, n: usize, x: &[f32], _: &[u32]) -> f32 {
    let (row, column, last) = ((i / n) as i32, (i % n) as i32, n as i32 - 1);
    let mut sum = 0.0;
    for dy in -1..=1 {
        for dx in -1..=1 {
            sum += x[(row + dy).clamp(0, last) as usize * n + (column + dx).clamp(0, last) as usize];
        }
    }
    sum / 9.0
}

#[kernel]
pub fn rotation(i: usize, n: usize, x: &[f32], _: &[u32]) -> f32 {
    let (row, column, last) = ((i / n) as f32, (i % n) as f32, (n - 2) as f32);
    let (u, v) = ((0.75 * column + 0.25 * row).clamp(0.0, last), (0.75 * row - 0.25 * column).clamp(0.0, last));
    let (at, s, t) = (v as usize * n + u as usize, u.fract(), v.fract());
    (x[at] * (1.0 - s) + x[at + 1] * s) * (1.0 - t) + (x[at + n] * (1.0 - s) + x[at + n + 1] * s) * t
}

#[kernel]
pub fn mandelbrot(i: usize, n: usize, _: &[f32], _: &[u32]) -> f32 {
    let (re, im) = ((i % n) as f32 * (3.0 / n as f32) - 2.0, (i / n) as f32 * (2.0 / n as f32) - 1.0);
    let (mut x, mut y, mut steps) = (re, im, 0);
    while steps < 256 && x * x + y * y <= 4.0 {
        (x, y) = (x * x - y * y + re, 2.0 * x * y + im);
        steps += 1;
    }
    steps as f32
}

#[kernel]
fn normal_below(x: f32) -> f32 {
    let k = 1.0 / (1.0 + 0.231_641_9 * x.abs());
    let series = k * (0.319_381_53 + k * (-0.356_563_78 + k * (1.781_477_9 + k * (-1.821_256 + k * 1.330_274_5))));
    let tail = 0.398_942_3 * (-0.5 * x * x).exp() * series;
    if x > 0.0 { 1.0 - tail } else { tail }
}

#[kernel]
pub fn black_scholes(i: usize, _: usize, x: &[f32], _: &[u32]) -> f32 {
    let (spot, strike, years) = (10.0 + x[i], 10.0 + x[i + 1], 5.0 + x[i + 2]);
    let spread = 0.3 * years.sqrt();
    let d = ((spot / strike).ln() + 0.065 * years) / spread;
    spot * normal_below(d) - strike * (-0.02 * years).exp() * normal_below(d - spread)
}

#[kernel]
pub fn binomial(i: usize, _: usize, x: &[f32], _: &[u32]) -> f32 {
    let (mut values, mut price) = ([0.0f32; 32], 2.0 + 0.25 * x[i]);
    for value in &mut values {
        *value = (price - 10.0).max(0.0);
        price *= 1.1;
    }
    for live in (1..32).rev() {
        for k in 0..live {
            values[k] = 0.48 * values[k] + 0.51 * values[k + 1];
        }
    }
    values[0]
}

#[kernel]
pub fn bodies(i: usize, n: usize, x: &[f32], _: &[u32]) -> f32 {
    let mut potential = 0.0;
    for j in 0..n {
        if j != i {
            let (dx, dy) = (x[j] - x[i], x[n + j] - x[n + i]);
            potential += 1.0 / (dx * dx + dy * dy + 0.01).sqrt();
        }
    }
    potential
}

#[kernel]
pub fn collatz(i: usize, _: usize, _: &[f32], _: &[u32]) -> f32 {
    let (mut number, mut steps) = (i as u32 + 1, 0);
    while number > 1 {
        number = if number & 1 == 0 { number / 2 } else { 3 * number + 1 };
        steps += 1;
    }
    steps as f32
}
