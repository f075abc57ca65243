//! Counts the heap. A warm launch allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

use kernova::prelude::*;

use crate::devices::device;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

/// What all threads hold.
pub fn live_bytes() -> usize {
    LIVE_BYTES.load(Ordering::Relaxed)
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it is the system's allocator, with a count.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        LIVE_BYTES.fetch_add(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[kernel]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    y[global_id()] += a * x[global_id()];
}

#[kernel(groups = 1, group_size = 32)]
fn sum_picked(table: &[f32], indices: &[u32], total: &mut [f32]) {
    let sum = group_sum(table[indices[local_id()] as usize]);
    if local_id() == 0 {
        total[0] += sum;
    }
}

graph! {
    fn centre(x: f32[N], y: &mut f32[N]) {
        *y = x - x.mean(N);
    }
}

#[test]
fn a_warm_launch_allocates_nothing_except_on_wgpu() {
    if crate::child::role().is_none() {
        // Launches on host memory share one queue with every other test.
        crate::child::run("alone", &[]);
        return;
    }
    for device in ["cpu", "cuda", "hip", "opencl"].into_iter().filter_map(device) {
        let x = Tensor::from_slice(&device, &[1.0; 32], [32]).unwrap();
        let (indices, mut y) = (Tensor::zeros(&device, [32]).unwrap(), Tensor::zeros(&device, [32]).unwrap());
        let mut centred = Tensor::zeros(&device, [32]).unwrap();
        let (ones, mut sums) = (vec![1.0; 32], [0.0; 32]);
        let mut turn = || {
            saxpy(2.0, &ones, &mut sums[1..]).unwrap();
            centre(&ones, &mut sums).unwrap();
            centre(&x, &mut centred).unwrap();
            saxpy(2.0, &x.view(1..).unwrap(), &mut y.view_mut(1..).unwrap()).unwrap();
            sum_picked(&x, &indices, &mut y).unwrap();
        };
        turn();
        // The first read and the first wait each look a function of the driver up.
        x.to_vec().unwrap();
        let before = ALLOCATIONS.get();
        // Enough to fill the device's fault records more than once.
        (0..2100).for_each(|_| turn());
        assert_eq!(ALLOCATIONS.get() - before, 0);
        assert_eq!(y.view(..2).unwrap().to_vec().unwrap(), [32.0 * 2101.0, 2.0 * 2101.0]);
    }
}
