//! Turns ggml's rows into the panels that the kernels read. No weight changes.

use std::array::from_fn;

use kernova::{Device, Element, Result, Tensor, f16};

use super::Format;
use super::blocks::{BLOCK, PANEL};
use super::floats::PAIR;

/// The tensors of a [`Row`](super::blocks::Row).
pub(super) struct Blocks {
    pub bits: usize,
    pub words: Tensor<[u32; PANEL]>,
    pub scales: Tensor<[f16; PANEL]>,
    pub steps: Tensor<[i8; PANEL]>,
}

/// One row, in the order in which a panel has it.
#[derive(Default)]
struct Row {
    words: Vec<u32>,
    scales: Vec<f16>,
    steps: Vec<i8>,
}

pub(super) fn blocks(device: &Device, format: Format, bits: usize, rows: &[&[u8]]) -> Result<Blocks> {
    let (mut words, mut scales, mut steps) = (Vec::new(), Vec::new(), Vec::new());
    let panels = rows.len().div_ceil(PANEL);
    for (number, bytes) in rows.iter().enumerate() {
        let (mut row, panel, lane) = (Row::default(), number / PANEL, number % PANEL);
        bytes.chunks_exact(format.block_bytes()).for_each(|block| row.push(format, block));
        for plane in 0..bits {
            let own = row.words[plane..].iter().step_by(bits).copied();
            interleave(&mut words, bits * panels, plane * panels + panel, lane, own, 0);
        }
        interleave(&mut scales, panels, panel, lane, row.scales.into_iter(), f16::ZERO);
        interleave(&mut steps, panels, panel, lane, row.steps.into_iter(), 0);
    }
    Ok(Blocks { bits, words: upload(device, words)?, scales: upload(device, scales)?, steps: upload(device, steps)? })
}

pub(super) fn floats<T: Element, const BYTES: usize>(
    device: &Device,
    rows: &[&[u8]],
    from_bytes: impl Fn([u8; BYTES]) -> T,
) -> Result<Tensor<[T; PANEL]>> {
    let (mut weights, pairs) = (Vec::new(), rows.len().div_ceil(PAIR));
    for (number, bytes) in rows.iter().enumerate() {
        let row = bytes.as_chunks().0.iter().map(|&bytes| from_bytes(bytes));
        let panel = number / PANEL % 2 * pairs + number / PAIR;
        interleave(&mut weights, 2 * pairs, panel, number % PANEL, row, from_bytes([0; BYTES]));
    }
    upload(device, weights)
}

/// Puts a row in a lane of one panel. The first call makes room for all `panels`.
fn interleave<T: Copy>(
    all: &mut Vec<[T; PANEL]>,
    panels: usize,
    panel: usize,
    lane: usize,
    row: impl ExactSizeIterator<Item = T>,
    zero: T,
) {
    all.resize(panels * row.len(), [zero; PANEL]);
    all[panel * row.len()..].iter_mut().zip(row).for_each(|(lanes, value)| lanes[lane] = value);
}

/// A vector is copied on the CPU too, since it is not aligned to cache lines.
fn upload<T: Element>(device: &Device, values: Vec<T>) -> Result<Tensor<T>> {
    Tensor::from_slice(device, &values, [values.len()])
}

impl Row {
    /// Adds one of ggml's blocks.
    fn push(&mut self, format: Format, block: &[u8]) {
        match format {
            Format::Q4_0 | Format::Q4_1 | Format::Q5_0 | Format::Q5_1 => {
                // One or two scales, a word of fifth bits if there are any, and the nibbles.
                let has_fifth = matches!(format, Format::Q5_0 | Format::Q5_1);
                let (head, nibbles) = block.split_at(block.len() - 16);
                let (scales, fifth) = head.split_at(head.len() - if has_fifth { 4 } else { 0 });
                let fifth = fifth.try_into().map_or(0, u32::from_le_bytes);
                self.push_scales(scales);
                let code = |at: usize| nibbles[at % 16] >> (at / 16 * 4) & 15 | ((fifth >> at & 1) as u8) << 4;
                self.push_codes(4 + usize::from(has_fifth), from_fn(code));
            }
            Format::Q8_0 => {
                self.push_scales(&block[..2]);
                self.words.extend(block[2..].as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)));
            }
            Format::Q4K | Format::Q5K => {
                // Two scales, sixteen steps of 6 bits, 32 bytes of fifth bits if there are any, and the nibbles.
                let (steps, (fifth, nibbles)) = (&block[4..16], block[16..].split_at(block.len() - 16 - 128));
                self.push_scales(&block[..4]);
                for part in 0..8 {
                    self.steps.extend([0, 1].map(|which| match part {
                        0..4 => steps[4 * which + part] & 63,
                        _ => steps[4 + part] >> (4 * which) & 15 | steps[4 * which + part - 4] >> 6 << 4,
                    } as i8));
                    let low = |at: usize| nibbles[part / 2 * 32 + at] >> (part % 2 * 4) & 15;
                    let high = |at: usize| fifth.get(at).map_or(0, |bits| bits >> part & 1);
                    self.push_codes(4 + usize::from(!fifth.is_empty()), from_fn(|at| low(at) | high(at) << 4));
                }
            }
            Format::Q6K => {
                // The nibbles, 64 bytes of the two high bits, sixteen signed steps, and a scale.
                self.steps.extend(block[192..208].iter().map(|&step| step as i8));
                self.push_scales(&block[208..]);
                for (half, part) in (0..8).map(|part| (part / 4, part % 4)) {
                    let low = |at: usize| block[half * 64 + part % 2 * 32 + at] >> (part / 2 * 4) & 15;
                    let high = |at: usize| block[128 + half * 32 + at] >> (2 * part) & 3;
                    self.push_codes(6, from_fn(|at| low(at) | high(at) << 4));
                }
            }
            Format::F32 | Format::F16 | Format::BF16 => unreachable!("floats have no blocks"),
        }
    }

    fn push_scales(&mut self, bytes: &[u8]) {
        self.scales.extend(bytes.as_chunks().0.iter().map(|&bytes| f16::from_le_bytes(bytes)));
    }

    fn push_codes(&mut self, bits: usize, codes: [u8; BLOCK]) {
        let mut words = [0; 6];
        for (k, &four) in codes.as_chunks().0.iter().enumerate() {
            let (four, high_at) = (u32::from_le_bytes(four), k * (bits - 4));
            words[k / 2] |= (four & 0x0f0f_0f0f) << (k % 2 * 4);
            words[4 + high_at / 8] |= (four >> 4 & 0x0303_0303) << (high_at % 8);
        }
        self.words.extend(&words[..bits]);
    }
}
