//! Where a fault is reported, what it poisons, and what it leaves alone.

use kernova::Error;
use kernova::prelude::*;

use crate::devices;

const PICK_LINE: u32 = line!() + 3;
#[kernel]
fn pick(table: &[u32], indices: &[u32], out: &mut [u32]) {
    out[global_id()] = table[indices[global_id()] as usize];
}

#[kernel]
fn divide(divisor: u32, values: &mut [u32]) {
    values[global_id()] /= divisor;
}

#[kernel]
fn increment(from: &[u32], to: &mut [u32]) {
    to[global_id()] = from[global_id()] + 1;
}

fn tensor(device: &Device, data: &[u32]) -> Tensor<u32> {
    Tensor::from_slice(device, data, [data.len()]).unwrap()
}

/// The text of the fault that comes from a launch or else from the next `synchronize`.
#[track_caller]
fn fault(device: &Device, launch: kernova::Result<()>) -> String {
    text(launch.and_then(|()| device.synchronize()))
}

#[track_caller]
fn text<T: std::fmt::Debug>(result: kernova::Result<T>) -> String {
    let error = result.unwrap_err();
    assert!(matches!(error, Error::Fault { .. }), "{error}");
    error.to_string()
}

/// A tensor that a division by zero has poisoned, whose fault may not be known yet.
fn poisoned(device: &Device, len: usize) -> Tensor<u32> {
    let mut values = tensor(device, &vec![1; len]);
    let _ = divide(0, &mut values);
    values
}

#[test]
fn a_fault_has_the_kernel_rusts_wording_and_the_line() {
    for device in devices() {
        let launch = pick(&tensor(&device, &[5, 6, 7]), &tensor(&device, &[0, 9]), &mut tensor(&device, &[0, 0]));
        assert_eq!(
            fault(&device, launch),
            format!(
                "kernel `pick` faulted at {}:{PICK_LINE}: thread 1: index out of bounds: the len is 3 but the index is 9",
                file!()
            )
        );
        device.synchronize().unwrap();
    }
}

#[test]
fn a_kernel_faults_or_not_by_each_launchs_lengths() {
    for device in devices() {
        let from = tensor(&device, &[1, 2, 3]);
        for _ in 0..2 {
            let mut to = tensor(&device, &[0; 4]);
            let launch = increment(&from, &mut to);
            assert!(fault(&device, launch).contains("the len is 3 but the index is 3"));
            let mut to = tensor(&device, &[0; 3]);
            increment(&from, &mut to).unwrap();
            assert_eq!(to.to_vec().unwrap(), [2, 3, 4]);
        }
    }
}

#[test]
fn every_read_of_a_poisoned_tensor_fails_on_any_thread() {
    for device in devices() {
        let values = poisoned(&device, 4);
        let first = std::thread::scope(|scope| scope.spawn(|| text(values.to_vec())).join().unwrap());
        assert!(first.contains("attempt to divide by zero"), "{first}");
        let mut host = [9; 4];
        assert_eq!(text(values.copy_to_slice(&mut host)), first);
        assert_eq!(host, [9; 4]);
        assert_eq!(text(values.view(1..2).unwrap().to_vec()), first);
        assert_eq!(text(values.to_device(&Device::cpu())), first);
        assert_eq!(text(values.reshape([2, 2]).unwrap().to_vec()), first);
        device.synchronize().unwrap();
    }
}

#[test]
fn what_is_computed_from_a_poisoned_tensor_is_poisoned() {
    for device in devices() {
        for fault_is_known in [false, true] {
            let (mut second, mut third) = (tensor(&device, &[0; 4]), tensor(&device, &[0; 4]));
            let first = poisoned(&device, 4);
            if fault_is_known {
                let _ = device.synchronize();
            }
            increment(&first, &mut second).unwrap();
            drop(first);
            third.copy_from(&second).unwrap();
            second.fill(0).unwrap();
            divide(1, &mut third).unwrap();
            assert!(text(third.to_vec()).contains("divide by zero"));
            assert_eq!(second.to_vec().unwrap(), [0; 4]);
        }
    }
}

#[test]
fn only_fill_or_a_copy_mends_a_tensor() {
    for device in devices() {
        let good = tensor(&device, &[2; 4]);
        let mut all = [(); 4].map(|()| poisoned(&device, 4));
        all[0].fill(2).unwrap();
        all[1].copy_from_slice(&[2; 4]).unwrap();
        all[2].copy_from(&good).unwrap();
        increment(&good, &mut all[3]).unwrap();
        for cleared in &all[..3] {
            assert_eq!(cleared.to_vec().unwrap(), [2; 4]);
        }
        text(all[3].to_vec());
    }
}

#[test]
fn a_view_poisons_and_clears_only_its_range() {
    for device in devices() {
        let mut values = tensor(&device, &[1, 2, 3, 4, 5, 6]);
        let _ = divide(0, &mut values.view_mut(2..5).unwrap());
        assert_eq!(values.view(..2).unwrap().to_vec().unwrap(), [1, 2]);
        values.view_mut(2..4).unwrap().fill(0).unwrap();
        text(values.to_vec());
        values.view_mut(4..5).unwrap().fill(0).unwrap();
        assert_eq!(values.to_vec().unwrap(), [1, 2, 0, 0, 0, 6]);
    }
}

#[test]
fn inputs_unrelated_results_and_reused_memory_stay_clean() {
    for device in devices() {
        let (table, mut unrelated) = (tensor(&device, &[8, 4]), tensor(&device, &[8, 4]));
        let _ = pick(&table, &table, &mut tensor(&device, &[0, 0]));
        let mut reused = Tensor::zeros(&device, [2]).unwrap();
        increment(&table, &mut reused).unwrap();
        divide(2, &mut unrelated).unwrap();
        assert_eq!([table, unrelated, reused].map(|tensor| tensor.to_vec().unwrap()), [[8, 4], [4, 2], [9, 5]]);
    }
}

#[test]
fn each_of_several_queued_faults_is_reported_once_in_order() {
    for device in devices() {
        let table = tensor(&device, &[1]);
        let indices = [10, 0, 20, 30].map(|index| tensor(&device, &[index]));
        let mut outs = [(); 4].map(|()| tensor(&device, &[0]));
        let mut reports: Vec<_> =
            indices.iter().zip(&mut outs).filter_map(|(index, out)| pick(&table, index, out).err()).collect();
        reports.extend(std::iter::from_fn(|| device.synchronize().err()).take(10));
        assert_eq!(reports.len(), 3);
        for (report, (out, index)) in reports.into_iter().zip([(0, 10), (2, 20), (3, 30)]) {
            assert!(report.to_string().ends_with(&format!("the index is {index}")), "{report}");
            assert_eq!(outs[out].to_vec(), Err(report));
        }
        assert_eq!(outs[1].to_vec().unwrap(), [1]);
    }
}

#[test]
fn a_fault_is_not_lost_among_thousands_of_launches() {
    for device in devices() {
        let (mut clean, mut values) = (tensor(&device, &[6]), tensor(&device, &[6]));
        let mut launch = Ok(());
        for turn in 0..2200 {
            divide(1, &mut clean).unwrap();
            if turn == 1023 {
                launch = divide(0, &mut values);
            }
        }
        assert!(fault(&device, launch).contains("`divide`"));
        text(values.to_vec());
        assert_eq!(clean.to_vec().unwrap(), [6]);
    }
}

#[test]
fn a_fault_stays_on_its_own_queue() {
    for (device, other) in devices().zip(devices()) {
        let values = poisoned(&device, 1);
        other.synchronize().unwrap();
        text(values.to_vec());
    }
}

#[kernel(threads = 1)]
unsafe fn poke(at: u32, y: &mut [u32]) {
    // SAFETY: the caller's promise.
    unsafe { *y.get_unchecked_mut(at as usize) += 10 }
}

#[kernel]
unsafe fn peek(at: u32) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { *[5, 6].get_unchecked(at as usize) }
}

graph! {
    unsafe fn poke_and_peek(y: &mut u32[N], at: u32) -> u32[N] {
        poke(at, &mut y);
        peek(y % 2)
    }

    fn vouched_for(y: &mut u32[N = 2]) -> u32[N] {
        // SAFETY: there are two elements.
        unsafe { poke_and_peek(&mut y, 1) }
    }
}

#[test]
fn a_graph_that_says_unsafe_calls_unsafe_kernels() {
    for device in devices() {
        let mut y = Tensor::from_slice(&device, &[1, 2], [2]).unwrap();
        assert_eq!(vouched_for(&mut y).unwrap().to_vec().unwrap(), [6, 5]);
        // SAFETY: there is a first element.
        unsafe { poke_and_peek(&mut y, 0) }.unwrap();
        assert_eq!(y.to_vec().unwrap(), [11, 12]);
    }
}

const CHAIN_LINE: u32 = line!();
#[kernel]
fn lookup(table: &[u32], at: usize) -> u32 {
    table[at]
}

#[kernel]
fn sum_of_two(table: &[u32], at: usize) -> u32 {
    (0..2).map(|step| lookup(table, at + step)).sum()
}

#[kernel(threads = [grid[0], grid[1], grid[2]])]
fn fault_at(grid: [usize; 3], culprit: [usize; 3], table: &[u32], out: &[Atomic<u32>]) {
    let is_it = global_id() == culprit[0] && global_id_y() == culprit[1] && global_id_z() == culprit[2];
    out[0].fetch_add(sum_of_two(table, is_it as usize));
}

#[test]
fn a_fault_names_its_thread_and_its_calls() {
    let cases = [
        ([700, 1, 1], [533, 0, 0], "533"),
        ([70, 20, 1], [37, 11, 0], "(37, 11)"),
        ([20, 9, 7], [19, 5, 6], "(19, 5, 6)"),
    ];
    for device in devices() {
        for (rank, (grid, culprit, name)) in (1..).zip(cases) {
            let launch = fault_at(grid, culprit, &tensor(&device, &[1, 2]), &mut tensor(&device, &[0]));
            let error = launch.and_then(|()| device.synchronize()).unwrap_err();
            let Error::Fault { thread, calls, .. } = &error else { panic!("{error}") };
            assert_eq!(thread[..], culprit[..rank]);
            let (file, [inner, outer]) = (file!(), [CHAIN_LINE + 8, CHAIN_LINE + 14]);
            let calls = Vec::from_iter(calls.iter().map(|call| (call.function, call.line)));
            assert_eq!(calls, [("lookup", inner), ("sum_of_two", outer)]);
            let trace = format!(
                ": thread {name} in `lookup` (called at {file}:{inner}) in `sum_of_two` (called at {file}:{outer}): "
            );
            assert!(error.to_string().contains(&trace), "{error}");
        }
    }
}

#[kernel(groups = 3, group_size = [8, 4])]
fn show_many(x: &[[u32; 16]]) {
    let id = global_id() + 100 * global_id_y();
    assert!(group_sum(1u32) + id as u32 != 32 + 213, "{:?}", (x[0], x[1], x[2], x[3]));
}

#[test]
fn a_fault_shows_64_numbers_and_spares_the_next_launchs_record() {
    let rows: [[u32; 16]; 4] = std::array::from_fn(|row| std::array::from_fn(|at| (16 * row + at) as u32));
    for device in devices() {
        let first = show_many(&Tensor::from_slice(&device, &rows, [4]).unwrap());
        let second = divide(0, &mut tensor(&device, &[1]));
        let [a, b, c, d] = rows;
        assert!(fault(&device, first).ends_with(&format!("thread (13, 2): {:?}", (a, b, c, d))));
        assert!(fault(&device, second).ends_with("thread 0: attempt to divide by zero"));
    }
}
