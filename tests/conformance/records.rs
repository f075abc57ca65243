//! Small records, which the CPU moves as whole vectors, keep their fields apart and their accesses in order.

use kernova::Error;
use kernova::prelude::*;

use crate::devices;

/// Whole vectors of every width, and a ragged end.
const COUNT: usize = 75;

#[kernel(threads = x.len() / 2)]
fn rotate_pairs<T: Element>(x: &[T], y: &mut [T]) {
    let at = 2 * global_id();
    y[at + 1] = x[at];
    y[at] = x[at + 1];
}

#[kernel(threads = x.len() / 3)]
fn rotate_triples<T: Element>(x: &[T], y: &mut [T]) {
    let at = 3 * global_id();
    (y[at + 1], y[at + 2], y[at]) = (x[at], x[at + 1], x[at + 2]);
}

#[kernel(threads = x.len() / 4)]
fn rotate_fours<T: Element>(x: &[T], y: &mut [T]) {
    let at = 4 * global_id();
    (y[at + 3], y[at + 1], y[at], y[at + 2]) = (x[at + 2], x[at], x[at + 3], x[at + 1]);
}

fn check_rotation<T: Element + PartialEq>(device: &Device, number: fn(usize) -> T) {
    for len in 2..=4 {
        let all: Vec<T> = (0..len * COUNT + 2).map(|at| number(at % 251)).collect();
        let (inside, tensor) = (1..all.len() - 1, || Tensor::from_slice(device, &all, [all.len()]).unwrap());
        let (x, mut y, mut expected) = (tensor(), tensor(), all.clone());
        let (from, mut to) = (x.view(inside.clone()).unwrap(), y.view_mut(inside.clone()).unwrap());
        match len {
            2 => rotate_pairs(&from, &mut to).unwrap(),
            3 => rotate_triples(&from, &mut to).unwrap(),
            _ => rotate_fours(&from, &mut to).unwrap(),
        }
        expected[inside].chunks_mut(len).for_each(|record| record.rotate_right(1));
        assert!(y.to_vec().unwrap() == expected, "{len} of {} on {device}", std::any::type_name::<T>());
    }
}

#[test]
fn records_of_each_length_and_format_are_rotated() {
    for device in devices() {
        check_rotation(&device, |at| at as u8);
        check_rotation(&device, |at| f16::from_f32(at as f32));
        check_rotation(&device, |at| at as f32);
        if device.info().features.i64 {
            check_rotation(&device, |at| -(at as i64) << 33);
        }
    }
}

/// Defines a kernel with a thread for each three numbers, and a test that compares it with the same text in Rust.
macro_rules! in_place {
    ($($name:ident: |$y:ident, $at:ident| $body:block)*) => {$(
        #[test]
        fn $name() {
            #[kernel(threads = COUNT)]
            fn change($y: &mut [u32]) {
                let $at = 3 * global_id();
                $body
            }

            let before: Vec<u32> = (0..3 * COUNT as u32).map(|at| at * at % 1009).collect();
            let mut $y = before.clone();
            for $at in (0..3 * COUNT).step_by(3) $body
            for device in devices() {
                let mut found = Tensor::from_slice(&device, &before, [before.len()]).unwrap();
                change(&mut found).unwrap();
                assert_eq!(found.to_vec().unwrap(), $y, "on {device}");
            }
        }
    )*};
}

in_place! {
    each_field_is_updated_from_its_old_number: |y, at| {
        y[at] += 1;
        y[at + 1] *= 2;
        y[at + 2] ^= y[at + 2] >> 1;
    }
    a_field_that_was_stored_is_read_back: |y, at| {
        y[at] += 1;
        y[at + 1] += y[at + y[at + 2] as usize % 2];
        y[at + 2] += y[at + 1];
    }
    the_last_store_to_a_field_wins: |y, at| {
        y[at] = y[at + 2];
        y[at + 1] = 5;
        y[at] = y[at + 2] + 9;
    }
    a_field_that_is_not_stored_stays: |y, at| {
        y[at + 2] = y[at + 1];
        y[at] = 7;
    }
    only_the_threads_in_a_branch_store: |y, at| {
        if y[at] % 5 != 1 || at < 100 {
            (y[at], y[at + 1], y[at + 2]) = (y[at + 2], 1, y[at]);
        }
    }
    stores_before_a_jump_are_made: |y, at| {
        'thread: {
            y[at] += 1;
            y[at + 1] += 2;
            if y[at + 2] % 2 == 1 {
                break 'thread;
            }
            y[at + 2] = 0;
        }
    }
}

#[kernel(groups = 2, group_size = 40)]
fn reverse_points(points: &mut [[f32; 3]]) {
    let mut tile = shared::<[[f32; 3]; 40]>();
    tile[local_id()] = points[global_id()];
    barrier();
    let ([x, y, _], [_, _, z]) = (tile[39 - local_id()], tile[local_id()]);
    points[global_id()] = [x, y, z];
}

#[test]
fn records_pass_through_shared_memory() {
    let points: Vec<[f32; 3]> = (0..80).map(|at| [0, 1, 2].map(|field| (3 * at + field) as f32)).collect();
    let mirrored = |at: usize| points[at / 40 * 40 + 39 - at % 40];
    let expected: Vec<[f32; 3]> = (0..80).map(|at| [mirrored(at)[0], mirrored(at)[1], points[at][2]]).collect();
    for device in devices() {
        let mut found = Tensor::from_slice(&device, &points, [80]).unwrap();
        reverse_points(&mut found).unwrap();
        assert_eq!(found.to_vec().unwrap(), expected, "on {device}");
    }
}

#[test]
fn a_record_that_ends_past_its_view_faults_and_spares_what_follows() {
    for device in devices() {
        let x = Tensor::from_slice(&device, &[1u32; 3 * 64], [3 * 64]).unwrap();
        let mut y = Tensor::<u32>::zeros(&device, [3 * 64]).unwrap();
        let launched = rotate_triples(&x, &mut y.view_mut(..3 * 64 - 1).unwrap());
        let error = launched.and_then(|()| device.synchronize()).unwrap_err();
        assert!(matches!(error, Error::Fault { .. }) && error.to_string().contains("the index is 191"), "{error}");
        assert_eq!(y.view(3 * 64 - 1..).unwrap().to_vec().unwrap(), [0], "on {device}");
    }
}
