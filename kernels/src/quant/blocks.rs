//! The kernels for quantized weights.
//!
//! Every format is kept as blocks of 32 codes, and a weight is `scale * code + min`. Rows are interleaved in panels, and
//! each thread takes one row. So neighbouring threads read neighbouring words, and no sum crosses threads.

use kernova::prelude::*;

pub(super) use self::code::*;

/// The rows of a panel, whose words fill a cache line and the widest vectors.
pub(super) const PANEL: usize = 16;
/// The weights of a block.
pub(super) const BLOCK: usize = 32;

#[kernel]
mod code {
    use kernova::prelude::*;

    use super::PANEL;

    /// Where the scale and the minimum of a block come from.
    #[derive(Clone, Copy, PartialEq)]
    pub enum Scaling {
        /// It has a scale, and the middle code stands for zero.
        Centred,
        /// It has both.
        WithMin,
        /// Eight blocks share two scales, and each has a step for either.
        Shared,
    }

    /// Some rows of a matrix.
    #[derive(Clone, Copy)]
    pub struct Layout {
        pub scaling: Scaling,
        pub rows: usize,
        /// Of one row.
        pub blocks: usize,
        /// The blocks of all panels.
        pub plane: usize,
        /// Its place in the whole matrix.
        pub first_row: usize,
        pub all_rows: usize,
    }

    /// 32 inputs, rounded to signed bytes.
    #[derive(Clone, Copy)]
    pub struct Inputs {
        codes: [u32; 8],
        scale: f32,
        /// Of the rounded inputs, and then of each half of them.
        sum: f32,
        half_sums: [f32; 2],
        /// With a size that is a power of two, the CPU needs no arithmetic to find a field.
        padding: [u32; 4],
    }

    /// A thread's row. A block of it takes as many words as a code has bits. Each of those is in a plane of its own,
    /// since a processor reads several streams faster than one.
    pub struct Row<'a> {
        pub words: &'a [[u32; PANEL]],
        pub scales: &'a [[f16; PANEL]],
        pub steps: &'a [[i8; PANEL]],
        pub layout: Layout,
        pub bits: usize,
        pub panel: usize,
        pub lane: usize,
    }

    impl Row<'_> {
        /// The codes from `4 * k` on, one in each byte. The first four words have the low four bits, and the others the rest.
        fn codes(&self, block: usize, k: usize) -> u32 {
            let Layout { plane, blocks, .. } = self.layout;
            let word = |at: usize| self.words[at * plane + self.panel * blocks + block][self.lane];
            let low = || word(k / 2) >> (k % 2 * 4) & 0x0f0f_0f0f;
            let to_bit_4 = |word: u32, bit: usize| if bit < 4 { word << (4 - bit) } else { word >> (bit - 4) };
            match self.bits {
                4 => low(),
                5 => low() | to_bit_4(word(4), k) & 0x1010_1010,
                6 => low() | to_bit_4(word(4 + k / 4), k % 4 * 2) & 0x3030_3030,
                _ => word(k),
            }
        }

        /// The scale and the minimum of a block, or with 6 bits of one half of it.
        fn scale_and_min(&self, block: usize, half: usize) -> (f32, f32) {
            let at = self.panel * self.layout.blocks + block;
            let scale = |at: usize| self.scales[at][self.lane].to_f32();
            let step = |which: usize| self.steps[2 * at + which][self.lane] as f32;
            let centred = |scale: f32| (scale, scale * (-1 << (self.bits - 1)) as f32);
            match (self.bits, self.layout.scaling) {
                (8, _) => (scale(at), 0.0),
                (6, _) => centred(scale(at / 8) * step(half)),
                (_, Scaling::Centred) => centred(scale(at)),
                (_, Scaling::WithMin) => (scale(2 * at), scale(2 * at + 1)),
                (_, Scaling::Shared) => (scale(at / 8 * 2) * step(0), -(scale(at / 8 * 2 + 1) * step(1))),
            }
        }

        /// The row's products with `N` inputs, over some of its blocks.
        pub fn products<const N: usize>(&self, x: &[Inputs], inputs: [usize; N], start: usize, end: usize) -> [f32; N] {
            let bytes = |word: u32| word.to_le_bytes().map(|byte| byte as i8);
            let halves = if self.bits == 6 { 2 } else { 1 };
            let mut sums = [0.0; N];
            for block in start..end {
                let input = |n: usize| &x[inputs[n] * self.layout.blocks + block];
                for half in 0..halves {
                    let (scale, min) = self.scale_and_min(block, half);
                    let mut dots = [0; N];
                    for k in 0..8 / halves {
                        let codes = bytes(self.codes(block, 4 * half + k));
                        for n in 0..N {
                            dots[n] += dot4_i8(codes, bytes(input(n).codes[4 * half + k]));
                        }
                    }
                    for n in 0..N {
                        sums[n] = (dots[n] as f32).mul_add(scale * input(n).scale, sums[n]);
                        if self.bits < 8 {
                            sums[n] =
                                min.mul_add(if halves == 1 { input(n).sum } else { input(n).half_sums[half] }, sums[n]);
                        }
                    }
                }
            }
            sums
        }
    }

    /// A NaN or an infinity makes the scale one too, and so all that the block goes into.
    #[kernel]
    pub fn quantize_inputs(x: &[f32], blocks: &mut [Inputs]) {
        let values: [f32; 32] = std::array::from_fn(|at| x[32 * global_id() + at]);
        // The floor keeps the scale and its reciprocal normal.
        let greatest = values.iter().fold(1e-35f32.to_bits(), |bits, value| bits.max(value.abs().to_bits()));
        let (scale, inverse) = (f32::from_bits(greatest) / 127.0, 127.0 / f32::from_bits(greatest));
        let (mut codes, mut sums) = ([0; 8], [0; 2]);
        for at in 0..32 {
            let code = (values[at] * inverse).round_ties_even() as i32;
            codes[at / 4] |= (code as u32 & 0xff) << (at % 4 * 8);
            sums[at / 16] += code;
        }
        let half_sums = [scale * sums[0] as f32, scale * sums[1] as f32];
        blocks[global_id()] =
            Inputs { codes, scale, sum: scale * (sums[0] + sums[1]) as f32, half_sums, padding: [0; 4] };
    }

    /// Each thread gives four weights, if its row is among these.
    #[kernel(threads = [8 * layout.blocks, ids.len()])]
    pub fn dequantize_rows(
        words: &[[u32; PANEL]],
        scales: &[[f16; PANEL]],
        steps: &[[i8; PANEL]],
        layout: Layout,
        bits: usize,
        ids: &[u32],
        y: &mut [f32],
    ) {
        let (at, id) = (global_id(), ids[global_id_y()] as usize);
        assert!(id < layout.all_rows, "there is no row {id}");
        let own = id.wrapping_sub(layout.first_row);
        if own < layout.rows {
            let row = Row { words, scales, steps, layout, bits, panel: own / PANEL, lane: own % PANEL };
            let (scale, min) = row.scale_and_min(at / 8, at % 8 / 4);
            for (byte, code) in row.codes(at / 8, at % 8).to_le_bytes().into_iter().enumerate() {
                y[4 * (global_id_y() * 8 * layout.blocks + at) + byte] = scale * code as i8 as f32 + min;
            }
        }
    }
}

/// The width of the codes must be a literal, for the compiler to know that they are small.
///
/// A block is unpacked once for a tile of inputs. Without VNNI, signed codes take the most work to unpack.
macro_rules! matmuls {
    ($($bits:literal: $one:ident, $many:ident, $tile:tt;)*) => {$(
        /// For one input. Each `span` of blocks gives a row of `y`.
        #[kernel(threads = [PANEL, layout.blocks.div_ceil(span), layout.rows.div_ceil(PANEL)])]
        pub(super) fn $one(
            words: &[[u32; PANEL]], scales: &[[f16; PANEL]], steps: &[[i8; PANEL]], layout: Layout,
            span: usize, x: &[Inputs], y: &mut [f32],
        ) {
            let (lane, split, panel) = (global_id(), global_id_y(), global_id_z());
            let row = Row { words, scales, steps, layout, bits: $bits, panel, lane };
            let [sum] = row.products::<1>(x, [0], split * span, (split * span + span).min(layout.blocks));
            if panel * PANEL + lane < layout.rows {
                y[split * layout.all_rows + layout.first_row + panel * PANEL + lane] = sum;
            }
        }

        #[kernel(threads = [PANEL, count.div_ceil($tile), layout.rows.div_ceil(PANEL)])]
        pub(super) fn $many(
            words: &[[u32; PANEL]], scales: &[[f16; PANEL]], steps: &[[i8; PANEL]], layout: Layout,
            count: usize, x: &[Inputs], y: &mut [f32],
        ) {
            let (lane, tile, panel) = (global_id(), global_id_y(), global_id_z());
            let row = Row { words, scales, steps, layout, bits: $bits, panel, lane };
            let inputs: [usize; $tile] = std::array::from_fn(|n| tile * $tile + n);
            let sums = row.products(x, inputs.map(|input| input.min(count - 1)), 0, layout.blocks);
            for n in 0..$tile {
                if inputs[n] < count && panel * PANEL + lane < layout.rows {
                    y[inputs[n] * layout.all_rows + layout.first_row + panel * PANEL + lane] = sums[n];
                }
            }
        }
    )*};
}

matmuls! {
    4: matvec_4_bits, matmul_4_bits, 4;
    5: matvec_5_bits, matmul_5_bits, 4;
    6: matvec_6_bits, matmul_6_bits, 4;
    8: matvec_8_bits, matmul_8_bits, 8;
}
