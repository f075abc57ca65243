use kernova::prelude::*;

#[kernel]
fn large_array(y: &mut [f32]) { let table = [0.0; 100_000]; y[0] = table[global_id()]; }

#[kernel]
fn array_of_slices(a: &[f32], b: &[f32], y: &mut [f32]) { y[0] = [a, b][global_id()][0]; }

#[kernel]
fn large_usize(y: &mut [u32]) { y[0] = (global_id() + 5_000_000_000) as u32; }

#[kernel]
fn reversed_filter(y: &mut [u32]) { y[0] = (0..9).filter(|n| n % 2 == 0).rev().fold(0, |all, n| all * 3 + n); }

#[kernel]
fn paused_filter(y: &mut [u32]) { let mut even = (0..9).filter(|n| n % 2 == 0); y[0] = even.next().unwrap(); }

#[kernel]
fn paused_clone(y: &mut [u32]) { let mut all = (0..9).rev(); all.next(); y[0] = all.clone().sum::<u32>() + all.sum::<u32>(); }

#[kernel]
fn chosen_iterator(n: u32, y: &mut [u32]) { y[0] = if n > 1 { (0..n).rev() } else { (1..9).rev() }.sum(); }

#[kernel]
fn divides_any<T: Element + std::ops::Div<Output = T>>(by: T, y: &mut [T]) { y[0] = y[0] / by; }

#[kernel]
fn prints_a_slice(y: &mut [u32]) { println!("{y:?}"); }

#[kernel]
fn prints_too_much(y: &mut [u32]) { println!("{:?} {}", [[y[0]; 16]; 4], 1); }

#[kernel]
fn index_without_channels(image: &mut NdSlice<u8, 3>) {
    let [y, x] = global_index();
    image[[y, x, 0]] = 1;
}

#[kernel]
fn paused_in_a_tuple(x: &mut [u32]) {
    let mut state = ((0..x[0]).filter(|item| item % 2 == 0), 0);
    x[0] = state.0.next().unwrap_or(state.1);
}

fn main() {}
