//! The native half of the package: SwiGLU and its backward pass, on anything that speaks DLPack.

mod baseline;
mod input;
mod output;

use dlpark::ffi::DLDataType;
use input::Inputs;
use kernova::{Error, Float};
use output::Output;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{backward, baseline::Baseline, forward, output::Output};
}

/// Calls the instance of a generic function for the type of the first input.
macro_rules! for_dtype {
    ($function:ident($py:ident, $inputs:ident)) => {
        match $inputs.dtype()? {
            DLDataType::F32 => $function::<f32>($py, $inputs),
            DLDataType::F64 => $function::<f64>($py, $inputs),
            _ => Err(PyTypeError::new_err("swiglu takes float32 or float64")),
        }
    };
}

/// `silu(gate) * up`.
#[pyfunction]
fn forward(py: Python<'_>, gate: &Bound<'_, PyAny>, up: &Bound<'_, PyAny>) -> PyResult<Output> {
    fn run<T: Float>(py: Python<'_>, inputs: Inputs<2>) -> PyResult<Output> {
        inputs.run::<T, _>(py, |[gate, up]| swiglu::forward(&gate, &up)).map(Output::new)
    }
    let inputs = Inputs::take([gate, up])?;
    for_dtype!(run(py, inputs))
}

/// The gradients of `gate` and `up`, given that of the result.
#[pyfunction]
fn backward(
    py: Python<'_>,
    gate: &Bound<'_, PyAny>,
    up: &Bound<'_, PyAny>,
    grad: &Bound<'_, PyAny>,
) -> PyResult<(Output, Output)> {
    fn run<T: Float>(py: Python<'_>, inputs: Inputs<3>) -> PyResult<(Output, Output)> {
        let (of_gate, of_up) = inputs.run::<T, _>(py, |[gate, up, grad]| swiglu::backward(&gate, &up, &grad))?;
        Ok((Output::new(of_gate), Output::new(of_up)))
    }
    let inputs = Inputs::take([gate, up, grad])?;
    for_dtype!(run(py, inputs))
}

fn exception(error: impl Into<Error>) -> PyErr {
    match error.into() {
        error @ (Error::InvalidArgument { .. } | Error::TooLarge { .. }) => PyValueError::new_err(error.to_string()),
        error @ Error::OutOfMemory { .. } => PyMemoryError::new_err(error.to_string()),
        error => PyRuntimeError::new_err(error.to_string()),
    }
}
