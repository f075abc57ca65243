//! A matrix of weights on a device.

use std::fmt;

use kernova::{AsView, Device, Error, Result, Tensor, bf16, f16};

use super::blocks::{self, BLOCK, PANEL, Scaling};
use super::{Format, floats, repack};
use crate::shape::blame;

/// About the most that one part holds. Every device can bind this much, and the host repacks no more at a time.
const PART_BYTES: usize = 16 << 20;

/// The weights of a linear layer or of an embedding, in an order that suits [`linear`](super::linear).
///
/// It takes as much memory as ggml's bytes do, or up to 3% more, once its rows are rounded up to a multiple of 32.
pub struct Matrix {
    device: Device,
    shape: [usize; 2],
    pub(super) parts: Vec<Part>,
}

/// Consecutive rows of one format.
pub(super) enum Part {
    Blocks(Box<repack::Blocks>, blocks::Layout),
    F32(Tensor<[f32; PANEL]>, floats::Layout),
    F16(Tensor<[f16; PANEL]>, floats::Layout),
    BF16(Tensor<[bf16; PANEL]>, floats::Layout),
}

impl Matrix {
    /// Takes the rows one after another, as ggml stores them. `shape` is `[rows, cols]`, which GGUF lists in reverse.
    pub fn from_ggml(device: &Device, format: Format, bytes: &[u8], [rows, cols]: [usize; 2]) -> Result<Matrix> {
        Matrix::stack(device, &[(format, bytes, rows)], cols).map_err(blame("from_ggml"))
    }

    /// One matrix with the rows of several, each given as its format, its bytes and its number of rows.
    ///
    /// Layers that take the same input, such as those for queries, keys and values, are faster as one.
    pub fn stack(device: &Device, matrices: &[(Format, &[u8], usize)], cols: usize) -> Result<Matrix> {
        matrices.iter().try_for_each(|&(format, bytes, rows)| check(format, bytes, [rows, cols]))?;
        let all_rows = matrices.iter().fold(0usize, |sum, matrix| sum.saturating_add(matrix.2));
        let (mut parts, mut first_row) = (Vec::new(), 0);
        let filled = Vec::from_iter(matrices.iter().filter(|matrix| !matrix.1.is_empty()));
        for alike in filled.chunk_by(|a, b| a.0 == b.0) {
            let (format, row_bytes) = (alike[0].0, alike[0].1.len() / alike[0].2);
            let rows = Vec::from_iter(alike.iter().flat_map(|matrix| matrix.1.chunks(row_bytes)));
            let count = (rows.len() * row_bytes).div_ceil(PART_BYTES);
            for rows in rows.chunks(rows.len().div_ceil(count).next_multiple_of(floats::PAIR)) {
                parts.push(Part::new(
                    device,
                    format,
                    rows,
                    floats::Layout { rows: rows.len(), cols, first_row, all_rows },
                )?);
                first_row += rows.len();
            }
        }
        Ok(Matrix { device: device.clone(), shape: [all_rows, cols], parts })
    }

    /// `[rows, cols]`.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The weights, as `f32[rows, cols]`.
    // Inlining keeps the kernels out of the builds that do not call this.
    #[inline]
    pub fn dequantize(&self) -> Result<Tensor<f32>> {
        if self.parts.is_empty() {
            return Tensor::zeros(&self.device, self.shape);
        }
        let ids = Tensor::from_vec(&self.device, (0..=u32::MAX).take(self.shape[0]).collect(), [self.shape[0]])?;
        self.embedding(&ids).map_err(blame("dequantize"))
    }

    /// The weights of the row for each index, as `f32[.., cols]`. An index that is too large is a fault.
    pub fn embedding(&self, ids: &(impl AsView<u32> + ?Sized)) -> Result<Tensor<f32>> {
        let ids = ids.as_view();
        if self.shape[0] == 0 && !ids.is_empty() {
            return Err(Error::invalid_argument("embedding", "the matrix has no rows"));
        }
        let mut y = Tensor::zeros(&self.device, [ids.shape(), &self.shape[1..]].concat())?;
        let widen = |part: &Part| match *part {
            Part::Blocks(ref it, layout) => {
                blocks::dequantize_rows(&it.words, &it.scales, &it.steps, layout, it.bits, &ids, &mut y)
            }
            Part::F32(ref weights, layout) => floats::widen_rows(weights, layout, &ids, &mut y),
            Part::F16(ref weights, layout) => floats::widen_rows(weights, layout, &ids, &mut y),
            Part::BF16(ref weights, layout) => floats::widen_rows(weights, layout, &ids, &mut y),
        };
        self.parts.iter().try_for_each(widen).map_err(blame("embedding"))?;
        Ok(y)
    }
}

impl fmt::Debug for Matrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Matrix").field("shape", &self.shape).field("device", &self.device).finish_non_exhaustive()
    }
}

impl Part {
    fn new(device: &Device, format: Format, rows: &[&[u8]], layout: floats::Layout) -> Result<Part> {
        let (bits, scaling) = match format {
            Format::F32 => return Ok(Part::F32(repack::floats(device, rows, f32::from_le_bytes)?, layout)),
            Format::F16 => return Ok(Part::F16(repack::floats(device, rows, f16::from_le_bytes)?, layout)),
            Format::BF16 => return Ok(Part::BF16(repack::floats(device, rows, bf16::from_le_bytes)?, layout)),
            Format::Q4_0 => (4, Scaling::Centred),
            Format::Q4_1 => (4, Scaling::WithMin),
            Format::Q4K => (4, Scaling::Shared),
            Format::Q5_0 => (5, Scaling::Centred),
            Format::Q5_1 => (5, Scaling::WithMin),
            Format::Q5K => (5, Scaling::Shared),
            Format::Q6K => (6, Scaling::Shared),
            Format::Q8_0 => (8, Scaling::Centred),
        };
        let floats::Layout { cols, first_row, all_rows, .. } = layout;
        let (blocks, panels) = (cols / BLOCK, rows.len().div_ceil(PANEL));
        let layout = blocks::Layout { scaling, rows: rows.len(), blocks, plane: panels * blocks, first_row, all_rows };
        Ok(Part::Blocks(Box::new(repack::blocks(device, format, bits, rows)?), layout))
    }
}

fn check(format: Format, bytes: &[u8], [rows, cols]: [usize; 2]) -> Result<()> {
    let (len, size, given) = (format.block_len(), format.block_bytes(), bytes.len());
    let needed = (cols / len).checked_mul(rows).and_then(|blocks| blocks.checked_mul(size));
    let reason = match needed {
        _ if cols % len != 0 => format!("{format:?} has blocks of {len} weights, but a row has {cols}"),
        Some(needed) if needed == given => return Ok(()),
        Some(needed) => format!("{format:?} in shape [{rows}, {cols}] takes {needed} bytes, but there are {given}"),
        None => format!("the shape [{rows}, {cols}] is too large"),
    };
    Err(Error::invalid_argument("stack", reason))
}
