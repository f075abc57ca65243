//! `try_into` and bytes, and types whose names look like constants.

#![allow(clippy::upper_case_acronyms, reason = "such names are what is tested")]

use kernova::prelude::*;

#[kernel]
mod colours {
    use std::ops::{Index, Mul};

    use kernova::glam::IVec2;

    #[derive(Clone, Copy, Default)]
    pub struct RGB(pub i32);
    pub struct HSV(pub i32);
    pub struct TooDark(pub i32);

    #[derive(Clone, Copy)]
    pub enum Axis {
        Across,
        Down,
    }

    impl Mul<RGB> for i32 {
        type Output = RGB;

        fn mul(self, colour: RGB) -> RGB {
            RGB(self * colour.0)
        }
    }

    impl From<RGB> for HSV {
        fn from(colour: RGB) -> HSV {
            HSV(colour.0 + 5)
        }
    }

    impl TryFrom<i32> for RGB {
        type Error = TooDark;

        fn try_from(level: i32) -> Result<RGB, TooDark> {
            if level < 0 { Err(TooDark(level * 3)) } else { Ok(RGB(level)) }
        }
    }

    impl Index<Axis> for IVec2 {
        type Output = i32;

        fn index(&self, axis: Axis) -> &i32 {
            match axis {
                Axis::Across => &self.x,
                Axis::Down => &self.y,
            }
        }
    }

    impl TryFrom<HSV> for u8 {
        type Error = TooDark;

        fn try_from(colour: HSV) -> Result<u8, TooDark> {
            if colour.0 < 2 { Err(TooDark(colour.0)) } else { Ok(colour.0 as u8 + 1) }
        }
    }

    impl From<&i32> for HSV {
        fn from(level: &i32) -> HSV {
            HSV(level - 9)
        }
    }

    pub fn bytes(a: i32, b: i32) -> i32 {
        let (first, second): (Result<u8, _>, HSV) = (HSV(a).try_into(), [b].first().unwrap().into());
        first.map_or(-1, i32::from) * 100 + u8::try_from(second).err().map_or(7, |error| error.0)
    }

    pub fn brighten(level: i32, by: i32) -> Result<HSV, TooDark> {
        let colour: RGB = level.try_into()?;
        Ok((by * colour).into())
    }

    pub fn along(a: i32, b: i32) -> i32 {
        IVec2::new(a, b)[if a < b { Axis::Across } else { Axis::Down }]
    }
}

use colours::RGB;

const WIDTH: usize = 3;

#[kernel]
fn blank<T: Default + Copy, const N: usize>() -> [T; N] {
    [T::default(); N]
}

agree! {
    fn own_types_convert_and_index(a: i32, b: i32) {
        let level = colours::brighten(a, b).map_or(-1, |colour| colour.0);
        level + colours::brighten(b, a).err().map_or(0, |error| error.0) * 100 + colours::along(a, b) * 7
    }

    #[allow(clippy::useless_conversion, clippy::unnecessary_fallible_conversions, reason = "they give literals a type")]
    fn conversions_of_numbers_keep_their_types(a: i32, b: i32) {
        let (byte, tenth, third) = (!0 >> 1, 0.1, 0.3);
        let single: f32 = third.into();
        let b = b + i32::from(f64::from(single) == third as f64);
        let is_kept = f32::try_from(if a > b { f32::NAN } else { f32::from(tenth) }).is_ok();
        colours::bytes(a, b) + i32::from(u8::from(byte)) + i32::from(is_kept) + (tenth as f64 * 1e9) as i32
    }

    fn options_are_iterable(a: i32, b: i32) {
        let mut options = [(a > 0).then_some(a), None, Some(b)];
        options.iter_mut().flatten().for_each(|item| *item += 2);
        options.iter().flatten().sum::<i32>() * 100 + options.into_iter().flatten().chain(options[0]).fold(0, |all, item| item - all)
    }

    fn a_type_and_a_constant_in_capitals_are_told_apart(a: i32, b: i32) {
        blank::<RGB, WIDTH>().iter().fold(a, |all, colour| all * 2 + b + colour.0)
    }

    fn slices_become_arrays(a: i32, b: i32) {
        let bytes: [u8; 9] = std::array::from_fn(|at| (a * at as i32 + b) as u8 & 0xbf);
        let (start, len) = (a.unsigned_abs() as usize % 4, b.unsigned_abs() as usize % 5);
        let word = u32::from_le_bytes(bytes[start..start + 4].try_into().unwrap());
        let float = f32::from_be_bytes(bytes[start..][..4].try_into().expect("four bytes"));
        let copied: Result<[_; WIDTH], _> = bytes[..len].try_into();
        let borrowed: Option<&[u8; 2]> = bytes[9 - len..].try_into().ok();
        let bytes = copied.map_or(1, |[a, _, c]| a ^ c) ^ borrowed.map_or(2, |pair| pair[1]);
        (word ^ float.to_bits() >> 3) as i32 ^ i32::from(bytes)
    }

    fn options_and_orderings_combine(a: i32, b: i32) {
        let (mut first, mut second) = ((a > 0).then_some(a), (b > 1).then_some(b));
        let both = first.zip(second).map_or(0, |(a, b)| a - b) + first.and(Some(second)).flatten().unwrap_or(6);
        *first.get_or_insert(b) += second.replace(4).unwrap_or(9);
        let order = (a % 2).cmp(&(b % 2)).then(a.cmp(&b)) as i32;
        let ends = [a, b, 5][..a.clamp(0, 3) as usize].split_last().map_or(0, |(last, rest)| last * 3 + rest.len() as i32);
        let head = [b, a][..b.clamp(0, 2) as usize].split_first().map_or(0, |(head, rest)| head - rest.iter().sum::<i32>());
        both + first.unwrap() * 10 + second.unwrap() * 100 + order * 1000 + ends * 7 + head
    }
}

#[kernel]
fn levels(image: &NdSlice<RGB, 2>, out: &mut NdSlice<i32, 2>) {
    out[global_index()] = image[global_index()].0;
}

#[test]
fn an_nd_slice_holds_a_type_in_capitals() -> kernova::Result<()> {
    for device in crate::devices() {
        let image = Tensor::from_slice(&device, &[RGB(4), RGB(7)], [2, 1])?;
        let mut out = Tensor::zeros(&device, [2, 1])?;
        levels(&image, &mut out)?;
        assert_eq!(out.to_vec()?, [4, 7]);
    }
    Ok(())
}
