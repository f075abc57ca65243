//! `dot4_i8`, in each of the forms that the compiler treats apart.

use kernova::Result;
use kernova::prelude::*;

use crate::devices::with_baseline;

#[kernel]
fn bytes(word: u32) -> [i8; 4] {
    word.to_le_bytes().map(|byte| byte as i8)
}

/// What the kernel computes, on the host too.
#[kernel]
fn forms(a: u32, b: u32, uniform: u32) -> [i32; 10] {
    let [mut nibbles, mut sixes, mut sevens, mut mixed] = [0, -1, i32::MAX, i32::MIN];
    // With the greatest bytes, each of these is longer than sums of 16 bits can hold.
    for k in 0..8 {
        let other = bytes(b.rotate_left(8 * k));
        nibbles = nibbles.wrapping_add(dot4_i8(bytes(a >> 4 & 0x0f0f_0f0f), other));
        nibbles = dot4_i8(other, bytes(a & 0x0f0f_0f0f)).wrapping_add(nibbles);
        sixes = sixes.wrapping_add(dot4_i8(bytes(a & 0x0f0f_0f0f | a >> 2 & 0x3030_3030), other));
        sevens = sevens.wrapping_add(dot4_i8(bytes(uniform & 0x7f7f_7f7f), other));
        mixed = mixed.wrapping_add(dot4_i8(bytes(if k % 2 == 0 { a } else { a & 0x3f3f_3f3f }), other));
    }
    let [first, second, third, fourth] = bytes(a);
    [
        dot4_i8(bytes(a), bytes(b)),
        dot4_i8(bytes(uniform), bytes(b)) + dot4_i8(bytes(uniform), bytes(uniform)),
        dot4_i8([second, first, third, fourth], bytes(b)),
        dot4_i8([first, second, third, bytes(b)[3]], [-128, 127, 0, -1]),
        dot4_i8(bytes((a as i32 >> 1) as u32 & 0xff0f_0f0f), bytes(b >> 8)),
        dot4_i8([-128; 4], [-128; 4]) - first as i32,
        nibbles,
        sixes,
        sevens,
        mixed,
    ]
}

#[kernel]
fn all_forms(a: &[u32], b: &[u32], uniform: u32, out: &mut [[i32; 10]]) {
    out[global_id()] = forms(a[global_id()], b[global_id()], uniform);
}

/// Each thread sums a prefix of its own, and the sum crosses a barrier.
#[kernel(groups = 1, group_size = 64)]
fn prefixes(a: &[[i8; 4]], b: &[[i8; 4]], out: &mut [i32]) {
    let mut tile = shared::<[[i8; 4]; 64]>();
    tile[local_id()] = b[local_id()];
    let mut sum = dot4_i8(a[local_id()], b[local_id()]);
    barrier();
    sum += dot4_i8(a[local_id()], tile[63 - local_id()]);
    for k in 0..local_id() {
        sum += dot4_i8(a[k], tile[k]);
    }
    out[local_id()] = sum;
}

/// The bytes lie side by side for neighbouring threads, at one place for all, and scattered.
#[kernel]
fn from_bytes(x: &[i8], out: &mut [i32]) {
    let four = |at: usize| [x[at], x[at + 1], x[at + 2], x[at + 3]];
    let i = global_id();
    let swapped = [x[i + 1], x[i], x[i + 2], x[i + 3]];
    out[i] =
        dot4_i8(four(4 * i + 1), four(out.len())) + dot4_i8(four(i * i % 101), four(3 * i)) + dot4_i8(swapped, four(2));
}

#[kernel]
fn dot_of_words(a: u32, b: u32) -> i32 {
    dot4_i8(bytes(a), bytes(b))
}

graph! {
    fn row_dots(a: u32[Row, K], b: u32[K]) -> i32[Row] {
        dot_of_words(a, b).sum(K)
    }
}

fn words() -> Vec<u32> {
    let edges = [0, 0x8080_8080, 0x7f7f_7f7f, u32::MAX, 0x807f_807f, 0x7f80_ff01];
    edges.into_iter().chain((1..14u32).map(|seed| seed.wrapping_mul(0x9e37_79b9))).collect()
}

#[test]
fn the_host_multiplies_signed_bytes_exactly() {
    assert_eq!(dot4_i8([-128; 4], [-128; 4]), 65_536);
    assert_eq!(dot4_i8([1, -2, 3, 127], [5, 6, -7, -128]), 5 - 12 - 21 - 127 * 128);
}

#[test]
fn dot_products_of_words_are_exact_on_every_device() -> Result<()> {
    let (a, b): (Vec<u32>, Vec<u32>) =
        words().into_iter().flat_map(|a| words().into_iter().map(move |b| (a, b))).unzip();
    for device in with_baseline() {
        let [left, right] = [&a, &b].map(|words| Tensor::from_slice(&device, words, [words.len()]).unwrap());
        let mut out = Tensor::zeros(&device, [a.len()])?;
        for uniform in [u32::MAX, 0x8080_8080] {
            all_forms(&left, &right, uniform, &mut out)?;
            for ((&a, &b), found) in a.iter().zip(&b).zip(out.to_vec()?) {
                assert_eq!(found, forms(a, b, uniform), "{a:#x} and {b:#x}");
            }
        }
    }
    Ok(())
}

#[test]
fn dot_products_take_arrays_from_tensors_and_shared_memory() -> Result<()> {
    let a = Vec::from_iter(words().into_iter().cycle().take(64).map(bytes));
    let b = Vec::from_iter(words()[..17].iter().cycle().take(64).map(|&word| bytes(word)));
    let own = |at: usize| dot4_i8(a[at], b[at]);
    let wanted = Vec::from_iter((0..64).map(|at| (0..=at).map(own).sum::<i32>() + dot4_i8(a[at], b[63 - at])));
    for device in with_baseline() {
        let mut out = Tensor::zeros(&device, [64])?;
        prefixes(&Tensor::from_slice(&device, &a, [64])?, &Tensor::from_slice(&device, &b, [64])?, &mut out)?;
        assert_eq!(out.to_vec()?, wanted);
    }
    Ok(())
}

#[test]
fn dot_products_take_bytes_at_any_alignment_up_to_the_last() -> Result<()> {
    let x = Vec::from_iter(words().into_iter().flat_map(bytes).cycle().take(4 * 48 + 1));
    let four = |at: usize| [x[at], x[at + 1], x[at + 2], x[at + 3]];
    for device in with_baseline() {
        for len in [37, 48] {
            let mut out = Tensor::zeros(&device, [len])?;
            from_bytes(&Tensor::from_slice(&device, &x, [x.len()])?, &mut out)?;
            let pairs = |i: usize| {
                [(four(4 * i + 1), len), (four(i * i % 101), 3 * i), ([x[i + 1], x[i], x[i + 2], x[i + 3]], 2)]
            };
            let wanted = (0..len).map(|i| pairs(i).into_iter().map(|(a, at)| dot4_i8(a, four(at))).sum::<i32>());
            assert_eq!(out.to_vec()?, Vec::from_iter(wanted));
        }
    }
    Ok(())
}

#[test]
fn a_graph_sums_dot_products() -> Result<()> {
    let (a, b) = (Vec::from_iter(words().into_iter().cycle().take(3 * 40)), words()[3..].repeat(3));
    let wanted = a.chunks(40).map(|row| row.iter().zip(&b).map(|(&a, &b)| dot_of_words(a, b)).sum::<i32>());
    for device in with_baseline() {
        let sums = row_dots(&Tensor::from_slice(&device, &a, [3, 40])?, &Tensor::from_slice(&device, &b[..40], [40])?)?;
        assert_eq!(sums.to_vec()?, Vec::from_iter(wanted.clone()));
    }
    Ok(())
}

#[test]
#[cfg(all(feature = "cuda", feature = "wgpu"))]
fn gpus_get_their_instruction_with_words_left_whole() {
    #[kernel]
    fn eight(a: &[[u32; 2]], b: u32, out: &mut [i32]) {
        out[global_id()] = a[global_id()].iter().map(|&a| dot4_i8(bytes(a), bytes(b))).sum();
    }

    for (source, instruction) in
        [(kernova::cuda_source!(eight), "dp4a"), (kernova::wgsl_source!(eight), "dot4I8Packed")]
    {
        assert!(source.contains(instruction) && source.matches("kn_dot4_i32(").count() >= 3, "{source}");
        assert!(!source.contains("& 255u"), "{source}");
    }
}
