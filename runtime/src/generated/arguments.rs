//! Splits the arguments that a launcher takes by value into the numbers that its kernel reads.

use half::{bf16, f16};

use super::constant::{Kind, Scalar, bits, read};
use crate::__private::{invalid, to_bits, usize_bits};
use crate::{Element, Result};

/// Collects the scalars of one launch.
pub struct Scalars<'a> {
    kernel: &'static str,
    /// The parameter that is being added.
    name: &'static str,
    slots: &'a mut [u64],
    len: usize,
}

impl<'a> Scalars<'a> {
    #[inline]
    pub fn new(kernel: &'static str, slots: &'a mut [u64]) -> Self {
        Scalars { kernel, name: "", slots, len: 0 }
    }

    #[inline]
    pub fn add(&mut self, name: &'static str, argument: &impl Argument) -> Result<()> {
        self.name = name;
        argument.split(self)
    }

    /// For an argument whose type is a type parameter.
    #[inline]
    pub fn add_element(&mut self, element: impl Element) {
        self.push(to_bits(element));
    }

    /// Leaves zeros for a field of a variant that is not there.
    #[inline]
    pub fn skip<T: Argument>(&mut self) {
        self.len += T::SCALARS;
    }

    #[inline]
    fn push(&mut self, bits: u64) {
        self.slots[self.len] = bits;
        self.len += 1;
    }

    #[inline]
    fn push_scalar<T: Scalar>(&mut self, value: T) -> Result<()> {
        match (T::KIND, read(value)) {
            (Kind::Usize, number) => _ = usize_bits(self.kernel, self.name, number as usize)?,
            (Kind::Isize, number) if i32::try_from(number).is_err() => {
                let reason = format!("`{}` is {number}, but `isize` has 32 bits in a kernel", self.name);
                return Err(invalid(self.kernel, reason));
            }
            _ => {}
        }
        self.push(bits(value));
        Ok(())
    }
}

/// A type that a launcher can take by value.
#[diagnostic::on_unimplemented(message = "a kernel cannot take `{Self}` as an argument")]
pub trait Argument {
    /// How many numbers it adds.
    const SCALARS: usize;

    /// Adds each number, fields and elements in order.
    fn split(&self, scalars: &mut Scalars<'_>) -> Result<()>;
}

macro_rules! scalars {
    ($($ty:ty)*) => {$(
        impl Argument for $ty {
            const SCALARS: usize = 1;

            #[inline]
            fn split(&self, scalars: &mut Scalars<'_>) -> Result<()> {
                scalars.push_scalar(*self)
            }
        }
    )*};
}

scalars!(bool u8 i8 u16 i16 u32 i32 u64 i64 usize isize f16 bf16 f32 f64);

impl<T: ?Sized> Argument for std::marker::PhantomData<T> {
    const SCALARS: usize = 0;

    #[inline]
    fn split(&self, _: &mut Scalars<'_>) -> Result<()> {
        Ok(())
    }
}

impl<T: Argument> Argument for &T {
    const SCALARS: usize = T::SCALARS;

    #[inline]
    fn split(&self, scalars: &mut Scalars<'_>) -> Result<()> {
        T::split(self, scalars)
    }
}

impl<T: Argument, const N: usize> Argument for [T; N] {
    const SCALARS: usize = N * T::SCALARS;

    #[inline]
    fn split(&self, scalars: &mut Scalars<'_>) -> Result<()> {
        self.iter().try_for_each(|element| element.split(scalars))
    }
}

impl<T: Argument> Argument for Option<T> {
    const SCALARS: usize = 1 + T::SCALARS;

    #[inline]
    fn split(&self, scalars: &mut Scalars<'_>) -> Result<()> {
        self.is_some().split(scalars)?;
        match self {
            Some(value) => value.split(scalars)?,
            None => scalars.skip::<T>(),
        }
        Ok(())
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Argument, $($rest: Argument),*> Argument for ($first, $($rest,)*) {
            const SCALARS: usize = $first::SCALARS $(+ $rest::SCALARS)*;

            #[inline]
            #[allow(non_snake_case)]
            fn split(&self, scalars: &mut Scalars<'_>) -> Result<()> {
                let ($first, $($rest,)*) = self;
                $first.split(scalars)?;
                $($rest.split(scalars)?;)*
                Ok(())
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);
