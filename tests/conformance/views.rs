//! Views with strides, against the positions that their elements have in the whole.

use kernova::glam::Vec3;
use kernova::prelude::*;
use kernova::{Result, View, ViewMut};

use crate::devices;

const SHAPE: [usize; 3] = [3, 5, 37];

/// The ranges of a part of the whole, and then the order of its axes.
type Part = ([std::ops::Range<usize>; 3], [usize; 3]);

const PARTS: [Part; 7] = [
    ([0..3, 1..4, 0..37], [0, 1, 2]),
    ([1..3, 0..5, 3..36], [0, 1, 2]),
    ([0..3, 0..5, 0..37], [2, 0, 1]),
    ([0..3, 0..5, 7..8], [0, 1, 2]),
    ([1..3, 2..5, 1..20], [1, 2, 0]),
    ([2..3, 4..5, 5..37], [2, 1, 0]),
    ([0..3, 2..2, 0..37], [1, 0, 2]),
];

fn view<'a, T: Element>(whole: &'a Tensor<T>, ([a, b, c], axes): Part) -> Result<View<'a, T>> {
    whole.narrow(0, a)?.narrow(1, b)?.narrow(2, c)?.permute(axes)
}

fn change<T: Element>(
    whole: &mut Tensor<T>,
    ([a, b, c], axes): Part,
    work: impl FnOnce(&mut ViewMut<T>) -> Result<()>,
) -> Result<()> {
    work(&mut whole.narrow_mut(0, a)?.narrow_mut(1, b)?.narrow_mut(2, c)?.permute_mut(axes)?)
}

fn positions((ranges, axes): &Part) -> Vec<usize> {
    let along =
        |axis: usize| ranges[axes[axis]].clone().map(move |at| at * [SHAPE[1] * SHAPE[2], SHAPE[2], 1][axes[axis]]);
    along(0).flat_map(|a| along(1).flat_map(move |b| along(2).map(move |c| a + b + c))).collect()
}

fn each_part<T: Element>(make: fn(usize) -> T, test: impl Fn(Tensor<T>, Vec<T>, Part) -> Result<()>) {
    let values = Vec::from_iter((0..SHAPE.iter().product()).map(make));
    for device in devices() {
        for part in PARTS {
            test(Tensor::from_slice(&device, &values, SHAPE).unwrap(), values.clone(), part).unwrap();
        }
    }
}

fn transfers<T: Element + PartialEq + std::fmt::Debug>(make: fn(usize) -> T) {
    each_part(make, |mut whole, mut values, part| {
        let (positions, part_of) = (positions(&part), view(&whole, part.clone())?);
        let expected = Vec::from_iter(positions.iter().map(|&at| values[at]));
        assert_eq!(part_of.to_vec()?, expected);
        assert_eq!(pollster::block_on(part_of.to_vec_async())?, expected);
        assert_eq!(part_of.try_clone()?.to_vec()?, expected);
        assert_eq!(part_of.to_device(&Device::cpu())?.to_vec()?, expected);
        assert_eq!(part_of.reshape([expected.len()])?.to_vec()?, expected);

        let reversed = Vec::from_iter(expected.into_iter().rev());
        change(&mut whole, part.clone(), |part| part.copy_from_slice(&reversed))?;
        positions.iter().zip(reversed).for_each(|(&at, value)| values[at] = value);
        assert_eq!(whole.to_vec()?, values);

        let mut other = Tensor::full(whole.device(), SHAPE, make(1))?;
        change(&mut other, part.clone(), |target| target.copy_from(&view(&whole, part.clone())?))?;
        assert_eq!(
            other.to_vec()?,
            Vec::from_iter((0..values.len()).map(|at| if positions.contains(&at) { values[at] } else { make(1) }))
        );

        change(&mut whole, part, |part| part.fill(make(7)))?;
        positions.iter().for_each(|&at| values[at] = make(7));
        assert_eq!(whole.to_vec()?, values);
        Ok(())
    });
}

#[test]
fn reads_and_writes_touch_exactly_the_elements_of_a_view() {
    transfers(|i| i as u8);
    transfers(|i| i as u16);
    transfers(|i| i as f32);
    transfers(|i| [i as u8, 1, (i / 3) as u8]);
    transfers(|i| [i as u32, 1, 2]);
}

#[kernel]
fn add_flat(x: &[f32], y: &mut [f32]) {
    y[global_id()] += 2.0 * x[global_id()] + global_id() as f32;
}

#[kernel]
fn add_in_place(x: &NdSlice<f32, 3>, y: &mut NdSlice<f32, 3>) {
    let ([_, rows, columns], at @ [a, b, c]) = (y.shape(), global_index());
    y[at] += 2.0 * x[at] + ((a * rows + b) * columns + c) as f32;
}

graph! {
    fn add_fused(x: f32[A, B, C], numbers: f32[A, B, C], y: &mut f32[A, B, C]) {
        *y += 2.0 * x + numbers;
    }
}

#[test]
fn every_launcher_takes_any_view_and_an_nd_slice_copies_none() {
    for kind in 0..3 {
        each_part(
            |i| i as f32,
            |mut whole, mut values, part| {
                let (source, positions, device) = (whole.try_clone()?, positions(&part), whole.device().clone());
                let x = view(&source, part.clone())?;
                let numbers = Tensor::from_vec(&device, (0..x.len()).map(|i| i as f32).collect(), x.shape())?;
                let before = device.stats().launches;
                change(&mut whole, part, |y| match kind {
                    0 => add_in_place(&x, y),
                    1 => add_flat(&x, y),
                    _ => add_fused(&x, &numbers, y),
                })?;
                assert!(kind > 0 || device.stats().launches - before <= 1);
                positions.iter().enumerate().for_each(|(i, &at)| values[at] += 2.0 * values[at] + i as f32);
                assert_eq!(whole.to_vec()?, values);
                Ok(())
            },
        );
    }
}

#[test]
fn the_profiler_shows_the_copy_of_a_view() {
    for device in devices() {
        let (x, mut y) = (Tensor::zeros(&device, [2, 3]).unwrap(), Tensor::zeros(&device, [6]).unwrap());
        let Ok(profiler) = device.start_profiler() else { continue };
        add_flat(&x.permute([1, 0]).unwrap(), &mut y).unwrap();
        let profile = profiler.finish().unwrap();
        assert_eq!(Vec::from_iter(profile.launches().iter().map(|launch| launch.kernel)), ["copy_view", "add_flat"]);
    }
}

#[test]
fn a_fault_poisons_the_tensor_behind_a_view() {
    for device in devices() {
        let (x, mut y) = (Tensor::zeros(&device, [1]).unwrap(), Tensor::zeros(&device, [2, 3]).unwrap());
        let failed = add_flat(&x, &mut y.narrow_mut(1, 1..).unwrap()).and_then(|()| y.to_vec());
        assert!(matches!(failed, Err(kernova::Error::Fault { .. })), "{failed:?}");
        // Filling a part with gaps does not vouch for the gaps.
        let _ = y.narrow_mut(1, 1..).unwrap().fill(0.0);
        y.fill(1.0).unwrap();
        assert_eq!(y.to_vec().unwrap(), [1.0; 6]);
    }
}

#[test]
fn vectors_and_arrays_are_seen_as_numbers_and_back() -> Result<()> {
    for device in devices() {
        let mut points = Tensor::from_vec(&device, vec![Vec3::new(1.0, 2.0, 3.0), Vec3::new(4.0, 5.0, 6.0)], [2])?;
        assert_eq!(points.as_flattened()?.shape(), [2, 3]);
        points.as_flattened_mut()?.narrow_mut(1, 1..2)?.fill(0.0)?;
        assert_eq!(points.view(1..)?.item()?, Vec3::new(4.0, 0.0, 6.0));
        assert_eq!(points.as_flattened()?.as_chunks::<3>()?.to_vec()?, [[1.0, 0.0, 3.0], [4.0, 0.0, 6.0]]);

        let mut image = Tensor::from_vec(&device, (0..12u8).collect(), [2, 2, 3])?;
        image.as_chunks_mut::<3>()?.narrow_mut(1, 1..)?.fill([9, 8, 7])?;
        assert_eq!(image.to_vec()?, [0, 1, 2, 9, 8, 7, 6, 7, 8, 9, 8, 7]);
    }
    Ok(())
}

#[test]
fn what_no_view_can_be_is_refused_with_its_cause() -> Result<()> {
    for device in devices() {
        let x = Tensor::<f32>::zeros(&device, [2, 3])?;
        let turned = x.permute([1, 0])?;
        let errors = [
            (x.narrow(2, ..).err(), "has no axis 2"),
            (x.narrow(1, 2..4).err(), "2..4 is not a range of axis 1"),
            (x.permute([0, 0]).err(), "does not name each axis"),
            (x.permute([0]).err(), "does not name each axis"),
            (x.as_chunks::<2>().err(), "is not 2 long"),
            (turned.as_chunks::<2>().err(), "`try_clone`"),
            (turned.clone().reshape([2, 3])?.narrow(1, 1..).err(), "`try_clone`"),
            (x.item().err(), "the shape is [2, 3]"),
            (add_in_place(&x, &mut x.try_clone()?).err(), "must have rank 3"),
        ];
        for (error, cause) in errors {
            assert!(error.as_ref().is_some_and(|error| error.to_string().contains(cause)), "{error:?} lacks {cause}");
        }
        assert!(turned.as_slice().is_err());
    }
    Ok(())
}

#[test]
fn take_gathers_elements_of_any_type_from_any_view() -> Result<()> {
    for device in devices() {
        let pixels = Tensor::from_slice(&device, &[[1u8, 2, 3], [4, 5, 6], [7, 8, 9], [0, 0, 0]], [2, 2])?;
        let taken = pixels.permute([1, 0])?.take(&Tensor::from_slice(&device, &[1, 1, 2], [3, 1])?)?;
        assert_eq!((taken.shape(), taken.to_vec()?), (&[3, 1][..], vec![[7, 8, 9], [7, 8, 9], [4, 5, 6]]));
        let beyond = pixels.take(&Tensor::from_slice(&device, &[4], [])?).and_then(|taken| taken.to_vec());
        assert!(beyond.unwrap_err().to_string().contains("position 4 is past the end of 4 elements"));
    }
    Ok(())
}

#[test]
fn only_plain_bits_are_reinterpreted() -> Result<()> {
    for device in devices() {
        let x = Tensor::from_slice(&device, &[1.0f32, 0.0, -2.0, 0.0], [2, 2])?;
        assert_eq!(x.narrow(1, ..1)?.reinterpret::<u32>()?.to_vec()?, [0x3F80_0000, 0xC000_0000]);
        assert!(x.reinterpret::<u16>().is_err() && x.reinterpret::<[bool; 4]>().is_err());
        let error = Tensor::<[u8; 4]>::zeros(&device, [1])?.reinterpret::<u32>().unwrap_err();
        assert_eq!(
            error.to_string(),
            "reinterpret: `[u8; 4]` cannot be read as `u32`: the second needs more alignment"
        );
    }
    Ok(())
}
