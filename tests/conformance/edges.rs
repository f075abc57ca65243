//! Indices that rise evenly but for some edges, which the CPU speculates on. The host gives the expected values.

use kernova::Error;
use kernova::prelude::*;

use crate::devices;

const LEN: usize = 1003;
/// Narrower than a vector, ragged, whole vectors, and wider than the grid.
const WIDTHS: [u32; 8] = [1, 3, 17, 50, 64, 129, 500, 2000];
/// Added to a thread's number, so that it wraps as a `u32` or as an `i32` within the grid.
const SHIFTS: [u32; 5] = [0, 5, u32::MAX - 400, i32::MAX as u32 - 400, u32::MAX];

fn numbers(len: usize) -> Vec<u32> {
    (0..len as u32).map(|at| at.wrapping_mul(0x9E37_79B9) >> 8).collect()
}

/// Declares a test for each function of a shifted thread number, a width and 4,096 numbers.
macro_rules! match_host {
    ($($test:ident($i:ident, $n:ident, $x:ident) $body:block)*) => {$(
        #[test]
        fn $test() {
            #[kernel]
            fn value($i: u32, $n: u32, $x: &[u32]) -> u32 $body

            #[kernel]
            fn run(shift: u32, n: u32, x: &[u32], y: &mut [u32]) {
                y[global_id()] = value((global_id() as u32).wrapping_add(shift), n, x);
            }

            let numbers = numbers(4096);
            for device in devices() {
                let x = Tensor::from_slice(&device, &numbers, [4096]).unwrap();
                for (n, shift) in WIDTHS.into_iter().flat_map(|n| SHIFTS.map(|shift| (n, shift))) {
                    let mut y = Tensor::zeros(&device, [LEN]).unwrap();
                    run(shift, n, &x, &mut y).unwrap();
                    let expected = Vec::from_iter((0..LEN as u32).map(|i| value(i.wrapping_add(shift), n, &numbers)));
                    assert_eq!(y.to_vec().unwrap(), expected, "width {n}, shift {shift}");
                }
            }
        }
    )*};
}

match_host! {
    periodic_neighbours(i, n, x) {
        let (row, column) = (i / n % 2, i % n);
        x[(row * n + (column + 1) % n) as usize] + x[((column + n - 1) % n) as usize] + row
    }

    branches_at_the_edges(i, n, x) {
        let column = (i % n) as usize;
        if column == 0 || column == n as usize - 1 {
            return 7;
        }
        let left = if column > 2 { column - 3 } else { n as usize - 1 };
        x[left] + x[column - 1] + x[column + 1]
    }

    clamped_and_mirrored_windows(i, n, x) {
        let (at, last, mut sum) = ((i % n) as i32, n as i32 - 1, 0);
        for step in -2..=2 {
            sum += x[(at + step).clamp(0, last) as usize] + x[(at + step).unsigned_abs() as usize];
        }
        sum
    }

    signed_quotients(i, n, x) {
        let (at, n) = (i as i32, n as i32);
        x[(at % n + n) as usize] + x[((at / n) & 1023) as usize] + x[at.clamp(-9, 700).wrapping_add(9) as usize]
    }

    falling_and_strided_indices(i, n, x) {
        let (falling, strided) = (900u32.wrapping_sub(i), i.wrapping_mul(3));
        x[(falling % n) as usize] + x[(strided & 255) as usize] + x[falling.min(n) as usize] + (strided >> 7)
    }

    edges_behind_a_branch_on_data(i, n, x) {
        if x[(i / n % 4096) as usize] & 1 == 0 {
            return x[(i % n) as usize];
        }
        if x[(i % n) as usize] & 2 == 0 { x[i.min(4095) as usize] } else { x[(i.wrapping_add(1) % n) as usize] }
    }
}

#[test]
fn a_thread_that_meets_an_edge_late_updates_once() {
    #[kernel]
    fn update(n: usize, x: &[u32], y: &mut [u32]) {
        let i = global_id();
        y[i] += x[i % n];
        y[i] += x[(i + 7) % n];
    }

    let numbers = numbers(2000);
    for (device, n) in devices().flat_map(|device| WIDTHS.map(|n| (device.clone(), n as usize))) {
        let mut y = Tensor::zeros(&device, [LEN]).unwrap();
        update(n, &Tensor::from_slice(&device, &numbers, [2000]).unwrap(), &mut y).unwrap();
        assert_eq!(y.to_vec().unwrap(), Vec::from_iter((0..LEN).map(|i| numbers[i % n] + numbers[(i + 7) % n])));
    }
}

#[test]
fn a_loop_without_a_step_faults_although_its_indices_have_edges() {
    #[kernel]
    fn add(n: usize, step: usize, x: &[u32], y: &mut [u32]) {
        y[global_id()] = (0..4).step_by(step).map(|k| x[global_id() % n + k]).sum();
    }

    for device in devices() {
        let (x, mut y) = (Tensor::zeros(&device, [LEN]).unwrap(), Tensor::zeros(&device, [LEN]).unwrap());
        let result = add(300, 0, &x, &mut y).and_then(|()| y.to_vec());
        assert!(matches!(&result, Err(Error::Fault { message, .. }) if message.contains("step")), "{result:?}");
    }
}

#[test]
fn an_index_that_leaves_its_slice_between_edges_faults_in_its_own_thread() {
    #[kernel]
    fn read(n: usize, x: &[u32], y: &mut [u32]) {
        let i = global_id();
        y[i] = if i % n < 1 { 0 } else { x[i + 1] };
    }

    for (device, len) in devices().flat_map(|device| [LEN - 70, LEN - 9, LEN].map(|len| (device.clone(), len))) {
        let (x, mut y) = (Tensor::zeros(&device, [len]).unwrap(), Tensor::zeros(&device, [LEN]).unwrap());
        let result = read(300, &x, &mut y).and_then(|()| y.to_vec());
        let Err(Error::Fault { thread, message, .. }) = result else { panic!("{result:?}") };
        assert!(thread[0] >= len - 1 && message.ends_with(&format!("the index is {}", thread[0] + 1)), "{message}");
    }
}
