//! Labelled grey pictures: from files in MNIST's IDX format, or drawn on the spot.

use std::io::Read;
use std::path::Path;

use kernova::prelude::*;
use kernova_kernels::ops::threefry;

use crate::Result;

pub struct Pictures {
    pub height: usize,
    pub width: usize,
    pixels: Vec<u8>,
    labels: Vec<u8>,
}

impl Pictures {
    pub fn read(images: &Path, labels: &Path) -> Result<Pictures> {
        let ([count, height, width], pixels) = read_idx(images)?;
        let ([label_count], labels) = read_idx(labels)?;
        if count != label_count {
            return Err(format!("there are {count} pictures but {label_count} labels").into());
        }
        if count < 5 || height.min(width) < 4 {
            return Err(format!("{count} pictures of {width} by {height} are too few or too small").into());
        }
        Ok(Pictures { height, width, pixels, labels })
    }

    /// Rings, squares, diamonds and crosses, of any size and anywhere, on noise.
    pub fn shapes(count: u32, seed: u32) -> Pictures {
        const SIDE: u32 = 16;
        let draw = |picture: u32| {
            let random = move |counter| threefry(seed, 0, picture, counter).0 as f32 / u32::MAX as f32;
            let radius = 3.0 + 3.0 * random(0);
            let [left, top] = [1, 2].map(|counter| radius + (SIDE as f32 - 1.0 - 2.0 * radius) * random(counter));
            (0..SIDE * SIDE).map(move |pixel| {
                let (x, y) = (((pixel % SIDE) as f32 - left).abs(), ((pixel / SIDE) as f32 - top).abs());
                let distance = match picture % 4 {
                    0 => x.hypot(y) - radius,
                    1 => x.max(y) - radius,
                    2 => (x + y - radius) * 0.7,
                    _ => x.min(y).max(x.max(y) - radius),
                };
                (190.0 * (1.0 - distance.abs()).max(0.0) + 65.0 * random(3 + pixel)) as u8
            })
        };
        let (pixels, labels) = ((0..count).flat_map(draw).collect(), (0..count).map(|n| (n % 4) as u8).collect());
        Pictures { height: SIDE as usize, width: SIDE as usize, pixels, labels }
    }

    pub fn count(&self) -> usize {
        self.labels.len()
    }

    pub fn classes(&self) -> usize {
        self.labels.iter().max().map_or(0, |&last| usize::from(last) + 1)
    }

    /// Some pictures, as `[N, 1, H, W]` from 0 to 1, and their labels.
    pub fn batch(&self, device: &Device, picks: &[usize]) -> kernova::Result<(Tensor<f16>, Tensor<u32>)> {
        let area = self.height * self.width;
        let pixels = picks.iter().flat_map(|&pick| &self.pixels[pick * area..][..area]);
        let pixels: Vec<f16> = pixels.map(|&pixel| f16::from_f32(f32::from(pixel) / 255.0)).collect();
        let labels: Vec<u32> = picks.iter().map(|&pick| self.labels[pick].into()).collect();
        let x = Tensor::from_slice(device, &pixels, [picks.len(), 1, self.height, self.width])?;
        Ok((x, Tensor::from_slice(device, &labels, [picks.len()])?))
    }
}

pub fn shuffle(order: &mut [usize], seed: u32, round: u32) {
    order.sort_by_cached_key(|&pick| threefry(seed, 1, round, pick as u32));
}

fn read_idx<const RANK: usize>(path: &Path) -> Result<([usize; RANK], Vec<u8>)> {
    let parsed = std::fs::read(path).map_err(Into::into).and_then(parse_idx);
    parsed.map_err(|error| format!("cannot read {}: {error}", path.display()).into())
}

fn parse_idx<const RANK: usize>(mut bytes: Vec<u8>) -> Result<([usize; RANK], Vec<u8>)> {
    if bytes.starts_with(&[0x1F, 0x8B]) {
        let compressed = std::mem::take(&mut bytes);
        flate2::read::GzDecoder::new(&compressed[..]).read_to_end(&mut bytes)?;
    }
    let rest = bytes.strip_prefix(&[0, 0, 8, RANK as u8]).and_then(|rest| rest.split_at_checked(4 * RANK));
    let (sizes, data) = rest.ok_or(format!("it is not an IDX file of bytes with rank {RANK}"))?;
    let shape = std::array::from_fn(|axis| u32::from_be_bytes(sizes.as_chunks().0[axis]) as usize);
    if shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size)) != Some(data.len()) {
        return Err(format!("its shape is {shape:?}, but it holds {} bytes", data.len()).into());
    }
    Ok((shape, data.to_vec()))
}
