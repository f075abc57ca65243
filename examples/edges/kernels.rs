//! The filters. The work for one pixel is a `#[kernel]` function, so plain Rust can call it too.

use kernova::prelude::*;

/// A binomial approximation of a Gaussian, along one axis.
const BLUR: [f32; 5] = [0.0625, 0.25, 0.375, 0.25, 0.0625];

#[kernel]
#[derive(Clone, Copy)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

/// The pixel `dx` and `dy` away, or the nearest one inside the picture.
#[kernel]
fn near(image: &[f32], size: Size, x: usize, y: usize, dx: i32, dy: i32) -> f32 {
    let x = (x as i32 + dx).max(0).min(size.width as i32 - 1) as usize;
    let y = (y as i32 + dy).max(0).min(size.height as i32 - 1) as usize;
    image[y * size.width + x]
}

/// Blurs along one axis: `(1, 0)` or `(0, 1)`.
#[kernel]
pub fn blurred(image: &[f32], size: Size, x: usize, y: usize, (dx, dy): (i32, i32)) -> f32 {
    (-2..=2).zip(BLUR).map(|(step, weight)| near(image, size, x, y, step * dx, step * dy) * weight).sum()
}

/// The strength of Sobel's gradient, as a grey level.
#[kernel]
pub fn edge(image: &[f32], size: Size, x: usize, y: usize) -> u8 {
    let at = |dx, dy| near(image, size, x, y, dx, dy);
    let across = at(1, -1) + 2.0 * at(1, 0) + at(1, 1) - at(-1, -1) - 2.0 * at(-1, 0) - at(-1, 1);
    let down = at(-1, 1) + 2.0 * at(0, 1) + at(1, 1) - at(-1, -1) - 2.0 * at(0, -1) - at(1, -1);
    ((across * across + down * down).sqrt() * 320.0 + 0.5) as u8
}

#[kernel(threads = [size.width, size.height])]
pub fn blur_across(image: &[f32], size: Size, result: &mut [f32]) {
    let (x, y) = (global_id(), global_id_y());
    result[y * size.width + x] = blurred(image, size, x, y, (1, 0));
}

#[kernel(threads = [size.width, size.height])]
pub fn blur_down(image: &[f32], size: Size, result: &mut [f32]) {
    let (x, y) = (global_id(), global_id_y());
    result[y * size.width + x] = blurred(image, size, x, y, (0, 1));
}

#[kernel(threads = [size.width, size.height])]
pub fn sobel(image: &[f32], size: Size, result: &mut [u8]) {
    let (x, y) = (global_id(), global_id_y());
    result[y * size.width + x] = edge(image, size, x, y);
}

/// Draws a Julia set, in bands of grey.
#[kernel(threads = [size.width, size.height])]
pub fn draw(size: Size, image: &mut [f32]) {
    let (x, y, scale) = (global_id(), global_id_y(), 2.0 / size.height as f32);
    let mut re = (x as f32 - size.width as f32 / 2.0) * scale;
    let mut im = (y as f32 - size.height as f32 / 2.0) * scale;
    let mut steps = 0;
    while steps < 60 && re * re + im * im < 16.0 {
        (re, im) = (re * re - im * im - 0.8, 2.0 * re * im + 0.156);
        steps += 1;
    }
    image[y * size.width + x] = 0.5 + 0.5 * (steps as f32 * 0.45).cos();
}
