//! What the library's CUDA code does, as far as it shows without a GPU: the emulator counts its memory
//! traffic, and NVIDIA's assembler refuses it if it spills. `docs/reference/performance.md` has the figures.

mod arithmetic;
mod attention;
mod bench;
mod everything;
mod fragments;
mod others;
mod products;
mod streams;
mod windows;

use kernova::{Result, bf16, f16};
use test_support::{child, devices};

use self::bench::Bench;

macro_rules! suites {
    ($($suite:ident::$check:ident as $test:ident[$($ty:ty),*];)*) => {
        $(#[test]
        fn $test() -> Result<()> {
            let Some(bench) = Bench::open() else { return Ok(()) };
            $($suite::$check::<$ty>(&bench)?;)*
            Ok(())
        })*

        /// The emulator takes its architecture from the environment, so this needs a process of its own.
        #[test]
        fn all_of_it_holds_for_sm_90() -> Result<()> {
            let Some(bench) = Bench::open() else { return Ok(()) };
            if child::role().is_none() {
                print!("{}", child::run("sm_90", &[("KERNOVA_EMULATOR_SM", &"90")]).0);
                return Ok(());
            }
            assert_eq!(bench.device.info().compute_capability, Some((9, 0)));
            $($($suite::$check::<$ty>(&bench)?;)*)*
            Ok(())
        }
    };
}

suites! {
    streams::elementwise as elementwise_work_moves_each_byte_once[f32, f16];
    streams::rows as a_row_that_fits_is_read_once[f32, f16];
    streams::reductions as reductions_read_each_byte_once[f32, f16];
    streams::transposes as transposes_move_each_byte_once[f32, f16];
    streams::optimizers as optimizers_move_each_byte_once[f32];
    products::one_row as a_product_with_one_row_reads_its_weights_once[f32, f16];
    products::one_column as a_product_with_one_column_needs_no_tiles[f32, f16];
    products::registers as products_of_f32_reuse_what_they_load[f32];
    products::few_rows as products_of_few_rows_fill_their_tiles[f32, f16];
    products::tensor_cores as products_of_halves_use_tensor_cores[f16, bf16];
    attention::tensor_cores as attention_of_halves_reads_only_what_it_sees[f16];
    attention::gathers as attention_gathers_whole_vectors[f16];
    attention::gradients as the_gradients_of_attention_skip_what_is_hidden[f32, f16];
    attention::one_query as one_query_reads_its_cache_once[f32, f16];
    windows::pooling as pooling_moves_each_byte_once[f32, f16];
    windows::overlapping as overlapping_windows_load_only_their_halo_again[f32, f16];
    others::layers as the_other_layers_keep_to_registers[f32, f16];
}
