//! ggml's formats.

/// How ggml stores a row of weights. A quantized row is a series of blocks, each with small integers and their scales.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Plain `f32`s.
    F32,
    /// Plain `f16`s.
    F16,
    /// Plain `bf16`s.
    BF16,
    /// Blocks of 32 weights of 4 bits, with a scale.
    Q4_0,
    /// The same, with a minimum too.
    Q4_1,
    /// Blocks of 32 weights of 5 bits, with a scale.
    Q5_0,
    /// The same, with a minimum too.
    Q5_1,
    /// Blocks of 32 weights of 8 bits, with a scale.
    Q8_0,
    /// Blocks of 256 weights of 4 bits, with a scale and a minimum for each 32.
    Q4K,
    /// The same, with 5 bits.
    Q5K,
    /// Blocks of 256 weights of 6 bits, with a scale for each 16.
    Q6K,
}

impl Format {
    /// How many weights a block has. The length of a row is a multiple of this.
    pub const fn block_len(self) -> usize {
        match self {
            Format::F32 | Format::F16 | Format::BF16 => 1,
            Format::Q4_0 | Format::Q4_1 | Format::Q5_0 | Format::Q5_1 | Format::Q8_0 => 32,
            Format::Q4K | Format::Q5K | Format::Q6K => 256,
        }
    }

    /// How many bytes a block takes.
    pub const fn block_bytes(self) -> usize {
        match self {
            Format::F32 => 4,
            Format::F16 | Format::BF16 => 2,
            Format::Q4_0 => 18,
            Format::Q4_1 => 20,
            Format::Q5_0 => 22,
            Format::Q5_1 => 24,
            Format::Q8_0 => 34,
            Format::Q4K => 144,
            Format::Q5K => 176,
            Format::Q6K => 210,
        }
    }
}
