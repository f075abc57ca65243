//! `ndarray`'s arrays, and its way of printing.

use kernova::ndarray::{Array, ArrayD, array, s};
use kernova::prelude::*;

use crate::devices::devices;
use crate::divide;

fn ramp(shape: &[usize]) -> ArrayD<f32> {
    Array::from_iter((0..shape.iter().product()).map(|i: usize| i as f32 * 0.25)).into_shape_with_order(shape).unwrap()
}

#[test]
fn arrays_of_any_layout_survive_a_round_trip() {
    let (cube, row) = (ramp(&[2, 3, 4]), ramp(&[3]));
    let strided = cube.slice(s![..;-1, 1.., ..;2]).into_dyn();
    let (scalar, empty) = (ramp(&[]), ramp(&[2, 0]));
    for device in devices() {
        for array in
            [cube.view(), cube.t(), strided.view(), row.broadcast(&[2, 3][..]).unwrap(), scalar.view(), empty.view()]
        {
            assert_eq!(Tensor::from_ndarray(&device, &array).unwrap().to_ndarray().unwrap(), array);
        }
        let matrix = Tensor::from_ndarray(&device, &array![[1u8, 2], [3, 4]]).unwrap();
        assert_eq!(matrix.view(1..).unwrap().to_ndarray().unwrap(), array![[3, 4]].into_dyn());
        assert_eq!(pollster::block_on(matrix.to_ndarray_async()).unwrap(), array![[1, 2], [3, 4]].into_dyn());
    }
}

#[test]
fn shapes_that_only_one_side_allows_are_errors() {
    let (device, one) = (Device::cpu(), ramp(&[]));
    let huge = one.broadcast(&[1 << 20, 1 << 20][..]).unwrap();
    assert!(Tensor::from_ndarray(&device, &huge).unwrap_err().to_string().contains("too large"));
    let empty = Tensor::<f32>::zeros(&device, [0, 1 << 31, 1 << 31, 1 << 31]).unwrap();
    assert!(empty.to_ndarray().unwrap_err().to_string().contains("ndarray refuses"));
}

#[test]
fn tensors_print_as_ndarray_does() {
    let shapes: [&[usize]; 13] = [
        &[],
        &[0],
        &[2, 0, 3],
        &[499],
        &[500],
        &[2, 3],
        &[11, 50],
        &[12, 50],
        &[6, 12, 11],
        &[7, 2, 3, 12],
        // These are read in parts.
        &[300_000],
        &[700, 700],
        &[2, 7, 300_000],
    ];
    for device in devices() {
        for array in shapes.map(ramp) {
            let tensor = Tensor::from_ndarray(&device, &array).unwrap();
            assert_eq!(format!("{tensor}"), format!("{array}"));
            assert_eq!(format!("{tensor:>+8.1}"), format!("{array:>+8.1}"));
            if array.len() < 1000 {
                assert_eq!(format!("{tensor:#}"), format!("{array:#}"));
            }
        }
    }
}

#[test]
fn a_fault_prints_as_its_error_even_among_the_elements_left_out() {
    for device in devices() {
        let mut values = Tensor::zeros(&device, [300_000]).unwrap();
        let _ = divide(0, &mut values.view_mut(1000..1001).unwrap());
        assert!(values.to_string().starts_with("<kernel `divide` faulted"), "{values}");
        assert_eq!(values.view(..2).unwrap().to_string(), "[0, 0]");
    }
}

#[kernel]
fn add_flat(x: &[f32], y: &mut [f32]) {
    y[global_id()] += x[global_id()];
}

#[kernel]
fn add_in_place(x: &NdSlice<f32, 3>, y: &mut NdSlice<f32, 3>) {
    y[global_index()] += x[global_index()];
}

#[test]
fn arrays_of_any_layout_are_arguments() {
    let (cube, row) = (ramp(&[4, 6, 19]), ramp(&[19]));
    let sources =
        [cube.slice(s![..;-2, 1..4, ..]), cube.slice(s![2.., ..;-2, ..;-1]), row.broadcast([2, 3, 19]).unwrap()];
    for (x, takes_strides) in sources.iter().flat_map(|x| [(x, false), (x, true)]) {
        let (mut y, mut expected) = (ramp(&[38, 4, 3]), ramp(&[38, 4, 3]));
        let part = s![..;-2, 1..3, ..];
        let mut target = y.slice_mut(part).permuted_axes([1, 2, 0]);
        if takes_strides { add_in_place(x, &mut target) } else { add_flat(&**x, &mut *target) }.unwrap();
        expected.slice_mut(part).permuted_axes([1, 2, 0]).zip_mut_with(x, |y, x| *y += x);
        assert_eq!(y, expected);
    }
}

#[test]
fn an_array_that_shares_its_elements_is_written_alone() {
    let original = array![1.0, 2.0].into_shared();
    let mut copy = original.clone();
    add_flat(&original, &mut copy).unwrap();
    assert_eq!((original.to_vec(), copy.to_vec()), (vec![1.0, 2.0], vec![2.0, 4.0]));
}
