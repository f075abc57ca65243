//! Borrows the memory of Python's arrays for one call.

use std::sync::{Mutex, PoisonError};

use dlpark::ffi::{DLDataType, DLDevice, DLDeviceType};
use dlpark::python::consumer::stream;
use dlpark::python::{DlpackStream, ImportRequest, ImportedDlpack, StreamArg};
use kernova::{Device, Element, Imported, View};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::exception;

/// The arguments of a call, which runs on the device of the first.
pub struct Inputs<const N: usize>(Vec<(Device, ImportedDlpack)>);

impl<const N: usize> Inputs<N> {
    pub fn take(arrays: [&Bound<'_, PyAny>; N]) -> PyResult<Self> {
        arrays.into_iter().map(take).collect::<PyResult<_>>().map(Inputs)
    }

    pub fn dtype(&self) -> PyResult<DLDataType> {
        Ok(self.0[0].1.validate().map_err(|error| PyValueError::new_err(error.to_string()))?.dtype())
    }

    /// Runs a graph to its end, while other threads run Python.
    pub fn run<T: Element, R: Send>(
        self,
        py: Python<'_>,
        graph: impl FnOnce([View<'_, T>; N]) -> kernova::Result<R> + Send,
    ) -> PyResult<R> {
        let device = self.0[0].0.clone();
        // SAFETY: each producer has made its memory ready on the device's stream, and it is only read. As with NumPy's
        // own functions, the caller must not have another thread write it meanwhile.
        let import = |(_, dlpack)| unsafe {
            match dlpack {
                ImportedDlpack::Versioned(dlpack) => Imported::<T>::from_dlpack(&device, dlpack),
                ImportedDlpack::Legacy(dlpack) => Imported::<T>::from_dlpack(&device, dlpack),
            }
        };
        let inputs = self.0.into_iter().map(import).collect::<Result<Vec<_>, _>>().map_err(exception)?;
        // Dropping the inputs waits for the device, and their deleters need the interpreter. So the wait is here.
        py.detach(|| {
            let results = graph(std::array::from_fn(|index| inputs[index].as_view()))?;
            device.synchronize().map(|()| results)
        })
        .map_err(exception)
    }
}

fn take(array: &Bound<'_, PyAny>) -> PyResult<(Device, ImportedDlpack)> {
    let request = ImportRequest::new(array.as_borrowed())?;
    let Ok(place) = request.device() else {
        return Err(PyTypeError::new_err(format!("{} does not support DLPack", array.get_type())));
    };
    let device = device_at(place)?;
    let stream = device.dlpack_stream().map(Stream);
    Ok((device, request.import(stream.as_ref().map(|stream| stream as _), None)?))
}

/// A device keeps its kernels and the memory of dropped results, so each is opened once.
fn device_at(place: DLDevice) -> PyResult<Device> {
    static DEVICES: Mutex<Vec<(DLDevice, Device)>> = Mutex::new(Vec::new());
    let mut devices = DEVICES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, device)) = devices.iter().find(|known| known.0 == place) {
        return Ok(device.clone());
    }
    let device = match place.device_type {
        DLDeviceType::CPU | DLDeviceType::CUDAHOST => Device::cpu(),
        DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED => {
            Device::open(&format!("cuda:{}", place.device_id)).map_err(exception)?
        }
        DLDeviceType(kind) => {
            return Err(PyValueError::new_err(format!(
                "swiglu runs on the CPU and on CUDA, not on device type {kind}"
            )));
        }
    };
    devices.push((place, device.clone()));
    Ok(device)
}

/// The CUDA stream that a producer must make wait for its own work.
struct Stream(usize);

// SAFETY: it is the stream of a device that is never dropped.
unsafe impl DlpackStream for Stream {
    fn as_python_arg(&self, _: Python<'_>, _: DLDevice) -> PyResult<StreamArg> {
        Ok(stream::cuda(std::ptr::with_exposed_provenance_mut(self.0)))
    }
}
