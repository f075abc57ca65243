//! SwiGLU as one candle operation with a gradient.
//!
//! ```
//! use candle_core::{Device, Tensor, Var};
//!
//! let gate = Var::new(&[0.0f32, 0.0], &Device::Cpu)?;
//! let up = Tensor::new(&[2.0f32, 6.0], &Device::Cpu)?;
//! let grads = candle_swiglu::swiglu(&gate, &up)?.sum_all()?.backward()?;
//! assert_eq!(grads.get(&gate).unwrap().to_vec1::<f32>()?, [1.0, 3.0]);
//! # candle_core::Result::Ok(())
//! ```

#[cfg(feature = "cuda")]
mod cuda;
mod memory;

use candle_core::backend::BackendStorage;
use candle_core::op::BackpropOp;
use candle_core::{CpuStorage, CustomOp2, DType, Error, Layout, Result, Shape, Tensor};
use memory::{Memory, Number};

/// `silu(gate) * up`, for two tensors of `f32` or `f64` with one shape.
pub fn swiglu(gate: &Tensor, up: &Tensor) -> Result<Tensor> {
    gate.apply_op2(up, SwiGlu)
}

/// The operation, for [`Tensor::apply_op2`].
pub struct SwiGlu;

/// Calls the instance of a generic function for a type that candle knows only at run time.
macro_rules! for_dtype {
    ($dtype:expr, $function:ident::<T $(, $rest:ty)*> $arguments:tt) => {
        match $dtype {
            DType::F32 => $function::<f32 $(, $rest)*> $arguments,
            DType::F64 => $function::<f64 $(, $rest)*> $arguments,
            other => Err(Error::UnsupportedDTypeForOp(other, "swiglu")),
        }
    };
}

impl CustomOp2 for SwiGlu {
    fn name(&self) -> &'static str {
        "swiglu"
    }

    fn cpu_fwd(&self, gate: &CpuStorage, a: &Layout, up: &CpuStorage, b: &Layout) -> Result<(CpuStorage, Shape)> {
        Ok((for_dtype!(gate.dtype(), forward::<T, _>(gate, a, up, b))?, a.shape().clone()))
    }

    #[cfg(feature = "cuda")]
    fn cuda_fwd(
        &self,
        gate: &candle_core::CudaStorage,
        a: &Layout,
        up: &candle_core::CudaStorage,
        b: &Layout,
    ) -> Result<(candle_core::CudaStorage, Shape)> {
        Ok((for_dtype!(gate.dtype(), forward::<T, _>(gate, a, up, b))?, a.shape().clone()))
    }

    fn bwd(&self, gate: &Tensor, up: &Tensor, _: &Tensor, grad: &Tensor) -> Result<(Option<Tensor>, Option<Tensor>)> {
        for_dtype!(gate.dtype(), backward::<T>(gate, up, grad))
    }
}

fn forward<T: Number, M: Memory>(gate: &M, a: &Layout, up: &M, b: &Layout) -> Result<M> {
    gate.adopt(swiglu::forward(&gate.view::<T>(a)?, &up.view(b)?).map_err(Error::wrap)?)
}

/// One kernel gives both gradients. An operation of candle's has one result, so this reaches the storage itself.
fn backward<T: Number>(gate: &Tensor, up: &Tensor, grad: &Tensor) -> Result<(Option<Tensor>, Option<Tensor>)> {
    let held = [gate, up, grad].map(Tensor::storage_and_layout);
    let [gate_view, up_view, grad_view] = held.each_ref().map(|(storage, layout)| storage.view::<T>(layout));
    let (of_gate, of_up) = swiglu::backward(&gate_view?, &up_view?, &grad_view?).map_err(Error::wrap)?;
    let tensor = |result| -> Result<_> {
        Ok(Some(Tensor::from_storage(held[0].0.adopt(result)?, gate.shape(), BackpropOp::none(), false)))
    };
    Ok((tensor(of_gate)?, tensor(of_up)?))
}
