//! Copies the tensors that a candidate writes.

use crate::tensor::Region;
use crate::{AsView, Element, Result, Tensor};

/// What the candidates of [`Device::tune`](crate::Device::tune) write: a reference to a tensor or a
/// view, or a tuple of up to six of these, or `()`. The trait is sealed, and `Elements` is inferred.
pub trait TuneOutputs<Elements>: Sealed<Elements> {
    /// A new [`Tensor`] in place of each reference.
    type Copies;

    #[doc(hidden)]
    fn kernova_copies(&self) -> Result<Self::Copies>;

    #[doc(hidden)]
    fn kernova_regions(&self) -> Vec<Region<'_>>;
}

pub trait Sealed<Elements> {}

impl<T: Element, A: AsView<T> + ?Sized> Sealed<T> for &A {}

impl<T: Element, A: AsView<T> + ?Sized> TuneOutputs<T> for &A {
    type Copies = Tensor<T>;

    fn kernova_copies(&self) -> Result<Tensor<T>> {
        A::as_view(self).try_clone()
    }

    fn kernova_regions(&self) -> Vec<Region<'_>> {
        vec![A::kernova_region(self)]
    }
}

macro_rules! tuples {
    ($(($($position:tt $part:ident $elements:ident),*))*) => {$(
        impl<$($elements, $part: TuneOutputs<$elements>),*> Sealed<($($elements,)*)> for ($($part,)*) {}

        impl<$($elements, $part: TuneOutputs<$elements>),*> TuneOutputs<($($elements,)*)> for ($($part,)*) {
            type Copies = ($($part::Copies,)*);

            fn kernova_copies(&self) -> Result<Self::Copies> {
                Ok(($(self.$position.kernova_copies()?,)*))
            }

            fn kernova_regions(&self) -> Vec<Region<'_>> {
                <[Vec<_>]>::concat(&[$(self.$position.kernova_regions()),*])
            }
        }
    )*};
}

tuples! {
    ()
    (0 A Ea)
    (0 A Ea, 1 B Eb)
    (0 A Ea, 1 B Eb, 2 C Ec)
    (0 A Ea, 1 B Eb, 2 C Ec, 3 D Ed)
    (0 A Ea, 1 B Eb, 2 C Ec, 3 D Ed, 4 E Ee)
    (0 A Ea, 1 B Eb, 2 C Ec, 3 D Ed, 4 E Ee, 5 F Ef)
}
