//! The windows that convolution and pooling slide over an image.

use kernova::prelude::*;

/// A window's shape and movement along `N` axes, as the caller gave them.
#[derive(Clone, Copy)]
pub(super) struct Window<const N: usize> {
    pub size: [usize; N],
    pub stride: [usize; N],
    pub padding: [usize; N],
    pub dilation: [usize; N],
}

/// How many places a window has along an axis.
#[derive(Clone, Copy)]
pub(super) enum Places<const N: usize> {
    /// As many as lie within the padding.
    Floor,
    /// Also one that hangs over its end, unless that starts past the image.
    Ceil,
    Exactly([usize; N]),
}

/// A window along one axis of an image. Each number fits 32 bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Axis {
    pub len: usize,
    pub places: usize,
    pub size: usize,
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
}

impl Axis {
    /// What an image has in place of the axes that it lacks.
    pub const UNIT: Axis = Axis { len: 1, places: 1, size: 1, stride: 1, padding: 0, dilation: 1 };

    /// The depth, height and width, of which the last `N` are given.
    pub fn three<const N: usize>(given: impl Fn(usize) -> Axis) -> [Axis; 3] {
        std::array::from_fn(|axis| (axis + N).checked_sub(3).map_or(Axis::UNIT, &given))
    }

    /// The places, size, stride, padding and dilation, as graphs take them.
    pub fn numbers(&self) -> [u32; 5] {
        [self.places, self.size, self.stride, self.padding, self.dilation].map(|number| number as u32)
    }
}

impl<const N: usize> Window<N> {
    /// The distance from its first element to its last.
    pub fn reach(&self, axis: usize) -> usize {
        self.dilation[axis].saturating_mul(self.size[axis].saturating_sub(1))
    }

    /// Its depth, height and width in an image of this size, or why it cannot slide there.
    pub fn slide(&self, image: [usize; N], rule: Places<N>) -> Result<[Axis; 3], String> {
        let Window { size, stride, padding, dilation } = *self;
        for (name, numbers) in [("the kernel's size", size), ("`stride`", stride), ("`dilation`", dilation)] {
            if numbers.iter().any(|&number| number == 0 || i32::try_from(number).is_err()) {
                return Err(format!("{name} is {numbers:?}, but must be from 1 to {}", i32::MAX));
            }
        }
        let mut places = [0; N];
        for (axis, places) in places.iter_mut().enumerate() {
            let padded = padding[axis].saturating_mul(2).saturating_add(image[axis]);
            if i32::try_from(padded).is_err() {
                return Err(format!("an image of {image:?} with padding {padding:?} is too large"));
            }
            let count = |end: usize| end.saturating_sub(self.reach(axis)).div_ceil(stride[axis]);
            *places = match rule {
                Places::Floor => count(padded),
                Places::Ceil => {
                    count(padded + stride[axis] - 1).min((image[axis] + padding[axis]).div_ceil(stride[axis]))
                }
                Places::Exactly(places) => places[axis],
            };
        }
        if places.contains(&0) {
            return Err(format!(
                "a kernel of {size:?} with dilation {dilation:?} does not fit the input with padding {padding:?}"
            ));
        }
        Ok(Axis::three::<N>(|at| Axis {
            len: image[at],
            places: places[at],
            size: size[at],
            stride: stride[at],
            padding: padding[at],
            dilation: dilation[at],
        }))
    }
}

/// Splits `[N, C, ..]` or `[C, ..]` into the axes before the channels, the channels and the image.
pub(super) fn image_of<const N: usize>(shape: &[usize]) -> Option<(&[usize], usize, [usize; N])> {
    let (rest, &image) = shape.split_last_chunk()?;
    let (&channels, batch) = rest.split_last()?;
    (batch.len() <= 1).then_some((batch, channels, image))
}

/// The names of an image's axes, for an error.
pub(super) fn axis_names(rank: usize) -> &'static str {
    ["L", "H, W", "D, H, W"][rank - 1]
}

graph! {
    /// The elements under each place of a window, with `fill` for padding. The ids come from positions,
    /// so a graph that calls this reads `x` directly and never stores the windows.
    #[launcher(none)]
    pub(super) fn windows<T: Float>(
        x: T[.., H, W], fill: f32, places_y: u32, places_x: u32, height: u32, width: u32,
        stride_y: u32, stride_x: u32, padding_y: u32, padding_x: u32, dilation_y: u32, dilation_x: u32,
    ) -> T[.., OutH, OutW, KernelH, KernelW] {
        let KernelH = dim(height);
        let KernelW = dim(width);
        let OutH = dim(long(places_y, H.len()));
        let OutW = dim(long(places_x, W.len()));
        // Before the image these wrap around, so one comparison finds the padding on both sides.
        let row = OutH.index() * stride_y + KernelH.index() * dilation_y - padding_y;
        let column = OutW.index() * stride_x + KernelW.index() * dilation_x - padding_x;
        if row < H.len() && column < W.len() { x.gather(H, row).gather(W, column) } else { fill }
    }

    /// `count`, made to depend on a size. A plan takes such a dimension for an axis of an image, along which its vectors
    /// should run, and one that is a plain scalar for a window's few taps.
    #[launcher(none)]
    pub(super) fn long(count: u32, size: u32) -> u32[] {
        count + size - size
    }

    /// The count of [`Places::Floor`].
    #[launcher(none)]
    pub(super) fn places(len: u32, size: u32, stride: u32, padding: u32, dilation: u32) -> u32[] {
        (len + 2 * padding - dilation * (size - 1) - 1) / stride + 1
    }
}
