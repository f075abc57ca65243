//! The user's own memory as the arguments of launches.

use std::sync::{Arc, Mutex};

use kernova::prelude::*;
use kernova::{AsView, AsViewMut, Error, View, ViewMut};
use rayon::prelude::*;

use crate::devices::devices;

#[kernel]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    y[global_id()] += a * x[global_id()];
}

graph! {
    fn doubled(x: f32[..]) -> f32[..] {
        2.0 * x
    }

    fn row_sums(x: f32[Rows, D]) -> f32[Rows] {
        x.sum(D)
    }

    #[launcher(described)]
    fn custom(x: f32[N], y: &mut f32[N]) {
        *y = x;
    }
}

fn described(x: &impl AsView<f32>, y: &mut impl AsViewMut<f32>) -> kernova::Result<()> {
    let size = (x.shape()[0] + 10 * y.len()) as f32;
    y.as_view_mut().fill(size)
}

#[test]
fn vectors_slices_arrays_and_pointers_to_them_are_arguments() {
    let (x, mut y) = (vec![1.0, 2.0, 3.0], [0.0; 3]);
    let (shared, mut boxed): (Arc<[f32]>, Box<[f32]>) = (x[..].into(), y.into());
    saxpy(2.0, &x, &mut y).unwrap();
    saxpy(10.0, &x[1..], &mut y[..2]).unwrap();
    saxpy(1.0, &shared, &mut boxed).unwrap();
    saxpy(1.0, &y, &mut Mutex::new(&mut boxed).lock().unwrap()).unwrap();
    assert_eq!((y, &*boxed), ([22.0, 34.0, 6.0], &[23.0, 36.0, 9.0][..]));
    custom(&x[..], &mut y[..]).unwrap();
    assert_eq!(y, [33.0; 3]);
    assert_eq!(
        [AsView::shape(&x), AsView::shape(&shared), AsView::shape(&&x[1..]), AsView::shape(&y)],
        [[3], [3], [2], [3]]
    );
}

#[test]
fn the_traits_do_not_hide_the_length_of_an_array() {
    const TAPS: [f32; 2] = [0.5; 2];
    assert_eq!(doubled(&[1.0; TAPS.len()]).unwrap().to_vec().unwrap(), [2.0; 2]);
}

#[test]
fn a_slice_gets_a_shape_that_fits_it() {
    let mut data = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    assert_eq!(row_sums(&View::from_slice(&data, [2, 3]).unwrap()).unwrap().into_vec().unwrap(), [6.0, 15.0]);
    let windows = View::from_strided_slice(&data, [3, 2], [2, 1]).unwrap();
    assert_eq!(row_sums(&windows).unwrap().into_vec().unwrap(), [3.0, 7.0, 11.0]);
    let repeated = View::from_strided_slice(&data, [5, 2], [1, 0]).unwrap();
    assert_eq!(row_sums(&repeated).unwrap().into_vec().unwrap(), [2.0, 4.0, 6.0, 8.0, 10.0]);
    assert!(row_sums(&data).unwrap_err().to_string().contains("[6]"));
    assert!(View::from_strided_slice(&data, [3, 2], [2, 2]).is_err());
    assert!(View::from_strided_slice(&data, [3, 2], [usize::MAX, 1]).is_err());
    assert!(View::from_slice(&data, [2, 2]).is_err() && ViewMut::from_slice(&mut data, [7]).is_err());
}

#[test]
fn the_cpu_keeps_a_vector_where_it_is_and_other_devices_copy_it() {
    for device in devices() {
        let data = vec![1.0, 2.0, 3.0, 4.0];
        let (address, on_host) = (data.as_ptr(), device.mixes_with(&Device::cpu()));
        let mut tensor = Tensor::from_vec(&device, data, [2, 2]).unwrap();
        saxpy(2.0, &Tensor::full(&device, [4], 5.0).unwrap(), &mut tensor).unwrap();
        assert_eq!(tensor.as_slice().ok().map(<[f32]>::as_ptr), on_host.then_some(address));
        assert_eq!(tensor.as_mut_slice().is_ok(), on_host);
        let result = doubled(&tensor).unwrap();
        let data = tensor.into_vec().unwrap();
        assert_eq!(data, [11.0, 12.0, 13.0, 14.0]);
        if on_host {
            assert_eq!(data.as_ptr(), address);
            let address = result.as_slice().unwrap().as_ptr();
            let mut result = result.into_vec().unwrap();
            assert_eq!(result.as_ptr(), address);
            result.extend([0.0; 1000]);
            assert_eq!(result[..5], [22.0, 24.0, 26.0, 28.0, 0.0]);
        }
        assert!(Tensor::from_vec(&device, vec![1.0; 3], [2, 2]).is_err());
    }
}

#[test]
fn beside_a_gpu_tensor_it_is_an_error_that_says_how_to_upload() {
    for device in devices() {
        let (x, mut y) = (Tensor::full(&device, [2], 1.0).unwrap(), vec![1.0; 2]);
        match saxpy(2.0, &x, &mut y) {
            Ok(()) => assert!(device.mixes_with(&Device::cpu()) && y == [3.0; 2]),
            Err(error) => {
                assert!(
                    matches!(error, Error::MixedDevices { .. }) && error.to_string().contains("Tensor::from_slice"),
                    "{error}"
                );
                assert!(!device.mixes_with(&Device::cpu()) && y == [1.0; 2]);
            }
        }
    }
}

#[test]
fn a_fault_comes_at_once_and_poisons_tensors_but_no_host_memory() {
    let (mut y, mut tensor) = (vec![0.0; 3], Tensor::zeros(&Device::cpu(), [3]).unwrap());
    assert!(matches!(saxpy(1.0, &[1.0], &mut y), Err(Error::Fault { .. })));
    y.fill(0.0);
    saxpy(1.0, &[1.0; 3], &mut y).unwrap();
    assert_eq!(doubled(&y).unwrap().into_vec().unwrap(), [2.0; 3]);

    assert!(saxpy(1.0, &[1.0], &mut tensor).is_err());
    assert!(tensor.as_slice().is_err());
    // A slice cannot carry the poison on, so the launch itself must fail.
    assert!(matches!(saxpy(1.0, &tensor, &mut y), Err(Error::Fault { .. })));
    assert!(tensor.into_vec().is_err());
}

#[test]
fn launches_run_inside_a_rayon_pool() {
    let (x, mut y) = (Vec::from_iter((0..1 << 20).map(|i| i as f32)), vec![1.0; 1 << 20]);
    y.par_chunks_mut(1 << 17).zip(x.par_chunks(1 << 17)).try_for_each(|(y, x)| saxpy(2.0, x, y)).unwrap();
    assert!(y.iter().zip(&x).all(|(&y, x)| y == 2.0 * x + 1.0));
}

#[test]
fn results_larger_than_the_caches_are_stored_at_any_alignment() {
    #[kernel]
    fn number(out: &mut [u32]) {
        out[global_id()] = global_id() as u32;
    }

    let mut out = vec![0; (4 << 20) + 20];
    for skipped in [0, 1, 4] {
        number(&mut out[skipped..]).unwrap();
        assert!(out[skipped..].iter().copied().eq(0..(out.len() - skipped) as u32));
    }
}

#[test]
fn the_cores_share_a_long_fill_or_copy_and_miss_no_element() {
    let (device, len) = (Device::cpu(), 1_000_003);
    let data = Vec::from_iter((0..len as u32).map(|at| [at, !at, 7]));
    let source = Tensor::from_slice(&device, &data, [len]).unwrap();
    let mut copy = source.try_clone().unwrap();
    copy.view_mut(1..len - 1).unwrap().fill([1, 2, 3]).unwrap();
    assert!(source.to_vec().unwrap() == data);
    let filled = copy.to_vec().unwrap();
    assert_eq!([filled[0], filled[len - 1]], [data[0], data[len - 1]]);
    assert!(filled[1..len - 1].iter().all(|&element| element == [1, 2, 3]));
}
