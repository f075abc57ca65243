//! A result, for `from_dlpack` of any array library to take.

use std::sync::{Mutex, PoisonError};

use dlpark::ffi::DLDevice;
use dlpark::python::ExportRequest;
use dlpark::{DlpackFlags, legacy, versioned};
use kernova::{Element, Tensor};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;

use crate::exception;

/// A tensor of any type, which a consumer may ask for in either form.
trait Export: Send {
    fn legacy(self: Box<Self>) -> PyResult<legacy::Dlpack>;
    fn versioned(self: Box<Self>) -> PyResult<versioned::Dlpack>;
}

impl<T: Element> Export for Tensor<T> {
    fn legacy(self: Box<Self>) -> PyResult<legacy::Dlpack> {
        self.into_dlpack().map_err(exception)
    }

    fn versioned(self: Box<Self>) -> PyResult<versioned::Dlpack> {
        self.into_dlpack().map_err(exception)
    }
}

/// A result that `from_dlpack` can take once.
#[pyclass(frozen)]
pub struct Output {
    place: DLDevice,
    tensor: Mutex<Option<Box<dyn Export>>>,
}

impl Output {
    pub fn new<T: Element>(tensor: Tensor<T>) -> Output {
        let place = tensor.device().dlpack_device().expect("its inputs came through DLPack");
        Output { place, tensor: Mutex::new(Some(Box::new(tensor))) }
    }

    fn take(&self) -> PyResult<Box<dyn Export>> {
        let tensor = self.tensor.lock().unwrap_or_else(PoisonError::into_inner).take();
        tensor.ok_or_else(|| PyBufferError::new_err("this result has been taken already"))
    }
}

#[pymethods]
impl Output {
    fn __dlpack_device__(&self) -> (u32, i32) {
        self.place.into()
    }

    /// The elements are ready, so the consumer's stream has nothing to wait for.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<&Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Py<PyAny>> {
        let request = ExportRequest::parse(stream, max_version, dl_device, copy)?;
        let (legacy, versioned) = (|| self.take()?.legacy(), || self.take()?.versioned());
        request.export_zero_copy(py, self.place, DlpackFlags::empty(), legacy, versioned)
    }
}
