//! Structs and aliases as locals, arguments and elements.

use kernova::prelude::*;

const TAPS: usize = 3;

#[kernel]
type Real = f32;

#[kernel]
type Pair<T> = [T; 2];

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Point {
    x: i32,
    y: i32,
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Scaled<T>(T, T);

/// It has padding inside and at the end, and fields that share a word.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Mixed {
    tag: u8,
    half: f16,
    history: [Real; TAPS],
    at: Point,
    bytes: [u8; 3],
}

#[kernel]
#[derive(Clone, Copy)]
struct Settings {
    invert: bool,
    count: usize,
    origin: (Point, Pair<Real>),
    limit: Option<f32>,
}

const ORIGIN: Point = Point { x: 3, y: -4 };

#[kernel]
fn sum(a: Point, b: &Point) -> Point {
    Point { x: a.x + b.x, y: a.y + b.y }
}

#[kernel]
fn origin() -> Point {
    ORIGIN
}

agree! {
    #[allow(clippy::clone_on_copy, reason = "the method is what is tested")]
    fn a_struct_that_is_never_named_has_the_methods_of_std(a: i32, b: i32) {
        let found = (a < b).then(|| origin().clone());
        if found.is_some() { [origin()].first().unwrap().x } else { b }
    }

    fn structs_are_values(a: i32, b: i32) {
        let mut point = Point { y: b, x: a };
        let Point { x, y: before } = point;
        point.y += 1;
        let mut path = [Point { x: 0, ..point }; 3];
        path[a.rem_euclid(3) as usize] = sum(point, &ORIGIN);
        let Scaled(first, second) = Scaled(path[1].x, path[1].y);
        let kind = match point { Point { x: 0, .. } => 1, Point { y: 1..=4, .. } => 2, _ => 3 };
        x + before * 3 + first * 10 + second * 100 + kind * 10_000 + i32::from(point == Point { x: 1, y: 1 })
    }
}

#[kernel]
fn advanced(mut item: Mixed, by: u8) -> Mixed {
    item.tag += by;
    item.half *= f16::from_f32(2.0);
    item.history.rotate_left(1);
    item.at = sum(item.at, &ORIGIN);
    item.bytes[usize::from(item.tag) % 3] = 255;
    item
}

#[test]
fn mixed_structs_have_the_layout_of_the_host() {
    #[kernel]
    fn advance(items: &[Mixed], by: u8, results: &mut [Mixed]) {
        results[global_id()] = advanced(items[global_id()], by);
    }

    let item = |n: u8| Mixed {
        tag: n,
        half: f16::from_f32(f32::from(n) / 4.0),
        history: [1.0, 2.0, n.into()],
        at: Point { x: n.into(), y: -1 },
        bytes: [n, 1, 2],
    };
    let items: Vec<_> = (0..37).map(item).collect();
    for device in crate::devices() {
        let input = Tensor::from_slice(&device, &items, [37]).unwrap();
        let mut results = Tensor::zeros(&device, [36]).unwrap();
        advance(&input.view(1..37).unwrap(), 5, &mut results).unwrap();
        assert_eq!(results.to_vec().unwrap(), items[1..].iter().map(|&item| advanced(item, 5)).collect::<Vec<_>>());
    }
}

#[test]
fn structs_tuples_and_arrays_are_arguments() {
    #[kernel]
    fn configured<T: Float>(settings: Settings, taps: &[Real; TAPS], scale: Scaled<T>, results: &mut [Scaled<T>]) {
        let (i, (at, [near, far])) = (global_id(), settings.origin);
        let value = taps[i % TAPS] + (at.x + settings.count as i32) as Real + if settings.invert { far } else { near };
        let value = T::from_f32(settings.limit.map_or(value, |limit| value.min(limit)));
        results[i] = Scaled(value * scale.0, scale.1);
    }

    let settings = Settings { invert: true, count: 2, origin: (ORIGIN, [0.5, 10.0]), limit: Some(17.5) };
    for device in crate::devices() {
        let mut results = Tensor::zeros(&device, [4]).unwrap();
        configured(settings, &[1.0, 2.0, 3.0], Scaled(2.0f32, -1.0), &mut results).unwrap();
        assert_eq!(results.to_vec().unwrap(), [32.0, 34.0, 35.0, 32.0].map(|value| Scaled(value, -1.0)));
        let error = configured(Settings { count: 1 << 32, ..settings }, &[0.0; 3], Scaled(1.0, 1.0), &mut results);
        assert!(error.unwrap_err().to_string().contains("`settings`, which is 4294967296"));
    }
}
