//! Loads kernels ahead of their first launch.

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;

use crate::Device;

thread_local! {
    /// The address of the queue on which this thread's launches only load their code.
    static WARMING: Cell<*const ()> = const { Cell::new(ptr::null()) };
}

impl Device {
    /// Compiles the kernels that a closure launches on this device, and runs none of them.
    ///
    /// Pass arguments of the real sizes, since sizes and alignment decide which variant of a kernel is
    /// compiled. `&mut` arguments keep their values, and the results of graphs hold unspecified ones.
    /// Other threads are not affected.
    ///
    /// ```
    /// use kernova::prelude::*;
    ///
    /// #[kernel]
    /// fn set(values: &mut [u32]) {
    ///     values[global_id()] = 1;
    /// }
    ///
    /// let device = Device::best()?;
    /// let mut values = Tensor::zeros(&device, [2])?;
    /// device.warm(|| set(&mut values))?;
    /// assert_eq!(values.to_vec()?, [0, 0]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    pub fn warm<T>(&self, launches: impl FnOnce() -> T) -> T {
        struct Restore(*const ());
        impl Drop for Restore {
            fn drop(&mut self) {
                WARMING.set(self.0);
            }
        }
        let _restore = Restore(WARMING.replace(Arc::as_ptr(&self.queue).cast()));
        launches()
    }

    #[inline]
    pub(crate) fn is_warming(&self) -> bool {
        WARMING.get() == Arc::as_ptr(&self.queue).cast()
    }
}
