//! Control flow, calls, tables and the state spaces.

use cudarc::driver::LaunchConfig;
use cudarc::nvrtc::Ptx;

use crate::harness::{compile, groups, open};

#[test]
fn every_thread_of_a_three_dimensional_launch_runs_once() {
    let Some(emulator) = open() else { return };
    let body = "u32 group = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        u32 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x, lane;
        asm(\"mov.u32 %0, %%laneid;\" : \"=r\"(lane));
        y[group * 105 + thread] += 1 + lane;";
    let config = LaunchConfig { grid_dim: (2, 3, 4), block_dim: (5, 7, 3), shared_mem_bytes: 0 };
    let wanted: Vec<u32> = (0..24 * 105).map(|index| 1 + index % 105 % 32).collect();
    assert_eq!(emulator.run::<u32, u32>(body, config, &[0], wanted.len()), wanted);
}

#[test]
fn calls_take_structs_and_generic_pointers_to_every_space() {
    let Some(emulator) = open() else { return };
    let items = "struct Pair { double total; signed char step; };
        __constant__ int table[4] = {1, -2, 3};
        __device__ int seven = 7;
        __device__ int* to_seven = &seven;
        __device__ __noinline__ Pair add(Pair pair, const int* value) {
            __syncthreads();
            pair.total += *value + pair.step;
            return pair;
        }";
    let body = "extern __shared__ int dynamic[];
        int local[8];
        for (int k = 0; k < 8; k++) local[k] = x[k] * i;
        dynamic[i] = 100 * i;
        Pair pair = add({0.0, -1}, &dynamic[63 - i]);
        y[i] = add(add(add(pair, &local[i % 8]), &table[i % 4]), to_seven).total;";
    let function = emulator.load(compile("int", "int", items, body)).unwrap();
    let config = LaunchConfig { shared_mem_bytes: 256, ..groups(1, 64) };
    let found: Vec<i32> = emulator.launch(&function, config, &[0, 1, 2, 3, 4, 5, 6, 7], 64).unwrap();
    let wanted = (0..64).map(|i| 100 * (63 - i) + i % 8 * i + [1, -2, 3, 0][i as usize % 4] + 7 - 4);
    assert_eq!(found, Vec::from_iter(wanted));
}

#[test]
fn lanes_leave_a_loop_one_by_one_and_reconverge_after_it() {
    let Some(emulator) = open() else { return };
    let body = "u32 n = x[i], steps = 0;
        while (n != 1) { if (n % 2) n = 3 * n + 1; else n /= 2; steps++; }
        y[2 * i] = steps; y[2 * i + 1] = __activemask();";
    let x: Vec<u32> = (1..=64).collect();
    let steps = |&n| std::iter::successors(Some(n), |&n| (n != 1).then(|| if n % 2 == 1 { 3 * n + 1 } else { n / 2 }));
    let wanted: Vec<_> = x.iter().flat_map(|n: &u32| [steps(n).count() as u32 - 1, u32::MAX]).collect();
    assert_eq!(emulator.run::<u32, u32>(body, groups(1, 64), &x, 128), wanted);
}

#[test]
fn an_indexed_branch_reconverges_even_when_its_targets_follow_the_join() {
    let Some(emulator) = open() else { return };
    let ptx = ".version 8.0\n.target sm_80\n.address_size 64
        .visible .entry test(.param .u64 x, .param .u64 y) {
            .reg .b32 %r<4>; .reg .b64 %rd<2>;
            mov.u32 %r0, %tid.x; rem.u32 %r1, %r0, 3;
            cases: .branchtargets zero, one, two;
            brx.idx %r1, cases;
            zero: mov.u32 %r2, 10;
            join: activemask.b32 %r3;
            ld.param.u64 %rd0, [y]; mad.wide.u32 %rd1, %r0, 8, %rd0;
            st.global.v2.u32 [%rd1], {%r2, %r3};
            ret;
            one: mov.u32 %r2, 20; bra join;
            two: mov.u32 %r2, 30; bra join;
        }";
    let function = emulator.load(Ptx::from_src(ptx)).unwrap();
    let wanted: Vec<u32> = (0..32).flat_map(|i| [10 + i % 3 * 10, u32::MAX]).collect();
    assert_eq!(emulator.launch::<u32, u32>(&function, groups(1, 32), &[0], 64).unwrap(), wanted);
}

#[test]
fn a_thread_may_spin_until_a_later_one_acts() {
    let Some(emulator) = open() else { return };
    let body = "if (i == 0) { while (atomicAdd(y, 0) != 2) {} y[1] = 5; } else if (i == 1 || i == 63) atomicAdd(y, 1);";
    assert_eq!(emulator.run::<u32, u32>(body, groups(1, 64), &[0], 2), [2, 5]);
}
