//! What an imported kernel gains, and what only its launcher has.

use kernova::prelude::*;
use kernova::{Error, Result};

use crate::{child, devices};

kernova::include_cuda!("tests/import/kernels/checks.cu");

fn tensor<T: Element>(device: &Device, values: &[T]) -> Tensor<T> {
    Tensor::from_slice(device, values, [values.len()]).unwrap()
}

#[track_caller]
fn fault<T: std::fmt::Debug>(result: Result<T>) -> (&'static str, u32, String) {
    let Err(Error::Fault { file, line, message, .. }) = result else { panic!("{result:?}") };
    (file.trim_start_matches("tests/import/kernels/"), line, message)
}

#[test]
fn an_access_out_of_bounds_names_its_line() {
    for device in devices() {
        let (x, y) = (tensor(&device, &[1.0f32; 4]), || tensor(&device, &[0.0f32; 4]));
        for by in [1, -1] {
            let mut y = y();
            let (file, line, message) = fault(shift::<4, 1, 1>([1; 3], &x, &mut y, by).and_then(|()| y.to_vec()));
            assert!((file, line) == ("checks.cu", 10) && message.contains("the len is 4"), "{file}:{line}: {message}");
        }
        let mut y = y();
        let (file, line, _) = fault(shift_in_header::<4, 1, 1>([1; 3], &x, &mut y, 1 << 32).and_then(|()| y.to_vec()));
        assert_eq!((file, line), ("accesses.cuh", 4));
    }
}

#[test]
fn the_sanitizer_names_both_lines_of_a_race() {
    let (_, _, message) = fault(race::<4, 1, 1>([1; 3], &mut tensor(&Device::open("sanitizer").unwrap(), &[0.0; 4])));
    assert!(
        ["data race on `line`", "checks.cu:17", "checks.cu:18"].iter().all(|part| message.contains(part)),
        "{message}"
    );
}

#[test]
fn kernels_print_and_assert() {
    let x = tensor(&Device::cpu(), &[1.5]);
    if child::role().is_some() {
        return talk::<1, 1, 1>([1; 3], &x, 2).unwrap();
    }
    let (output, _) = child::run("printing", &[]);
    assert!(output.contains("0% of all:  1.50 -1.500000 {007} ff |1099511627776\n"), "{output}");
    assert_eq!(fault(talk::<1, 1, 1>([1; 3], &x, 1)), ("checks.cu", 23, "assertion failed: too large".to_owned()));
}

#[test]
fn structs_are_elements_and_globals_are_the_last_arguments() {
    for device in devices() {
        let (mut points, mut calls) = (tensor(&device, &[Point { x: 2.0, Count: 5 }; 3]), tensor(&device, &[1]));
        weigh::<3, 1, 1>([1; 3], &mut points, Point { x: 0.5, Count: 2 }, &tensor(&device, &[10.0, 1.0]), &mut calls)
            .unwrap();
        assert_eq!(
            (points.to_vec().unwrap(), calls.to_vec().unwrap()),
            (vec![Point { x: 21.5, Count: 6 }; 3], vec![7])
        );
    }
}

#[test]
fn halves_round_after_each_operation() {
    let x = [0.3, -1.7, 2.1, 0.9].map(f16::from_f32);
    let expected = Vec::from_iter(
        x.chunks(2).flat_map(|x| [x[0] + x[1] * x[1], f16::from_f32((x[0] * x[0]).to_f32().sqrt()) + x[0] * x[0]]),
    );
    for device in devices() {
        let mut y = tensor(&device, &x);
        halves::<2, 1, 1>([1; 3], &tensor(&device, &x), &mut y).unwrap();
        assert_eq!(y.to_vec().unwrap(), expected);
    }
}
