//! Exactly the threads that a grid asks for run, whatever its size.

use kernova::Error;
use kernova::prelude::*;

use crate::devices;

#[kernel(group_size = 64)]
fn copy(from: &[u32], to: &mut [u32]) {
    to[global_id()] = from[global_id()];
}

#[kernel(threads = [width, height, depth])]
fn visit(width: usize, height: usize, depth: usize, visits: &mut [u32]) {
    visits[(global_id() * height + global_id_y()) * depth + global_id_z()] += 1;
    assert!(global_id() < width);
}

#[kernel(groups = [width, height, depth], group_size = 2)]
fn number_groups(width: usize, height: usize, depth: usize, numbers: &mut [u32]) {
    let group = (group_id_z() * group_count_y() + group_id_y()) * group_count() + group_id();
    if local_id() == 1 && group_count_z() == depth && group_count_y() == height && group_count() == width {
        numbers[group] = group as u32 + 1;
    }
}

#[test]
fn a_copy_of_over_65535_groups_writes_all_and_only_its_range() {
    const LEN: usize = 4_194_241;
    let data: Vec<u32> = (1..=LEN as u32).collect();
    for device in devices() {
        let from = Tensor::from_slice(&device, &data, [LEN]).unwrap();
        let mut to = Tensor::zeros(&device, [LEN + 128]).unwrap();
        copy(&from, &mut to.view_mut(..LEN).unwrap()).unwrap();
        let to = to.to_vec().unwrap();
        assert!(to[..LEN] == data, "some value was not copied");
        assert_eq!(to[LEN..], [0; 128]);
    }
}

#[test]
fn each_thread_of_a_ragged_grid_runs_once() {
    for device in devices() {
        for [width, height, depth] in [[1, 1, 1], [257, 1, 1], [33, 9, 1], [1, 300, 1], [17, 5, 7], [1, 1, 70]] {
            let len = width * height * depth;
            let mut visits = Tensor::zeros(&device, [len + 64]).unwrap();
            visit(width, height, depth, &mut visits).unwrap();
            assert_eq!(
                visits.to_vec().unwrap(),
                [vec![1; len], vec![0; 64]].concat(),
                "{width} by {height} by {depth}"
            );
        }
    }
}

#[test]
fn every_axis_takes_over_65535_groups() {
    for device in devices() {
        for [width, height, depth] in [[65_537, 1, 1], [1, 65_537, 1], [1, 1, 65_537], [3, 2, 5]] {
            let len = width * height * depth;
            let mut numbers = Tensor::zeros(&device, [len]).unwrap();
            number_groups(width, height, depth, &mut numbers).unwrap();
            assert!(numbers.to_vec().unwrap().into_iter().eq(1..=len as u32), "{width} by {height} by {depth}");
        }
    }
}

#[test]
fn an_empty_grid_does_nothing() {
    for device in devices() {
        let (empty, mut also_empty) = (Tensor::zeros(&device, [0]).unwrap(), Tensor::zeros(&device, [3, 0]).unwrap());
        copy(&empty, &mut also_empty).unwrap();
        assert!(also_empty.to_vec().unwrap().is_empty());
        let mut out = Tensor::zeros(&device, [1]).unwrap();
        visit(u32::MAX as usize, u32::MAX as usize, 0, &mut out).unwrap();
        number_groups(0, 1, 1, &mut out).unwrap();
        assert_eq!((out.to_vec().unwrap(), device.stats().launches), (vec![0], 0));
        visit(1, 1, 1, &mut out).unwrap();
        assert_eq!(out.to_vec().unwrap(), [1]);
    }
}

#[test]
fn a_grid_of_more_threads_than_32_bits_count_is_refused() {
    let max = u32::MAX as usize;
    for device in devices() {
        let mut out = Tensor::zeros(&device, [1]).unwrap();
        let results = [
            visit(1 << 16, 1 << 16, 1, &mut out),
            visit(max, max, max, &mut out),
            number_groups(1 << 31, 1, 1, &mut out),
        ];
        for result in results {
            assert!(matches!(result, Err(Error::TooLarge { .. })), "{result:?}");
        }
        assert_eq!(out.to_vec().unwrap(), [0]);
    }
}
