//! The operation against candle's own `silu`, product and gradients. With the feature `cuda`, it runs there too.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use candle_core::{DType, Device, Result, Tensor, Var};
use candle_swiglu::swiglu;

fn devices() -> Vec<Device> {
    [Device::Cpu].into_iter().chain(cfg!(feature = "cuda").then(|| Device::new_cuda(0).unwrap())).collect()
}

/// Numbers between -6 and 6, in no order.
fn numbers(shape: &[usize], phase: f64, dtype: DType, device: &Device) -> Result<Tensor> {
    let values = (0..shape.iter().product()).map(|i: usize| 6.0 * (1.7 * i as f64 + phase).sin());
    Tensor::from_iter(values, device)?.reshape(shape)?.to_dtype(dtype)
}

#[track_caller]
fn assert_close(actual: &Tensor, expected: &Tensor) {
    assert_eq!((actual.shape(), actual.dtype()), (expected.shape(), expected.dtype()));
    let tolerance = if actual.dtype() == DType::F32 { 1e-5 } else { 1e-12 };
    let values = |tensor: &Tensor| tensor.flatten_all()?.to_dtype(DType::F64)?.to_vec1::<f64>();
    for (actual, expected) in values(actual).unwrap().into_iter().zip(values(expected).unwrap()) {
        assert!((actual - expected).abs() <= tolerance * (10.0 + expected.abs()), "{actual} is not {expected}");
    }
}

#[test]
fn values_and_gradients_are_candles_own_in_any_layout() -> Result<()> {
    type Arguments = fn(&Tensor, &Tensor) -> Result<(Tensor, Tensor)>;
    let layouts: [Arguments; 6] = [
        |a, b| Ok((a.clone(), b.clone())),
        |a, b| Ok((a.t()?, b.t()?)),
        |a, b| Ok((a.narrow(0, 1, 3)?, b.narrow(0, 2, 3)?)),
        |a, b| Ok((a.clone(), b.narrow(0, 4, 1)?.broadcast_as(a.shape())?)),
        // Both halves of one projection, as a transformer has them.
        |a, b| (a + b).and_then(|both| Ok((both.narrow(1, 0, 37)?, both.narrow(1, 37, 37)?))),
        |a, b| Ok((a.get(2)?.get(3)?, b.get(1)?.get(70)?)),
    ];
    for device in devices() {
        for (dtype, layout) in [DType::F32, DType::F64].into_iter().flat_map(|dtype| layouts.map(|one| (dtype, one))) {
            let [a, b] = [0.0, 1.0].map(|phase| Var::from_tensor(&numbers(&[5, 74], phase, dtype, &device)?));
            let (a, b) = (a?, b?);
            let (gate, up) = layout(&a, &b)?;
            let (ours, theirs) = (swiglu(&gate, &up)?, (gate.silu()? * &up)?);
            assert_close(&ours, &theirs);

            let weights = numbers(gate.dims(), 2.0, dtype, &device)?;
            let (ours, theirs) =
                ((ours * &weights)?.sum_all()?.backward()?, (theirs * &weights)?.sum_all()?.backward()?);
            for input in [&a, &b] {
                assert_close(ours.get(input).unwrap(), theirs.get(input).unwrap());
            }
        }
    }
    Ok(())
}

#[test]
fn an_empty_tensor_gives_an_empty_one() -> Result<()> {
    let empty = Tensor::zeros((2, 3), DType::F32, &Device::Cpu)?.narrow(0, 2, 0)?.narrow(1, 1, 2)?;
    assert_eq!(swiglu(&empty, &empty)?.dims(), [0, 2]);
    Ok(())
}

#[test]
fn wrong_arguments_are_errors_of_candle() -> Result<()> {
    for device in devices() {
        let zeros = |shape: &[usize], dtype| Tensor::zeros(shape, dtype, &device);
        for (gate, up, reason) in [
            (zeros(&[2, 3], DType::F32)?, zeros(&[3, 2], DType::F32)?, "[2, 3] in `gate` but [3, 2] in `up`"),
            (zeros(&[2], DType::F32)?, zeros(&[2], DType::F64)?, "expected: F32, got: F64"),
            (zeros(&[2], DType::U32)?, zeros(&[2], DType::U32)?, "unsupported dtype U32"),
        ] {
            let error = swiglu(&gate, &up).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }
    Ok(())
}

#[test]
fn only_the_results_are_allocated_on_the_cpu() -> Result<()> {
    use candle_core::CustomOp2;

    let x = numbers(&[LARGE], 0.0, DType::F32, &Device::Cpu)?;
    let before = LARGE_ALLOCATIONS.get();
    let y = swiglu(&x, &x)?;
    assert_eq!(LARGE_ALLOCATIONS.get() - before, 1);
    candle_swiglu::SwiGlu.bwd(&x, &x, &y, &y)?;
    assert_eq!(LARGE_ALLOCATIONS.get() - before, 3);
    Ok(())
}

const LARGE: usize = 1 << 18;

thread_local!(static LARGE_ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGE_ALLOCATIONS.set(LARGE_ALLOCATIONS.get() + usize::from(layout.size() >= 4 * LARGE));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}
