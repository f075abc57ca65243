//! Planted bugs, each of which must give a sticky error and one line that explains it.

use cudarc::driver::sys::CUresult::{self, *};
use cudarc::driver::{CudaContext, DriverError, LaunchConfig, PushKernelArg, result};

use crate::harness::{Emulator, capability, compile, groups, in_child};

fn check(status: CUresult, message: &str, bug: impl FnOnce(&Emulator) -> Result<(), DriverError>) {
    check_on(&capability(), status, message, bug);
}

pub fn check_on(sm: &str, status: CUresult, message: &str, bug: impl FnOnce(&Emulator) -> Result<(), DriverError>) {
    let printed = in_child(sm, |emulator| {
        assert_eq!(bug(emulator), Err(DriverError(status)));
        assert_eq!(result::ctx::synchronize(), Err(DriverError(status)), "the error is not sticky");
    });
    let Some(printed) = printed else { return };
    assert!(printed.lines().count() == 1 && printed.contains(message), "{printed}");
}

/// `x` and `y` have 64 elements each, and `x` holds its own indices.
fn run(emulator: &Emulator, config: LaunchConfig, body: &str) -> Result<(), DriverError> {
    let function = emulator.load(compile("u32", "u32", "", body))?;
    emulator.launch::<u32, u32>(&function, config, &Vec::from_iter(0..64), 64).map(|_| ())
}

macro_rules! planted {
    ($($name:ident: $body:literal => $status:ident, $message:literal;)*) => {$(
        #[test]
        fn $name() {
            check($status, $message, |emulator| run(emulator, groups(1, 64), $body));
        }
    )*};
}

planted! {
    a_store_past_the_end_fails: "y[i + 1] = 1;"
        => CUDA_ERROR_ILLEGAL_ADDRESS,
        "offset 256 of a global allocation of 256 bytes (kernel `test`, group [0, 0, 0], thread [63, 0, 0]";
    a_load_before_the_start_fails: "y[i] = x[(int)i - 1];"
        => CUDA_ERROR_ILLEGAL_ADDRESS, "4 bytes at offset -4 of a global allocation";
    one_shared_array_cannot_spill_into_the_next:
        "__shared__ volatile u32 a[63], b[64]; a[i] = 1; b[i] = 2;"
        => CUDA_ERROR_ILLEGAL_ADDRESS, "offset 252 of shared";
    dynamic_shared_memory_has_only_the_launchs_size: "extern __shared__ u32 d[]; d[i] = 1;"
        => CUDA_ERROR_ILLEGAL_ADDRESS, "`dynamic memory`, which has 0 bytes";
    a_local_overrun_fails: "volatile u32 a[63]; a[x[i]] = 1;"
        => CUDA_ERROR_ILLEGAL_ADDRESS, "offset 252 of local";
    a_read_past_a_parameter_fails: r#"asm("ld.param.u32 %0, [test_param_0+8];" : "=r"(y[i]));"#
        => CUDA_ERROR_ILLEGAL_ADDRESS, "offset 8 of param `test_param_0`";
    a_misaligned_vector_fails: "*(uint4*)(y + 2) = *(uint4*)x;"
        => CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned access: 16 bytes";
    a_barrier_that_some_threads_skip_fails: "if (x[i] >= 40) return; __syncthreads(); y[i] = 1;"
        => CUDA_ERROR_LAUNCH_FAILED, "only 40 of the group's 64 threads";
    two_barriers_do_not_make_one:
        r#"if (i < 32) asm volatile("bar.sync 0;"); else asm volatile("barrier.sync 0;");"#
        => CUDA_ERROR_LAUNCH_FAILED, "only 32 of the group's 64 threads";
    a_shuffle_that_names_exited_lanes_fails: "if (x[i] < 60) y[i] = __shfl_xor_sync(~0, i, 1);"
        => CUDA_ERROR_ILLEGAL_INSTRUCTION, "absent lanes: 0xf0000000";
    a_shuffle_that_names_lanes_at_a_barrier_fails:
        "if (x[i] < 60) y[i] = __shfl_xor_sync(~0, i, 1); __syncthreads();"
        => CUDA_ERROR_ILLEGAL_INSTRUCTION, "0xf0000000 never reach";
    a_mask_without_the_own_lane_fails: "y[i] = __ballot_sync(1, i);"
        => CUDA_ERROR_ILLEGAL_INSTRUCTION, "own lane";
    a_trap_fails: "if (x[i] == 9) __trap();"
        => CUDA_ERROR_LAUNCH_FAILED, "trapped (kernel `test`, group [0, 0, 0], thread [9, 0, 0]";
    an_unknown_instruction_fails_even_where_it_never_runs: r#"if (x[i] == 99) asm volatile("brkpt;");"#
        => CUDA_ERROR_INVALID_PTX, "`brkpt`: unknown instruction";
    an_unknown_modifier_fails: r#"asm("min.relu.s32 %0, %1, 3;" : "=r"(y[i]) : "r"(i));"#
        => CUDA_ERROR_INVALID_PTX, "unknown modifier `.relu`";
}

#[test]
fn a_group_of_too_many_threads_is_refused() {
    let config = LaunchConfig { block_dim: (64, 32, 1), ..groups(1, 1) };
    check(CUDA_ERROR_INVALID_VALUE, "has over 1024 threads", |emulator| run(emulator, config, ""));
}

#[test]
fn a_grid_that_is_too_tall_is_refused() {
    let config = LaunchConfig { grid_dim: (1, 65536, 1), ..groups(1, 1) };
    check(CUDA_ERROR_INVALID_VALUE, "the grid [1, 65536, 1]", |emulator| run(emulator, config, ""));
}

#[test]
fn large_dynamic_shared_memory_must_be_asked_for() {
    let config = LaunchConfig { shared_mem_bytes: 49153, ..groups(1, 1) };
    check(CUDA_ERROR_INVALID_VALUE, "are over 49152", |emulator| run(emulator, config, ""));
}

#[test]
fn a_use_after_free_fails() {
    check(CUDA_ERROR_ILLEGAL_ADDRESS, "use after free", |emulator| {
        let function = emulator.load(compile("u32", "u32", "", "y[i] = 1;"))?;
        // SAFETY: the emulator catches the kernel's access to the freed memory.
        unsafe {
            let freed = result::malloc_sync(4)?;
            result::free_sync(freed)?;
            emulator.stream.launch_builder(&function).arg(&freed).arg(&freed).launch(groups(1, 1)).unwrap();
        }
        let crashed = emulator.stream.synchronize();
        assert_eq!(CudaContext::new_non_primary(0, 0).map(drop), crashed, "a new context forgets the error");
        crashed
    });
}
