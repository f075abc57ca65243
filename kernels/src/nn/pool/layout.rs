//! Where the windows of a pooling layer lie, once its arguments are checked.

use kernova::Result;

use super::{AvgPoolOptions, MaxPoolOptions, NAME};
use crate::nn::window::{Axis, Places, Window, axis_names, image_of};
use crate::shape::{count, refuse};

pub(super) struct Pool {
    /// The channels of the whole batch.
    pub images: usize,
    pub axes: [Axis; 3],
    /// The windows differ in size, so the axes have only their lengths and places.
    pub is_uneven: bool,
    /// These two say what an average is divided by.
    pub counts_padding: bool,
    pub divisor: Option<i32>,
    pub result: Vec<usize>,
}

impl Pool {
    pub fn max<const N: usize>(x: &[usize], size: [usize; N], options: MaxPoolOptions<N>) -> Result<Pool> {
        let MaxPoolOptions { stride, padding, dilation, ceil_mode } = options;
        Pool::sliding(x, Window { size, stride: stride.unwrap_or(size), padding, dilation }, ceil_mode)
    }

    pub fn average<const N: usize>(x: &[usize], size: [usize; N], options: AvgPoolOptions<N>) -> Result<Pool> {
        let AvgPoolOptions { stride, padding, ceil_mode, count_include_pad, divisor_override } = options;
        if divisor_override == Some(0) {
            return refuse(NAME, "`divisor_override` must not be zero", &[("x", x)]);
        }
        let pool =
            Pool::sliding(x, Window { size, stride: stride.unwrap_or(size), padding, dilation: [1; N] }, ceil_mode)?;
        Ok(Pool { counts_padding: count_include_pad, divisor: divisor_override, ..pool })
    }

    pub fn adaptive<const N: usize>(x: &[usize], places: [usize; N]) -> Result<Pool> {
        let pool = Pool::new(x, |image: [usize; N]| {
            if image.iter().chain(&places).any(|&len| i32::try_from(len).is_err()) {
                return Err(format!("pooling {image:?} to {places:?} is too large"));
            }
            Ok(Axis::three::<N>(|at| {
                let size = image[at].checked_div(places[at]).unwrap_or(0);
                Axis { len: image[at], places: places[at], size, stride: size, ..Axis::UNIT }
            }))
        })?;
        Ok(Pool { is_uneven: pool.axes.iter().any(|axis| axis.size * axis.places != axis.len), ..pool })
    }

    fn sliding<const N: usize>(x: &[usize], window: Window<N>, ceil_mode: bool) -> Result<Pool> {
        Pool::new(x, |image| {
            let (axes, Window { size, padding, .. }) =
                (window.slide(image, if ceil_mode { Places::Ceil } else { Places::Floor })?, window);
            if axes.iter().any(|axis| axis.padding > axis.size / 2) {
                return Err(format!("padding {padding:?} is more than half of the kernel's size, {size:?}"));
            }
            Ok(axes)
        })
    }

    fn new<const N: usize>(x: &[usize], axes: impl FnOnce([usize; N]) -> Result<[Axis; 3], String>) -> Result<Pool> {
        let Some((batch, channels, image)) = image_of(x).filter(|parts| !parts.2.contains(&0)) else {
            let names = axis_names(N);
            return refuse(
                NAME,
                &format!("expected [N, C, {names}] or [C, {names}], with no empty image"),
                &[("x", x)],
            );
        };
        let axes = axes(image).or_else(|reason| refuse(NAME, &reason, &[("x", x)]))?;
        let result = [batch, &[channels], &axes.map(|axis| axis.places)[3 - N..]].concat();
        let images = count(&x[..x.len() - N]);
        Ok(Pool { images, axes, is_uneven: false, counts_padding: false, divisor: None, result })
    }

    pub fn is_stencil(&self) -> bool {
        !self.is_uneven && self.axes[0] == Axis::UNIT
    }

    /// Whether the only average is that of the whole image. That is a row, which threads can share.
    pub fn is_whole(&self) -> bool {
        self.divisor.is_none()
            && self.axes.iter().all(|axis| (axis.places, axis.size, axis.padding) == (1, axis.len, 0))
    }

    pub fn image_len(&self) -> usize {
        count(&self.axes.map(|axis| axis.len))
    }

    /// The shapes of the input and of the output, as images with three axes.
    pub fn volumes(&self) -> [[usize; 4]; 2] {
        let [depth, down, across] = self.axes;
        [[self.images, depth.len, down.len, across.len], [self.images, depth.places, down.places, across.places]]
    }
}
