//! The windows that convolution and pooling slide over an image.

use kernova::prelude::*;

/// A window's shape and movement. Each pair is for the height and then the width.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    pub dilation: [usize; 2],
}

impl Window {
    /// How many places it has in an image of this size, or why it cannot slide there. If it can, all
    /// of its numbers fit a `u32`.
    pub fn places(&self, image: [usize; 2]) -> Result<[usize; 2], String> {
        let Window { size, stride, padding, dilation } = *self;
        for (name, pair) in [("the kernel's size", size), ("`stride`", stride), ("`dilation`", dilation)] {
            if pair.iter().any(|&number| number == 0 || i32::try_from(number).is_err()) {
                return Err(format!("{name} is {pair:?}, but must be from 1 to {}", i32::MAX));
            }
        }
        let along = |axis: usize| {
            let padded = padding[axis].saturating_mul(2).saturating_add(image[axis]);
            let reach = dilation[axis].saturating_mul(size[axis] - 1).saturating_add(1);
            match padded.checked_sub(reach) {
                Some(_) if i32::try_from(padded).is_err() => Err(format!("padding {padding:?} is too large")),
                Some(slack) => Ok(slack / stride[axis] + 1),
                None => Err(format!(
                    "a kernel of {size:?} with dilation {dilation:?} does not fit the input with padding {padding:?}"
                )),
            }
        };
        Ok([along(0)?, along(1)?])
    }

    /// The size, stride, padding and dilation, as graphs take them.
    pub fn numbers(&self) -> [[u32; 2]; 4] {
        [self.size, self.stride, self.padding, self.dilation].map(|pair| pair.map(|number| number as u32))
    }
}

graph! {
    /// The elements under each place of a window, with `fill` for padding. The ids come from positions,
    /// so a graph that calls this reads `x` directly and never stores the windows.
    #[launcher(none)]
    pub(super) fn windows<T: Float>(
        x: T[.., H, W], fill: f32, height: u32, width: u32,
        stride_y: u32, stride_x: u32, padding_y: u32, padding_x: u32, dilation_y: u32, dilation_x: u32,
    ) -> T[.., OutH, OutW, KernelH, KernelW] {
        let KernelH = dim(height);
        let KernelW = dim(width);
        let OutH = dim((H.len() + 2 * padding_y - dilation_y * (height - 1) - 1) / stride_y + 1);
        let OutW = dim((W.len() + 2 * padding_x - dilation_x * (width - 1) - 1) / stride_x + 1);
        // Before the image these wrap around, so one comparison finds the padding on both sides.
        let row = OutH.index() * stride_y + KernelH.index() * dilation_y - padding_y;
        let column = OutW.index() * stride_x + KernelW.index() * dilation_x - padding_x;
        if row < H.len() && column < W.len() { x.gather(H, row).gather(W, column) } else { fill }
    }
}
