//! Kernels from a CUDA file, against the same ones written in Rust.

use std::cell::RefCell;

use kernova::Result;
use kernova::prelude::*;

use crate::compare::{assert_close, compare, numbers};

kernova::include_cuda!("benches/cpu/imported.cu");

const SIDE: usize = 512;
const LEN: usize = SIDE * SIDE;

#[kernel]
mod rust {
    use kernova::prelude::*;

    #[kernel(groups = n.div_ceil(256), group_size = 256)]
    pub fn saxpy(a: f32, x: &[f32], y: &mut [f32], n: usize) {
        let i = global_id();
        if i < n {
            y[i] += a * x[i];
        }
    }

    #[kernel(groups = 64, group_size = 256)]
    pub fn gelu(x: &[f32], y: &mut [f32], n: usize) {
        for i in (global_id()..n).step_by(group_size() * group_count()) {
            let v = x[i];
            y[i] = 0.5 * v * (1.0 + (0.7978846 * (v + 0.044715 * v * v * v)).tanh());
        }
    }

    #[kernel(groups = [n / 16, n / 16], group_size = [16, 16])]
    pub fn jacobi(x: &[f32], y: &mut [f32], n: usize) {
        let (column, row) = (global_id(), global_id_y());
        if row > 0 && row < n - 1 && column > 0 && column < n - 1 {
            let at = row * n + column;
            y[at] = 0.25 * (x[at - 1] + x[at + 1] + x[at - n] + x[at + n]);
        }
    }

    #[kernel(groups = [n / 16, n / 16], group_size = [16, 16])]
    pub fn naive(x: &[f32], y: &mut [f32], n: usize) {
        let (column, row) = (global_id(), global_id_y());
        if row < n && column < n {
            y[row * n + column] = (0..n).map(|k| x[row * n + k] * x[k * n + column]).sum();
        }
    }

    #[kernel(groups = [n / 16, n / 16], group_size = [16, 16])]
    pub fn tiled(x: &[f32], y: &mut [f32], n: usize) {
        let mut left = shared::<[[f32; 16]; 16]>();
        let mut right = shared::<[[f32; 16]; 16]>();
        let (tx, ty, column, row) = (local_id(), local_id_y(), global_id(), global_id_y());
        let mut sum = 0.0;
        for start in (0..n).step_by(16) {
            left[ty][tx] = x[row * n + start + tx];
            right[ty][tx] = x[(start + ty) * n + column];
            barrier();
            for (k, line) in right.iter().enumerate() {
                sum += left[ty][k] * line[tx];
            }
            barrier();
        }
        y[row * n + column] = sum;
    }

    #[kernel(groups = x.len() / 256, group_size = 256)]
    pub fn tree(x: &[f32], y: &mut [f32]) {
        let mut partial = shared::<[f32; 256]>();
        let (t, mut half) = (local_id(), 128);
        partial[t] = x[global_id()];
        barrier();
        while half > 0 {
            if t < half {
                partial[t] += partial[t + half];
            }
            barrier();
            half >>= 1;
        }
        if t == 0 {
            y[group_id()] = partial[0];
        }
    }

    #[kernel(groups = x.len() / 256, group_size = 256)]
    pub fn shuffled(x: &[f32], y: &mut [f32]) {
        let (mut sum, mut by) = (x[global_id()], 2);
        while by > 0 {
            sum += subgroup_shuffle_xor(sum, by);
            by /= 2;
        }
        y[global_id()] = sum;
    }
}

type Launch = fn(&[f32], &mut [f32]) -> Result<()>;

pub fn run(_: &Device) -> Result<()> {
    const LINE: [usize; 3] = [LEN / 256, 1, 1];
    const SQUARE: [usize; 3] = [SIDE / 16, SIDE / 16, 1];
    let pairs: [(&str, u32, Launch, Launch); 8] = [
        ("saxpy", 200, |x, y| rust::saxpy(2.0, x, y, LEN), |x, y| saxpy::<256, 1, 1>(LINE, 2.0, x, y, LEN as i32)),
        (
            "saxpy with size_t",
            200,
            |x, y| rust::saxpy(2.0, x, y, LEN),
            |x, y| saxpy_wide::<256, 1, 1>(LINE, 2.0, x, y, LEN as u64),
        ),
        (
            "GELU in a grid-stride loop",
            30,
            |x, y| rust::gelu(x, y, LEN),
            |x, y| gelu::<256, 1, 1>([64, 1, 1], x, y, LEN as i32),
        ),
        ("Jacobi stencil", 100, |x, y| rust::jacobi(x, y, SIDE), |x, y| jacobi::<16, 16, 1>(SQUARE, x, y, SIDE as i32)),
        ("naive matmul", 1, |x, y| rust::naive(x, y, SIDE), |x, y| naive::<16, 16, 1>(SQUARE, x, y, SIDE as i32)),
        ("tiled matmul", 1, |x, y| rust::tiled(x, y, SIDE), |x, y| tiled::<16, 16, 1>(SQUARE, x, y, SIDE as i32)),
        ("tree reduction", 30, |x, y| rust::tree(x, y), |x, y| tree::<256, 1, 1>(LINE, x, y)),
        ("sums by shuffles", 30, |x, y| rust::shuffled(x, y), |x, y| shuffled::<256, 1, 1>(LINE, x, y)),
    ];
    let x = numbers(LEN, 1);
    for (name, calls, written, imported) in pairs {
        let (mut expected, mut y) = (vec![0.0; LEN], vec![0.0; LEN]);
        written(&x, &mut expected)?;
        imported(&x, &mut y)?;
        assert_close(&y, &expected, 1e-4);
        let y = RefCell::new(y);
        let [written, imported] = [written, imported].map(|launch| {
            let (x, y) = (&x, &y);
            move || launch(x, &mut y.borrow_mut())
        });
        compare(name, calls, &mut [("in Rust", &mut { written }), ("imported", &mut { imported })])?;
    }
    Ok(())
}
