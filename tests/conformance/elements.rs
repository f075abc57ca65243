//! Every element type as memory holds it, also where a device has no such type.

use std::fmt::Debug;

use kernova::prelude::*;

use crate::devices::with_baseline;

fn vector<T: Element>(device: &Device, data: &[T]) -> Tensor<T> {
    Tensor::from_slice(device, data, [data.len()]).unwrap()
}

fn has_64_bits(device: &Device) -> bool {
    device.info().features.f64 && device.info().features.i64
}

#[kernel]
fn reverse_after<T: Element>(first: T, x: &[T], y: &mut [T]) {
    let i = global_id();
    y[i] = if i == 0 { first } else { x[x.len() - i] };
}

/// Reads a view and writes a view, both of which start and end inside a word if the type is small.
fn check_moves<T: Element + PartialEq + Debug>(device: &Device, [a, b, c, d, e]: [T; 5]) {
    let (x, mut y) = (vector(device, &[a, b, c, d, e]), vector(device, &[a; 7]));
    reverse_after(e, &x.view(1..5).unwrap(), &mut y.view_mut(1..6).unwrap()).unwrap();
    assert_eq!(y.to_vec().unwrap(), [a, e, e, d, c, b, a]);
}

#[test]
fn every_type_moves_unchanged_and_spares_its_neighbours() {
    for device in with_baseline() {
        check_moves(&device, [0xAAu8, 0, 1, 128, 255]);
        check_moves(&device, [true, false, true, false, false]);
        check_moves(&device, [7, 0, i8::MAX, i8::MIN, -1]);
        check_moves(&device, [7, 0, i16::MAX, i16::MIN, -1]);
        check_moves(&device, [7, 0, 1, 1 << 15, u16::MAX]);
        check_moves(&device, [7, 0, -1, i32::MIN, i32::MAX]);
        check_moves(&device, [7, 0, 1, 1 << 31, u32::MAX]);
        check_moves(&device, [f16::PI, f16::MIN_POSITIVE_SUBNORMAL, f16::MAX, f16::NEG_INFINITY, f16::NEG_ONE]);
        check_moves(&device, [bf16::PI, bf16::MIN_POSITIVE, bf16::MAX, bf16::NEG_INFINITY, bf16::NEG_ONE]);
        check_moves(&device, [0.1, f32::MIN_POSITIVE, f32::MAX, f32::NEG_INFINITY, -1.0]);
        if has_64_bits(&device) {
            check_moves(&device, [7, 0, -1, i64::MIN, i64::MAX]);
            check_moves(&device, [7, 0, 1 << 32, 1 << 63, u64::MAX]);
            check_moves(&device, [0.1, f64::MIN_POSITIVE, f64::MAX, f64::NEG_INFINITY, -1.0]);
        }
    }
}

#[kernel(threads = bytes.len())]
fn scatter_small(bytes: &mut [u8], halves: &mut [bf16]) {
    // Neighbours in memory are far apart in the grid, so that different groups share each word.
    let at = global_id() % 1000 * 4 + global_id() / 1000;
    bytes[at] = !bytes[at];
    halves[at] = bf16::from_f32((at % 200) as f32);
}

#[test]
fn writes_to_parts_of_one_word_all_land() {
    let bytes: Vec<u8> = (0..4000u32).map(|i| (i * 7) as u8).collect();
    for device in with_baseline() {
        let (mut flipped, mut halves) = (vector(&device, &bytes), vector(&device, &[bf16::NEG_ONE; 4000]));
        scatter_small(&mut flipped, &mut halves).unwrap();
        assert_eq!(flipped.to_vec().unwrap(), bytes.iter().map(|byte| !byte).collect::<Vec<_>>());
        let expected: Vec<_> = (0..4000).map(|at| bf16::from_f32((at % 200) as f32)).collect();
        assert_eq!(halves.to_vec().unwrap(), expected);
    }
}

#[kernel]
fn convert<A: Float, B: Float>(x: &[A], y: &mut [B]) {
    y[global_id()] = B::from_f32(x[global_id()].to_f32());
}

fn converted<A: Float, B: Float>(device: &Device, x: &[A]) -> Vec<B> {
    let mut y = Tensor::zeros(device, [x.len()]).unwrap();
    convert(&vector(device, x), &mut y).unwrap();
    y.to_vec().unwrap()
}

/// All NaNs count as one.
fn bits(number: f32) -> u32 {
    if number.is_nan() { u32::MAX } else { number.to_bits() }
}

/// `halves` holds numbers of each exponent. Their ties, and both neighbours of those, are rounded.
fn check_conversions<T: Float>(device: &Device, halves: &[[T; 2]]) {
    let firsts: Vec<T> = halves.iter().map(|pair| pair[0]).collect();
    for (found, half) in converted::<T, f32>(device, &firsts).into_iter().zip(firsts) {
        assert_eq!(bits(found), bits(half.to_f32()));
    }
    let ties = halves.iter().map(|[low, high]| low.to_f32() + (high.to_f32() - low.to_f32()) / 2.0);
    let near = ties.flat_map(|tie| [tie.next_down(), tie, tie.next_up()]).filter(|number| !number.is_subnormal());
    let x: Vec<f32> = near.chain([65519.996, 65520.0, 1e30, -f32::MAX, f32::INFINITY, f32::NAN, 1e-30, -0.0]).collect();
    for (found, wide) in converted::<f32, T>(device, &x).into_iter().zip(x) {
        assert_eq!(bits(found.to_f32()), bits(T::from_f32(wide).to_f32()), "rounding {wide:e}");
    }
}

#[test]
fn halves_widen_exactly_and_round_to_nearest_even() {
    let patterns = || (0..u16::MAX).filter(|bits| matches!(bits % 128, 0 | 1 | 2 | 127));
    let f16s: Vec<_> = patterns().map(|bits| [bits, bits + 1].map(f16::from_bits)).collect();
    // A subnormal `bf16` is a subnormal `f32`, which may flush.
    let normal = patterns().filter(|bits| bits & 0x7F80 != 0);
    let bf16s: Vec<_> = normal.map(|bits| [bits, bits + 1].map(bf16::from_bits)).collect();
    for device in with_baseline() {
        check_conversions(&device, &f16s);
        check_conversions(&device, &bf16s);
    }
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Mixed {
    flag: u8,
    weight: f16,
    count: i32,
    colour: [u8; 3],
    scale: f32,
}

#[kernel]
fn update_fields(old: &[Mixed], new: &mut [Mixed]) {
    let i = global_id();
    new[i].weight = old[i].weight + old[i].weight;
    new[i].count = -old[i].count;
    new[i].colour[1] = old[i].flag + new[i].colour[2];
    new[i].scale += old[i].scale;
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Wide {
    tag: u8,
    total: f64,
    id: i64,
}

#[kernel]
fn update_wide_fields(items: &mut [Wide]) {
    let item = items[global_id()];
    items[global_id()] = Wide { tag: item.tag + 1, total: item.total * 0.5, id: item.id - item.tag as i64 };
}

#[test]
fn fields_of_different_formats_share_a_buffer() {
    let item = |i: u8| Mixed { flag: i, weight: i.into(), count: i.into(), colour: [i, 9, 100], scale: i.into() };
    let updated = |i: u8| Mixed {
        weight: (2 * i).into(),
        count: -i32::from(i),
        colour: [i + 10, i + 100, 100],
        scale: (2 * i + 10).into(),
        ..item(i + 10)
    };
    for device in with_baseline() {
        let (old, mut new) = (vector(&device, &[0, 1, 2, 3].map(item)), vector(&device, &[10, 11, 12, 13].map(item)));
        update_fields(&old.view(1..3).unwrap(), &mut new.view_mut(1..3).unwrap()).unwrap();
        assert_eq!(new.to_vec().unwrap(), [item(10), updated(1), updated(2), item(13)]);
        if has_64_bits(&device) {
            let mut items = vector(&device, &[Wide { tag: 5, total: 0.1, id: 1 << 32 }; 2]);
            update_wide_fields(&mut items.view_mut(1..2).unwrap()).unwrap();
            assert_eq!(items.to_vec().unwrap()[1], Wide { tag: 6, total: 0.05, id: (1 << 32) - 5 });
        }
    }
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(16))]
struct Sample {
    is_set: bool,
    tilt: i8,
    level: i16,
    flags: [bool; 3],
    count: u16,
}

#[kernel]
fn stepped(sample: Sample, is_set: bool, tilt: i8, level: i16) -> Sample {
    Sample {
        is_set: sample.is_set != is_set,
        tilt: sample.tilt.wrapping_mul(tilt) >> 1,
        level: (sample.level / 3).wrapping_sub(level),
        flags: [sample.flags[2], tilt < 0, level < sample.level],
        count: sample.count.wrapping_add(tilt as u16),
    }
}

#[kernel(groups = 1, group_size = 37)]
fn step_samples(flags: &mut [bool], tilts: &[i8], levels: &mut [i16], samples: &mut [Sample]) {
    let mut tile = shared::<[(bool, i8, i16); 37]>();
    let i = local_id();
    tile[36 - i] = (flags[i], tilts[i], levels[i]);
    barrier();
    samples[i] = stepped(samples[i], tile[i].0, tile[i].1, tile[i].2);
    (flags[i], levels[i]) = (!tile[i].0, tilts[i] as i16);
}

#[test]
fn bools_and_small_integers_work_in_slices_fields_and_shared_memory() {
    let sample = |i: i32| Sample {
        is_set: i % 3 == 0,
        tilt: (i * 23) as i8,
        level: (i * 4001) as i16,
        flags: [false, true, i % 2 == 0],
        count: (i * 1999) as u16,
    };
    let all: Vec<Sample> = (0..37).map(sample).collect();
    let mirrored = || all.iter().zip(all.iter().rev());
    for device in with_baseline() {
        let mut flags = vector(&device, &Vec::from_iter(all.iter().map(|it| it.is_set)));
        let tilts = vector(&device, &Vec::from_iter(all.iter().map(|it| it.tilt)));
        let mut levels = vector(&device, &Vec::from_iter(all.iter().map(|it| it.level)));
        let mut samples = vector(&device, &all);
        step_samples(&mut flags, &tilts, &mut levels, &mut samples).unwrap();
        let expected = mirrored().map(|(&own, other)| stepped(own, other.is_set, other.tilt, other.level));
        assert_eq!(samples.to_vec().unwrap(), Vec::from_iter(expected));
        assert_eq!(flags.to_vec().unwrap(), Vec::from_iter(mirrored().map(|(_, other)| !other.is_set)));
        assert_eq!(levels.to_vec().unwrap(), Vec::from_iter(all.iter().map(|it| i16::from(it.tilt))));
        assert_eq!(vector(&device, &[true, false]).to_string(), "[true, false]");
    }
}

#[kernel]
fn count_truth(x: &[bool], y: &mut [u32]) {
    y[global_id()] = x[global_id()] as u32 + 2 * !x[global_id()] as u32;
}

#[test]
fn a_byte_that_is_no_bool_is_true_in_kernels_and_an_error_on_the_host() {
    for device in with_baseline() {
        // Only hand-written kernels and shared buffers can put such bytes there.
        // SAFETY: a tensor's layout does not depend on its element, and both of these take one byte.
        let flags: Tensor<bool> = unsafe { std::mem::transmute(vector(&device, &[1u8, 0, 2, 255])) };
        let (mut counts, mut copy) = (vector(&device, &[0; 4]), vector(&device, &[false; 4]));
        count_truth(&flags, &mut counts).and(reverse_after(false, &flags, &mut copy)).unwrap();
        assert_eq!(counts.to_vec().unwrap(), [1, 2, 1, 1]);
        assert_eq!(copy.to_vec().unwrap(), [false, true, true, false]);

        let (text, mut host) = ("element 2 of the tensor is not a valid `bool`", [false; 4]);
        let errors = [
            flags.to_vec().err(),
            flags.view(1..).unwrap().to_vec().err(),
            flags.copy_to_slice(&mut host).err(),
            pollster::block_on(flags.to_vec_async()).err(),
            pollster::block_on(flags.copy_to_slice_async(&mut host)).err(),
        ];
        assert_eq!(errors.map(|error| error.unwrap().to_string()), [text; 5]);
        assert_eq!((flags.to_string(), host), (format!("<{text}>"), [false; 4]));
        assert_eq!(flags.view(..2).unwrap().to_vec().unwrap(), [true, false]);
    }
}
