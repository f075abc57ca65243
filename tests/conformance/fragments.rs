//! `Fragment`, with each device's matrix instructions and without them.

use std::array::from_fn;

use kernova::prelude::*;
use kernova::{Error, Result};
use test_support::child;

use crate::devices::with_baseline;

fn devices() -> impl Iterator<Item = Device> {
    with_baseline().chain([Device::open("sanitizer").unwrap()])
}

/// Small whole numbers, so that every product and sum is exact in any order.
fn numbers(seed: usize, len: usize) -> Vec<f64> {
    (0..len).map(|at| ((at * at + seed * (at + 3)) % 13) as f64 - 6.0).collect()
}

fn upload<T: Float>(device: &Device, values: &[f64]) -> Result<Tensor<T>> {
    Tensor::from_vec(device, values.iter().map(|&value| T::from_f64(value)).collect(), [values.len()])
}

fn download<T: Float>(tensor: &Tensor<T>) -> Result<Vec<f64>> {
    Ok(tensor.to_vec()?.into_iter().map(T::to_f64).collect())
}

type Matrix = [[f64; 16]; 16];

fn matrix(values: &[f64], [down, across]: [usize; 2]) -> Matrix {
    from_fn(|r| from_fn(|c| values[r * down + c * across]))
}

fn times(a: Matrix, b: Matrix) -> Matrix {
    from_fn(|r| from_fn(|c| (0..16).map(|k| a[r][k] * b[k][c]).sum()))
}

fn each(a: Matrix, b: Matrix, f: impl Fn(f64, f64) -> f64) -> Matrix {
    from_fn(|r| from_fn(|c| f(a[r][c], b[r][c])))
}

fn flat(matrices: &[Matrix]) -> Vec<f64> {
    matrices.as_flattened().as_flattened().to_vec()
}

#[kernel(groups = [cols / 32, out.len() / cols / 16], group_size = 64)]
fn dense<T: Float>(left: &[T], right: &[T], depth: usize, stride: usize, cols: usize, out: &mut [f32]) {
    let (row, col) = (group_id_y() * 16, (group_id() * subgroup_count() + subgroup_id()) * 16);
    let mut sum = Fragment::<f32>::zeros();
    for k in (0..depth).step_by(16) {
        let a = Fragment::<T>::load(&left[row * stride + k..], stride);
        let b = Fragment::<T>::load_transposed(&right[col * stride + k..], stride);
        sum = a.mul_add(b, sum);
    }
    sum.map(|value| value.max(0.0)).store(&mut out[row * cols + col..], cols);
}

fn check_dense<T: Float>(device: &Device) -> Result<()> {
    // Rows and views that are aligned, and ones that are not.
    for (depth, stride, skipped) in [(48, 48, 0), (32, 35, 0), (16, 18, 1), (0, 16, 0)] {
        let (a, b, mut out) =
            (numbers(1, 33 * stride), numbers(2, 65 * stride), upload::<f32>(device, &[7.0; 32 * 64 + 1])?);
        let (left, right) = (upload::<T>(device, &a)?, upload::<T>(device, &b)?);
        dense(
            &left.narrow(0, skipped..)?,
            &right,
            depth,
            stride,
            64,
            &mut out.narrow_mut(0, skipped..skipped + 32 * 64)?,
        )?;
        let sum =
            |at: usize| (0..depth).map(|k| a[skipped + at / 64 * stride + k] * b[at % 64 * stride + k]).sum::<f64>();
        let mut expected: Vec<f64> = (0..32 * 64).map(|at| sum(at).max(0.0)).collect();
        expected.insert(if skipped == 0 { expected.len() } else { 0 }, 7.0);
        assert_eq!(download(&out)?, expected, "{} with a stride of {stride}", std::any::type_name::<T>());
    }
    Ok(())
}

#[test]
fn products_are_right_in_each_type() -> Result<()> {
    for device in devices() {
        check_dense::<f16>(&device)?;
        check_dense::<bf16>(&device)?;
        check_dense::<f32>(&device)?;
        if device.info().features.f64 {
            check_dense::<f64>(&device)?;
        }
    }
    Ok(())
}

const LINE: usize = 24;

#[kernel]
#[derive(Clone, Copy)]
struct Pair {
    plain: Fragment<f16>,
    transposed: Fragment<f16>,
}

#[kernel]
fn both_ways(from: &[f16], stride: usize) -> Pair {
    Pair { plain: Fragment::load(from, stride), transposed: Fragment::load_transposed(from, stride) }
}

/// Each layout in each role, from shared memory that is aligned and from some that is not.
#[kernel(groups = 1, group_size = 32)]
fn roles(x: &[f16], out: &mut [f32], halves: &mut [f16]) {
    let mut tile = shared::<[f16; 17 * LINE]>();
    for at in (local_id()..17 * LINE).step_by(32) {
        tile[at] = x[at];
    }
    barrier();
    let (a, b, zeros) = (both_ways(&tile[8..], LINE), both_ways(&tile[3..], LINE + 1), Fragment::zeros());
    let (c, d) = (both_ways(&tile[..], 16), both_ways(&tile[LINE..], 0));
    a.plain.mul_add(c.plain, zeros).store(out, 16);
    a.transposed.mul_add(c.transposed, zeros).store(&mut out[256..], 16);
    b.plain.mul_add(b.transposed, zeros).store(&mut out[512..], 16);
    // One fragment on both sides, a result as a factor, and a right factor that was computed.
    let square = b.plain.mul_add(b.plain, zeros);
    let small = square.map(|value| f16::from_f32(value % 7.0));
    small.mul_add(d.transposed.map(|value| value + f16::ONE), square).store(&mut out[768..], 16);
    a.plain.mul_add(small, Fragment::zeros().mul_add(c.plain, zeros)).store(&mut out[1024..], 16);
    c.transposed.store(halves, 16);
    c.plain.zip_with(d.plain, |c, d| c - d).store(&mut halves[256..], 16);
}

#[test]
fn a_fragment_can_play_any_part() -> Result<()> {
    let x = numbers(3, 17 * LINE);
    let both = |start: usize, stride| [[stride, 1], [1, stride]].map(|steps| matrix(&x[start..], steps));
    let (a, b, c, d) = (both(8, LINE), both(3, LINE + 1), both(0, 16), both(LINE, 0));
    let square = times(b[0], b[0]);
    let (small, raised) = (each(square, square, |value, _| value % 7.0), each(d[1], d[1], |value, _| value + 1.0));
    let again = each(times(small, raised), square, |product, sum| product + sum);
    for device in devices() {
        let (mut out, mut halves) = (Tensor::zeros(&device, [5 * 256])?, Tensor::zeros(&device, [2 * 256])?);
        roles(&upload(&device, &x)?, &mut out, &mut halves)?;
        assert_eq!(
            download(&out)?,
            flat(&[times(a[0], c[0]), times(a[1], c[1]), times(b[0], b[1]), again, times(a[0], small)])
        );
        assert_eq!(download(&halves)?, flat(&[c[1], each(c[0], d[0], |c, d| c - d)]));
    }
    Ok(())
}

const WARP: usize = 32;

/// Fragments are values: they are copied, swapped, chosen and kept in arrays. Each subgroup goes its own way.
#[kernel(groups = 1, group_size = [2 * WARP, 2])]
fn values<T: Float>(x: &[T], y: &[T], turns: usize, out: &mut [f32]) {
    let own = local_id_y() * 2 + local_id() / WARP;
    let source = if turns % 2 == 1 { x } else { y };
    let factors: [Fragment<T>; 3] = std::array::from_fn(|at| Fragment::load(&source[at * 256..], 16));
    let (mut older, mut newer) = (Fragment::<f32>::zeros(), factors[own % 3].map(T::to_f32));
    let mut kept = [older; 2];
    for turn in 0..turns {
        let right = if (own + turn).is_multiple_of(2) { factors[0] } else { factors[2] };
        let next = factors[turn % 3].mul_add(right, older);
        (older, newer) = (newer, next);
        let before = kept[0];
        kept[0] = older;
        if own == turn {
            kept[1] = before;
        }
    }
    // It loads what it has just stored.
    newer.store(&mut out[own * 512..], 16);
    let stored = Fragment::load(&out[own * 512..], 16);
    stored.zip_with(kept[1], |a, b| a - b).store(&mut out[own * 512 + 256..], 16);
}

fn check_values<T: Float>(device: &Device) -> Result<()> {
    let (x, y, zeros) = (numbers(4, 768), numbers(5, 768), [[0.0; 16]; 16]);
    for turns in [0, 3, 4] {
        let factors: [Matrix; 3] = from_fn(|at| matrix(&[&y, &x][turns % 2][at * 256..], [16, 1]));
        let expected = (0..4).flat_map(|own| {
            let (mut older, mut newer, mut kept) = (zeros, factors[own % 3], [zeros; 2]);
            for turn in 0..turns {
                (older, newer) =
                    (newer, each(times(factors[turn % 3], factors[(own + turn) % 2 * 2]), older, |a, b| a + b));
                kept = [older, kept[usize::from(own != turn)]];
            }
            [newer, each(newer, kept[1], |a, b| a - b)]
        });
        let mut out = Tensor::zeros(device, [4 * 512])?;
        values::<T>(&upload(device, &x)?, &upload(device, &y)?, turns, &mut out)?;
        assert_eq!(download(&out)?, flat(&expected.collect::<Vec<_>>()), "after {turns} turns");
    }
    Ok(())
}

#[test]
fn fragments_are_values() -> Result<()> {
    devices().try_for_each(|device| check_values::<f16>(&device).and(check_values::<f32>(&device)))
}

#[kernel(groups = 1, group_size = 64)]
fn subgroups(x: &[f16], sums: &mut [f32], out: &mut [[u32; 6]]) {
    let own = local_id() as u32 * 3 % 7;
    let picked = subgroup_shuffle(local_id() / 16, 17);
    let a = Fragment::load(&x[picked * 16..], 16);
    a.mul_add(a, Fragment::zeros()).store(&mut sums[subgroup_id() * 256..], 16);
    let place = (subgroup_size() * 10_000 + subgroup_count() * 1000 + subgroup_id() * 100 + subgroup_lane()) as u32;
    out[local_id()] =
        [place, subgroup_sum(own), subgroup_max(own), subgroup_shuffle_xor(own, 21), picked as u32, group_sum(own)];
}

#[test]
fn beside_fragments_a_subgroup_has_32_threads() -> Result<()> {
    let (x, own) = (numbers(6, 304), |thread: u32| thread * 3 % 7);
    let expected = (0..64).map(|thread| {
        let (id, all) = (thread / 32, (0..64).map(own).sum());
        let members = || (32 * id..32 * id + 32).map(own);
        [322_000 + id * 100 + thread % 32, members().sum(), members().max().unwrap(), own(thread ^ 21), 2 * id + 1, all]
    });
    let squares = [16, 48].map(|start| matrix(&x[start..], [16, 1])).map(|a| times(a, a));
    for device in devices() {
        let (mut sums, mut out) = (Tensor::zeros(&device, [512])?, Tensor::zeros(&device, [64])?);
        subgroups(&upload(&device, &x)?, &mut sums, &mut out)?;
        assert_eq!((out.to_vec()?, download(&sums)?), (expected.clone().collect(), flat(&squares)));
    }
    Ok(())
}

#[test]
fn halves_keep_their_range_and_sums_have_that_of_f32() -> Result<()> {
    let mut a = vec![0.0; 32 * 16];
    (a[0], a[16], a[32], a[48]) = (65504.0, 2f64.powi(-24), f64::INFINITY, f64::NAN);
    for device in devices() {
        let (x, mut out) = (upload::<f16>(&device, &a)?, Tensor::zeros(&device, [16 * 32])?);
        dense(&x, &x, 16, 16, 32, &mut out)?;
        let found = download(&out)?;
        assert_eq!(
            [found[0], found[1], found[2], found[33], found[3]],
            [65504.0 * 65504.0, 65504.0 * a[16], a[32], 2f64.powi(-48), 0.0]
        );
    }
    Ok(())
}

/// Only the second subgroup uses the arguments.
#[kernel(groups = 1, group_size = 64)]
fn reach(x: &[f16], [start, stride, within, out_stride]: [usize; 4], out: &mut [f32]) {
    let tile = shared::<[f16; 256]>();
    let far = subgroup_id();
    let a = Fragment::load(&x[start * far..], stride * far);
    let b = Fragment::load(&tile[within * 8 * far..], 16);
    a.mul_add(b, Fragment::zeros()).store(&mut out[256 * far..], if far == 0 { 16 } else { out_stride });
}

#[test]
fn a_fragment_that_leaves_its_slice_is_a_fault() -> Result<()> {
    let cases = [
        ([1, 16, 0, 16], "the len is 255 but the index is 255"),
        ([0, 17, 0, 16], "the len is 256 but the index is 270"),
        ([0, 0x1111_1112, 0, 16], "too far apart"),
        ([0, 16, 1, 16], "the len is 248 but the index is 255"),
        ([0, 16, 1 << 24, 16], "134217728"),
        ([0, 16, 0, 15], "would overlap"),
        ([0, 16, 0, 17], "the len is 256 but the index is 270"),
    ];
    for device in devices() {
        let launch = |arguments| {
            let mut out = Tensor::zeros(&device, [512])?;
            reach(&Tensor::zeros(&device, [256])?, arguments, &mut out).and_then(|()| out.to_vec())
        };
        for (arguments, text) in cases {
            let error = launch(arguments).unwrap_err();
            assert!(matches!(error, Error::Fault { .. }) && error.to_string().contains(text), "{error}");
        }
        assert_eq!(launch([0, 16, 0, 16])?, [0.0; 512]);
    }
    Ok(())
}

/// Each access needs the one before it, and no barrier is between them.
#[kernel(groups = 1, group_size = 64)]
fn in_place(x: &[[f16; 16]], out: &mut [f16]) {
    let mut tiles = shared::<[[[f16; 16]; 17]; 2]>();
    let (start, rows) = (local_id() - subgroup_lane(), &x[if local_id() < 32 { 0 } else { 16 }..]);
    let tile = tiles[subgroup_id()].as_flattened_mut();
    let a = Fragment::load(rows.as_flattened(), 16);
    a.mul_add(a, Fragment::zeros()).map(f16::from_f32).store(tile, 16);
    a.store(&mut tile[16..], 16);
    Fragment::load_transposed(tile, 16).store(&mut out[start * 8..], 16);
    Fragment::load_transposed(&out[start * 8..], 16).store(&mut out[start * 8..], 16);
}

#[test]
fn a_subgroups_accesses_keep_their_order() -> Result<()> {
    let x = numbers(7, 512);
    let expected = x.chunks(256).flat_map(|own| {
        let a = matrix(own, [16, 1]);
        [&times(a, a)[0], &own[..240]].concat()
    });
    for device in devices() {
        let (x, mut out) = (upload::<f16>(&device, &x)?.reshape([32, 16])?, Tensor::zeros(&device, [512])?);
        in_place(&x.as_chunks::<16>()?, &mut out)?;
        assert_eq!(download(&out)?, expected.clone().collect::<Vec<_>>());
    }
    Ok(())
}

#[kernel(groups = 1, group_size = 64)]
fn racing(mistake: u32, out: &mut [f32]) {
    let mut tile = shared::<[f32; 256]>();
    for step in 0..4 {
        tile[step * 64 + local_id()] = 1.0;
    }
    if mistake != 1 {
        barrier();
    }
    let start = if mistake == 2 { 0 } else { subgroup_id() * 256 };
    Fragment::load(&tile[..], 16).store(&mut out[start..], 16);
    if mistake == 3 {
        out[subgroup_id() * 256 + subgroup_lane()] = 2.0;
    }
}

#[test]
fn the_sanitizer_sees_fragments_race() -> Result<()> {
    let device = Device::open("sanitizer")?;
    let launch = |mistake| {
        let mut out = Tensor::zeros(&device, [512])?;
        racing(mistake, &mut out).and_then(|()| out.to_vec())
    };
    assert_eq!(launch(0)?, [1.0; 512]);
    for (mistake, memory) in [(1, "tile"), (2, "out"), (3, "out")] {
        let error = launch(mistake).unwrap_err().to_string();
        assert!(error.contains(&format!("data race on `{memory}`")), "{error}");
    }
    Ok(())
}

mod graphics {
    use kernova::prelude::*;

    #[kernel]
    #[derive(Clone, Copy)]
    pub struct Fragment {
        depth: f32,
    }

    #[kernel]
    pub fn nearer(depths: &mut [f32]) {
        let fragment: Fragment = Fragment { depth: depths[global_id()] };
        depths[global_id()] = fragment.depth / 2.0;
    }
}

#[test]
fn a_users_own_type_may_have_the_name() -> Result<()> {
    let mut depths = [3.0];
    graphics::nearer(&mut depths)?;
    assert_eq!(depths, [1.5]);
    Ok(())
}

#[test]
fn an_older_nvidia_gpu_does_without_tensor_cores() -> Result<()> {
    if child::role().is_some() {
        return crate::devices().try_for_each(|device| check_dense::<f16>(&device));
    } else if std::env::var_os("KERNOVA_CUDA_EMULATED").is_some() && crate::devices::device("cuda").is_some() {
        child::run("sm_75", &[("KERNOVA_EMULATOR_SM", &"75"), ("KERNOVA_TEST_DEVICES", &"cuda")]);
    }
    Ok(())
}
