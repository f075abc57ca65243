//! The graphs called from Rust on Kernova's own tensors, which `benchmark.py` compares with.

use std::time::Instant;

use kernova::{Device, Tensor};
use pyo3::prelude::*;

use crate::exception;

/// Copies of `gate`, `up` and `grad`.
#[pyclass(frozen)]
pub struct Baseline([Tensor<f32>; 3]);

#[pymethods]
impl Baseline {
    #[new]
    fn new(py: Python<'_>, gate: &Bound<'_, PyAny>, up: &Bound<'_, PyAny>, grad: &Bound<'_, PyAny>) -> PyResult<Self> {
        let cpu = Device::cpu();
        crate::Inputs::take([gate, up, grad])?.run(py, |[gate, up, grad]| {
            Ok(Baseline([gate.to_device(&cpu)?, up.to_device(&cpu)?, grad.to_device(&cpu)?]))
        })
    }

    /// The seconds that one call of the chosen passes takes, timed in Rust.
    fn seconds(&self, forward: bool, backward: bool) -> PyResult<f64> {
        let ([gate, up, grad], start) = (&self.0, Instant::now());
        let result = forward.then(|| swiglu::forward(gate, up)).transpose().map_err(exception)?;
        let gradients = backward.then(|| swiglu::backward(gate, up, grad)).transpose().map_err(exception)?;
        drop((result, gradients));
        Ok(start.elapsed().as_secs_f64())
    }
}
