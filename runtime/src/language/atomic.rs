//! Numbers that threads update at the same time.

use std::marker::PhantomData;

use super::builtins::kernel_only;

/// A `u32`, `i32` or `f32` in a tensor or in shared memory that threads may update at the same time.
///
/// A parameter of type `&[Atomic<T>]` takes a `&mut Tensor<T>`. All operations are relaxed, and
/// those that change the number return what was there before. They work only inside a kernel.
///
/// ```
/// use kernova::prelude::*;
///
/// #[kernel(threads = bytes.len())]
/// fn histogram(bytes: &[u8], bins: &[Atomic<u32>]) {
///     bins[bytes[global_id()] as usize].fetch_add(1);
/// }
/// ```
#[derive(Debug)]
pub struct Atomic<T: sealed::Number>(PhantomData<T>);

mod sealed {
    #[diagnostic::on_unimplemented(message = "an `Atomic` holds a `u32`, an `i32` or an `f32`, not `{Self}`")]
    pub trait Number {}
    impl Number for u32 {}
    impl Number for i32 {}
    impl Number for f32 {}

    #[diagnostic::on_unimplemented(message = "bit operations need an `Atomic<u32>` or an `Atomic<i32>`")]
    pub trait Integer {}
    impl Integer for u32 {}
    impl Integer for i32 {}
}

macro_rules! updates {
    ($bound:ident: $($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, value: T) -> T where T: sealed::$bound {
            let _ = value;
            kernel_only(stringify!($name))
        }
    )*};
}

impl<T: sealed::Number> Atomic<T> {
    /// Reads the number.
    #[track_caller]
    pub fn load(&self) -> T {
        kernel_only("load")
    }

    /// Writes `value`.
    #[track_caller]
    pub fn store(&self, value: T) {
        let _ = value;
        kernel_only("store")
    }

    /// Writes `new` if the number has the bits of `current`. Gives what was there before, as `Ok` if
    /// it was replaced. It never fails spuriously.
    ///
    /// ```
    /// use kernova::prelude::*;
    ///
    /// /// Exactly one thread claims the slot, which starts at zero.
    /// #[kernel(threads = 100)]
    /// fn claim(slot: &[Atomic<u32>], winners: &[Atomic<u32>]) {
    ///     if slot[0].compare_exchange(0, global_id() as u32 + 1).is_ok() {
    ///         winners[0].fetch_add(1);
    ///     }
    /// }
    ///
    /// let device = Device::cpu();
    /// let (mut slot, mut winners) = (Tensor::zeros(&device, [1])?, Tensor::zeros(&device, [1])?);
    /// claim(&mut slot, &mut winners)?;
    /// assert_eq!(winners.to_vec()?, [1]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn compare_exchange(&self, current: T, new: T) -> Result<T, T> {
        let _ = (current, new);
        kernel_only("compare_exchange")
    }

    updates! { Number:
        /// Writes `value`.
        swap,
        /// Adds `value`; integers wrap.
        fetch_add,
        /// Subtracts `value`; integers wrap.
        fetch_sub,
        /// Keeps the lesser number, skipping NaN.
        fetch_min,
        /// Keeps the greater number, skipping NaN.
        fetch_max,
    }

    updates! { Integer:
        /// Keeps the bits that `value` has too.
        fetch_and,
        /// Sets the bits of `value`.
        fetch_or,
        /// Flips the bits of `value`.
        fetch_xor,
    }
}
