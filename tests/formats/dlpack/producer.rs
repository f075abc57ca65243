//! Another library, which lends its memory through DLPack and notes each call of the deleter.

use std::sync::{Arc, Mutex};

use kernova::dlpark::ffi::{DLDataType, DLManagedTensorVersioned, DLTensor};
use kernova::dlpark::{ManagedTensorBase, versioned};
use kernova::prelude::*;

pub struct Producer(Arc<Memory>);

struct Memory {
    device: Device,
    /// It is on a queue of its own, and only its address is used.
    allocation: versioned::Dlpack,
    /// The values at each call of the deleter.
    at_deletions: Mutex<Vec<Vec<f32>>>,
}

struct Context {
    memory: Arc<Memory>,
    shape: Vec<i64>,
    strides: Vec<i64>,
}

impl Producer {
    pub fn new(like: &Device, values: &[f32]) -> Producer {
        let device = Device::open(&like.info().id).unwrap();
        let allocation = Tensor::from_slice(&device, values, [values.len()]).unwrap().into_dlpack().unwrap();
        Producer(Arc::new(Memory { device, allocation, at_deletions: Mutex::default() }))
    }

    pub fn lend(&self, first: usize, shape: &[i64], strides: &[i64]) -> versioned::Dlpack {
        self.lend_with(first, shape, strides, |_| {})
    }

    pub fn lend_with(
        &self,
        first: usize,
        shape: &[i64],
        strides: &[i64],
        change: impl FnOnce(&mut DLManagedTensorVersioned),
    ) -> versioned::Dlpack {
        let whole = self.0.allocation.validate().unwrap();
        let mut context = Context { memory: self.0.clone(), shape: shape.to_vec(), strides: strides.to_vec() };
        let tensor = DLTensor {
            data: whole.data_ptr().cast_mut(),
            device: whole.device(),
            ndim: shape.len() as i32,
            dtype: DLDataType::F32,
            shape: context.shape.as_mut_ptr(),
            strides: context.strides.as_mut_ptr(),
            byte_offset: 4 * first as u64,
        };
        let mut lent =
            DLManagedTensorVersioned::from_parts(tensor, Box::into_raw(Box::new(context)).cast(), Some(delete));
        change(&mut lent);
        // SAFETY: the context keeps the shape and the strides until `delete` frees both boxes.
        unsafe { versioned::Dlpack::from_raw(Box::into_raw(Box::new(lent))) }.unwrap()
    }

    pub fn values(&self) -> Vec<f32> {
        self.0.values()
    }

    pub fn at_deletions(&self) -> Vec<Vec<f32>> {
        self.0.at_deletions.lock().unwrap().clone()
    }

    pub fn deletions(&self) -> usize {
        self.at_deletions().len()
    }
}

impl Memory {
    fn values(&self) -> Vec<f32> {
        let whole = self.allocation.validate().unwrap();
        read(&self.device, whole.data_ptr().cast(), whole.num_elements())
    }
}

unsafe extern "C" fn delete(lent: *mut DLManagedTensorVersioned) {
    // SAFETY: `lend_with` made both boxes.
    let context = unsafe { Box::from_raw(Box::from_raw(lent).manager_ctx.cast::<Context>()) };
    context.memory.at_deletions.lock().unwrap().push(context.memory.values());
}

/// What is at an address of the device now. It waits for none of the device's work.
pub fn read(device: &Device, address: *const f32, len: usize) -> Vec<f32> {
    match device.info().backend {
        #[cfg(feature = "cuda")]
        kernova::BackendKind::Cuda => super::streams::read_on(&super::streams::new_stream(), address, len),
        // SAFETY: the callers name live memory.
        _ => unsafe { std::slice::from_raw_parts(address, len) }.to_vec(),
    }
}
