//! Parameters with several axes.

use kernova::prelude::*;

#[kernel]
fn neighbours(image: &NdSlice<i32, 2>, [row, col]: [usize; 2]) -> i32 {
    let [height, width] = image.shape();
    let below = image.get([row + 1, col]).copied().unwrap_or(-1);
    image[[row, (col + width - 1) % width]] * 100 + below + (height * image.len()) as i32
}

#[kernel]
fn stencil(image: &NdSlice<i32, 2>, out: &mut NdSlice<i32, 2>) {
    out[global_index()] = neighbours(image, global_index());
}

#[test]
fn the_grid_is_the_shape() {
    for (device, shape) in
        crate::devices().flat_map(|device| [[3, 37], [70, 2], [0, 5]].map(|shape| (device.clone(), shape)))
    {
        let numbers = Vec::from_iter(0..(shape[0] * shape[1]) as i32);
        let (image, mut out) =
            (Tensor::from_slice(&device, &numbers, shape).unwrap(), Tensor::zeros(&device, shape).unwrap());
        stencil(&image, &mut out).unwrap();
        let image = NdSlice::from_vec(numbers, shape).unwrap();
        let expected = (0..image.len()).map(|at| neighbours(&image, [at / shape[1], at % shape[1]]));
        assert_eq!(out.to_vec().unwrap(), Vec::from_iter(expected));
    }
}

#[test]
fn axes_beyond_three_share_z() {
    #[kernel]
    fn number(out: &mut NdSlice<u32, 5>) {
        let index @ [a, b, c, d, e] = global_index();
        out[index] = ((((a * 3 + b) * 4 + c) * 2 + d) * 5 + e) as u32;
    }

    for device in crate::devices() {
        let mut out = Tensor::zeros(&device, [2, 3, 4, 2, 5]).unwrap();
        number(&mut out).unwrap();
        assert_eq!(out.to_vec().unwrap(), Vec::from_iter(0..240));
    }
}

#[test]
fn each_axis_is_checked_by_itself() {
    #[kernel(threads = 1)]
    fn count(row: usize, col: usize, counts: &NdSlice<Atomic<u32>, 2>) {
        counts[[row, col]].fetch_add(1);
    }

    for device in crate::devices() {
        let mut counts = Tensor::zeros(&device, [2, 3]).unwrap();
        count(1, 2, &mut counts).unwrap();
        assert_eq!(counts.to_vec().unwrap(), [0, 0, 0, 0, 0, 1]);
        let fault = count(0, 3, &mut counts).and_then(|()| device.synchronize()).unwrap_err();
        assert!(fault.to_string().ends_with("the len is 3 but the index is 3"), "{fault}");
    }
}

#[test]
fn another_rank_or_shape_is_refused() {
    #[kernel]
    fn swap(a: &mut NdSlice<u8, 2>, b: &mut NdSlice<u8, 2>) {
        std::mem::swap(&mut a[global_index()], &mut b[global_index()]);
    }

    let refusal = |a: &[usize], b: &[usize]| {
        let [mut a, mut b] = [a, b].map(|shape| Tensor::zeros(&Device::cpu(), shape).unwrap());
        swap(&mut a, &mut b).unwrap_err().to_string()
    };
    assert!(refusal(&[6], &[6]).ends_with("`a` must have rank 2, but its shape is [6]"));
    assert!(refusal(&[2, 3], &[3, 2]).contains("`a` has shape [2, 3] but `b` has [3, 2]"));
}
