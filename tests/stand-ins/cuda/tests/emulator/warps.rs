//! Shuffles, votes, barriers and atomics.

use crate::harness::{groups, noise, open};

/// An expression in `v`, and its value for a lane, given `v` in all 32.
type Case = (&'static str, fn(&[u32], usize) -> u32);

fn mask(test: impl Fn(usize) -> bool) -> u32 {
    (0..32).map(|lane| u32::from(test(lane)) << lane).sum()
}

#[test]
fn warp_collectives_match_their_definitions() {
    let Some(emulator) = open() else { return };
    let cases: &[Case] = &[
        ("__shfl_sync(~0, v, 37)", |v, _| v[5]),
        ("__shfl_sync(~0, v, 3, 8)", |v, lane| v[lane / 8 * 8 + 3]),
        ("__shfl_up_sync(~0, v, 3, 16)", |v, lane| v[if lane % 16 < 3 { lane } else { lane - 3 }]),
        ("__shfl_down_sync(~0, v, 5)", |v, lane| v[if lane + 5 < 32 { lane + 5 } else { lane }]),
        ("__shfl_xor_sync(~0, v, 9)", |v, lane| v[lane ^ 9]),
        ("i % 2 ? __shfl_xor_sync(0xaaaaaaaa, v, 2) : 0", |v, lane| if lane % 2 == 1 { v[lane ^ 2] } else { 0 }),
        ("__ballot_sync(~0, v & 1)", |v, _| mask(|lane| v[lane] & 1 == 1)),
        ("__any_sync(~0, i % 32 == 7) + 2 * __all_sync(~0, i % 32 != 7)", |_, _| 1),
        ("__reduce_add_sync(~0, v)", |v, _| v.iter().fold(0, |sum, v| v.wrapping_add(sum))),
        ("__reduce_min_sync(~0, (int)v)", |v, _| *v.iter().min_by_key(|v| **v as i32).unwrap()),
        ("__reduce_max_sync(0xffffu << (i & 16), v)", |v, lane| *v[lane & 16..][..16].iter().max().unwrap()),
        ("__match_any_sync(~0, v % 3)", |v, lane| mask(|other| v[other] % 3 == v[lane] % 3)),
    ];
    let stores = cases.iter().enumerate().map(|(index, (code, _))| format!("y[{index} * 64 + i] = {code};"));
    let mut next = noise();
    let x: Vec<_> = (0..64).map(|_| next() as u32).collect();
    let body = format!("u32 v = x[i]; {}", String::from_iter(stores));
    let found: Vec<u32> = emulator.run(&body, groups(1, 64), &x, 64 * cases.len());
    for ((code, reference), found) in cases.iter().zip(found.chunks(64)) {
        assert_eq!(found, Vec::from_iter((0..64).map(|i| reference(&x[i & 32..][..32], i % 32))), "{code}");
    }
}

#[test]
fn barriers_order_a_tree_sum_and_count_votes() {
    let Some(emulator) = open() else { return };
    let body = "__shared__ u32 part[100];
        u32 t = threadIdx.x;
        part[t] = x[i];
        for (u32 half = 64; half; half /= 2) {
            __syncthreads();
            if (t < half && t + half < 100) part[t] += part[t + half];
        }
        u32 count = __syncthreads_count(t % 3 == 0), all = __syncthreads_and(t < 100), any = __syncthreads_or(t > 99);
        if (t == 99) ((uint4*)y)[blockIdx.x] = make_uint4(part[0], count, all, any);";
    let found: Vec<u32> = emulator.run(body, groups(2, 100), &Vec::from_iter(0..200u32), 8);
    assert_eq!(found, [(0..100).sum(), 34, 1, 0, (100..200).sum(), 34, 1, 0]);
}

#[test]
fn atomics_lose_no_update() {
    let Some(emulator) = open() else { return };
    let body = "__shared__ float sum;
        if (threadIdx.x == 0) sum = 0;
        __syncthreads();
        atomicAdd(&sum, 0.5f);
        __syncthreads();
        if (threadIdx.x == 0) atomicAdd((float*)y, sum);
        atomicMin((int*)y + 1, 20 - (int)i);
        atomicXor(y + 2, i * i);
        atomicInc(y + 3, 6);
        for (u32 old = 0, seen; (seen = atomicCAS(y + 4, old, old + 3)) != old;) old = seen;
        asm(\"red.global.max.u32 [%0], %1;\" :: \"l\"(y + 5), \"r\"(i));";
    let squares = (0..150).fold(0, |all, i| all ^ (i * i));
    let wanted = [75f32.to_bits(), -129i32 as u32, squares, 150 % 7, 450, 149];
    assert_eq!(emulator.run::<u32, u32>(body, groups(3, 50), &[0], 6), wanted);
}
