//! Numbers that threads update at the same time.

use std::marker::PhantomData;

use super::builtins::kernel_only;

/// A number in a tensor or in shared memory that threads may update at the same time.
///
/// It is a `u32`, `i32` or `f32`, or a `u64`, `i64` or `f64` on a device that has
/// [`atomic64`](crate::Features::atomic64).
///
/// A parameter of type `&[Atomic<T>]` takes a `&mut Tensor<T>`, and one of type `&[[Atomic<T>; N]]` a
/// `&mut Tensor<[T; N]>`. All operations are relaxed, and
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
    #[diagnostic::on_unimplemented(
        message = "an `Atomic` holds a `u32`, `i32`, `f32`, `u64`, `i64` or `f64`, not `{Self}`"
    )]
    pub trait Number {}
    impl Number for u32 {}
    impl Number for i32 {}
    impl Number for f32 {}
    impl Number for u64 {}
    impl Number for i64 {}
    impl Number for f64 {}

    #[diagnostic::on_unimplemented(message = "bit operations need an `Atomic` of an integer")]
    pub trait Integer {}
    impl Integer for u32 {}
    impl Integer for i32 {}
    impl Integer for u64 {}
    impl Integer for i64 {}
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
