//! What Kernova's compiler and its runtime must agree on. It promises no stable interface: depend on `kernova` instead.
//!
//! The compiler builds a kernel for each [`Schedule`] that a stage of a graph can use. At launch, the runtime asks
//! those schedules in turn for a [`Grid`]. Generated kernels have no bounds checks, so a constant that sizes both an
//! array in a kernel and a grid is written here, once. [`convention`] has the numbers that all kernels share.
//!
//! This crate knows nothing of the compiler's IR, or of tensors and devices.

#![no_std]

pub mod attention;
pub mod convention;
pub mod elementwise;
mod grid;
pub mod matmul;
mod problem;
pub mod reduce;
pub mod scan;
pub mod scatter;
pub mod stencil;
pub mod transpose;

pub use grid::{Grid, Tuning};
pub use problem::{Cores, Gpu, MAX_SPECIALIZED, Problem, Variant};

/// The widest access of a GPU, and the numbers of four and of two bytes that it holds.
pub const VECTOR_BYTES: u32 = 16;
pub const VECTOR: u32 = VECTOR_BYTES / 4;
pub const HALF_VECTOR: u32 = VECTOR_BYTES / 2;
/// The threads of a group that every GPU allows.
pub const GPU_GROUP: u32 = 256;
/// The rows and the columns of a `Fragment`, and the threads that hold one.
pub const FRAGMENT_SIDE: u32 = 16;
pub const FRAGMENT_THREADS: u32 = 32;
/// The lanes of the CPU's widest vectors.
pub const MOST_LANES: u32 = 16;

/// One way to divide a stage's work among threads. Each says what the four [extents](Problem::extents) are.
///
/// The compiler writes a value into a launcher as its `Debug` text, so that must be an expression in the names of [`all`].
pub trait Schedule: Named + core::fmt::Debug {
    /// Whether it is likely to be faster than the schedules after it. Only speed may depend on this, since tests skip it.
    fn pays(&self, _: &Problem) -> bool {
        true
    }

    /// How many results these extents give. With none, nothing is launched.
    fn results(&self, [a, b, ..]: [u64; 4]) -> u64 {
        a.saturating_mul(b)
    }

    /// Nothing, if its kernel would be wrong for this problem, which has some results.
    fn grid(&self, problem: &Problem) -> Option<Grid>;
}

/// Only the list below implements this, so [`NAMES`] misses no schedule.
pub trait Named {
    /// As `plan!` and the profiler show it.
    fn name(&self) -> &'static str;
}

macro_rules! schedules {
    ($($name:literal => $kind:ident::$schedule:ident,)*) => {
        /// The name of each schedule.
        pub const NAMES: &[&str] = &[$($name),*];

        /// Each schedule, and the types of their fields.
        pub mod all {
            $(pub use crate::$kind::$schedule;)*
            pub use crate::matmul::Fallback;
            pub use crate::stencil::{Number::*, WindowAxis, Windows};
        }

        $(impl Named for $kind::$schedule {
            fn name(&self) -> &'static str {
                $name
            }
        })*
    };
}

schedules! {
    "strips" => elementwise::Strips,
    "flat_strips" => elementwise::FlatStrips,
    "thread_per_output" => elementwise::ThreadPerOutput,

    "simd_transpose" => transpose::SimdTranspose,
    "tiled_transpose" => transpose::TiledTranspose,
    "aligned_transpose" => transpose::AlignedTranspose,

    "vector_per_row" => reduce::VectorPerRow,
    "lane_per_row" => reduce::LanePerRow,
    "all_pairs" => reduce::AllPairs,
    "looped_rows" => reduce::LoopedRows,
    "persistent_rows" => reduce::PersistentRows,
    "fused_column_sums" => reduce::FusedColumnSums,
    "column_reduction" => reduce::ColumnReduction,

    "padded_stencil" => stencil::PaddedStencil,
    "padded_filter_gradient" => stencil::PaddedFilterGradient,
    "unrolled_stencil" => stencil::UnrolledStencil,
    "halo_stencil" => stencil::HaloStencil,
    "halo_filter_gradient" => stencil::HaloFilterGradient,

    "packed_matmul" => matmul::PackedMatmul,
    "grouped_matmul" => matmul::GroupedMatmul,
    "short_tile_matmul" => matmul::ShortTileMatmul,
    "small_tile_matmul" => matmul::SmallTileMatmul,
    "large_tile_matmul" => matmul::LargeTileMatmul,
    "cooperative_matmul" => matmul::CooperativeMatmul,
    "mma_matmul" => matmul::MmaMatmul,
    "wgmma_matmul" => matmul::WgmmaMatmul,
    "wide_wgmma_matmul" => matmul::WideWgmmaMatmul,

    "packed_flash_attention" => attention::PackedFlashAttention,
    "simd_decoding" => attention::SimdDecoding,
    "flash_attention" => attention::FlashAttention,
    "cooperative_flash_attention" => attention::CooperativeFlashAttention,
    "mma_flash_attention" => attention::MmaFlashAttention,
    "flash_decoding" => attention::FlashDecoding,

    "serial_scan" => scan::SerialScan,
    "simd_scan" => scan::SimdScan,
    "group_scan" => scan::GroupScan,

    "strip_scatter" => scatter::StripScatter,
    "serial_scatter" => scatter::SerialScatter,
    "atomic_scatter" => scatter::AtomicScatter,
}
