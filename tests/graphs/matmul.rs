//! Matmuls in each layout, and convolutions.

use kernova::prelude::*;

use crate::data::*;

graph! {
    #[max_stages(1)]
    pub fn matmul<T: Float>(a: T[M, K], b: T[K, N]) -> T[M, N] {
        (a * b).sum(K)
    }

    #[max_stages(1)]
    fn both_along_depth(a: f32[Batch, M, K], b: f32[Batch, N, K]) -> f32[Batch, M, N] {
        (a.tanh() * b).sum(K)
    }

    #[max_stages(1)]
    fn transposed_result(a: f32[K, M], b: f32[K, N], bias: f32[M]) -> f32[N, M] {
        (a * b).sum(K) + bias
    }

    fn integer_product(a: i32[M, K], b: i32[K, N]) -> i32[M, N] {
        (a * b).sum(K)
    }

    pub fn conv2d(x: f32[B, Ci, H, W], w: f32[Co, Ci, Kh, Kw], stride: u32, pad: u32) -> f32[B, Co, Oh, Ow] {
        let Oh = dim((H.len() + 2 * pad - Kh.len()) / stride + 1);
        let Ow = dim((W.len() + 2 * pad - Kw.len()) / stride + 1);
        let row = Oh.index() * stride + Kh.index() - pad;
        let column = Ow.index() * stride + Kw.index() - pad;
        let windows = if row < H.len() && column < W.len() { x.gather(H, row).gather(W, column) } else { 0.0 };
        (windows * w).sum(Ci, Kh, Kw)
    }

    #[max_stages(1)]
    fn conv_bias_relu(x: f32[B, Ci, H, W], w: f32[Co, Ci, Kh, Kw], bias: f32[Co], stride: u32, pad: u32) -> f32[B, Co, Y, X] {
        (conv2d(x, w, stride, pad) + bias).max(0.0)
    }

    #[max_stages(2)]
    fn conv_backward(
        x: f32[B, Ci, H, W], w: f32[Co, Ci, Kh, Kw], dy: f32[B, Co, Y, X], stride: u32, pad: u32,
    ) -> (f32[B, Ci, H, W], f32[Co, Ci, Kh, Kw]) {
        let y: f32[B, Co, Y, X] = conv2d(x, w, stride, pad);
        let loss = (y * dy).sum();
        (loss.grad(x), loss.grad(w))
    }

    fn halving_backward(x: f32[B, Ci, H, W], w: f32[Co, Ci, Kh, Kw], dy: f32[B, Co, Y, X], pad: u32) -> f32[B, Ci, H, W] {
        let y: f32[B, Co, Y, X] = conv2d(x, w, 2, pad);
        (y * dy).sum().grad(x)
    }
}

/// Sides that are empty, thin, partial tiles and several tiles, and a depth that is split.
const SIZES: [[usize; 3]; 9] = [
    [0, 2, 3],
    [9, 0, 9],
    [1, 40, 50],
    [50, 40, 1],
    [2, 1100, 3],
    [7, 5, 9],
    [65, 18, 67],
    [250, 3, 270],
    [9, 8200, 10],
];

#[test]
fn a_plain_matmul_matches() {
    for device in crate::devices() {
        for [m, k, n] in SIZES {
            let (a, b) = (random(&device, 1, &[m, k]), random(&device, 2, &[k, n]));
            let expected = table([m, n], |[i, j]| sum(k, |at| a.0[i * k + at] * b.0[at * n + j]));
            assert_within(&download(&matmul(&a.1, &b.1).unwrap()), &expected, 1e-4);
        }
    }
}

#[test]
fn a_batched_matmul_fuses_its_producer() {
    for device in crate::devices() {
        for [m, k, n] in [[1, 33, 20], [11, 259, 13], [53, 4, 35]] {
            let (a, b) = (random(&device, 3, &[2, m, k]), random(&device, 4, &[2, n, k]));
            let element = |[batch, i, j]: [usize; 3]| {
                sum(k, |at| a.0[(batch * m + i) * k + at].tanh() * b.0[(batch * n + j) * k + at])
            };
            assert_close(&both_along_depth(&a.1, &b.1).unwrap(), &table([2, m, n], element));
        }
    }
}

#[test]
fn the_return_type_sets_a_matmuls_layout() {
    for device in crate::devices() {
        for [m, k, n] in [[20, 33, 1], [11, 259, 13], [35, 4, 53]] {
            let (a, b, bias) = (random(&device, 5, &[k, m]), random(&device, 6, &[k, n]), random(&device, 7, &[m]));
            let expected = table([n, m], |[j, i]| sum(k, |at| a.0[at * m + i] * b.0[at * n + j]) + bias.0[i]);
            assert_close(&transposed_result(&a.1, &b.1, &bias.1).unwrap(), &expected);
        }
    }
}

#[test]
fn integers_multiply_exactly() {
    for device in crate::devices() {
        let (a, b): (Vec<i32>, Vec<i32>) =
            ((0..90).map(|at| at * 1001 - 40_000).collect(), (0..99).map(|at| 50 - at).collect());
        let element = |at: usize| (0..9).map(|k| a[at / 11 * 9 + k] * b[k * 11 + at % 11]).sum();
        let found = integer_product(&tensor(&device, &a, &[10, 9]), &tensor(&device, &b, &[9, 11])).unwrap();
        assert_eq!(found.to_vec().unwrap(), (0..110).map(element).collect::<Vec<i32>>());
    }
}

struct Convolution {
    x: [usize; 4],
    w: [usize; 4],
    stride: usize,
    pad: usize,
}

const CONVOLUTIONS: [Convolution; 4] = [
    Convolution { x: [2, 3, 7, 9], w: [10, 3, 3, 3], stride: 1, pad: 1 },
    Convolution { x: [1, 9, 11, 8], w: [9, 9, 2, 3], stride: 2, pad: 0 },
    Convolution { x: [3, 1, 6, 21], w: [1, 1, 5, 4], stride: 3, pad: 2 },
    Convolution { x: [1, 2, 1, 1], w: [3, 2, 1, 1], stride: 1, pad: 0 },
];

impl Convolution {
    fn output(&self) -> [usize; 4] {
        let side = |axis: usize| (self.x[axis] + 2 * self.pad - self.w[axis]) / self.stride + 1;
        [self.x[0], self.w[0], side(2), side(3)]
    }

    /// The flat positions in the input, the weights and the output of each product.
    fn products(&self) -> Vec<[usize; 3]> {
        let ([_, channels, height, width], [_, _, rows, columns], y) = (self.x, self.w, self.output());
        let mut products = Vec::new();
        for at in 0..y.iter().product() {
            let [b, co, oh, ow] = [at / (y[1] * y[2] * y[3]), at / (y[2] * y[3]) % y[1], at / y[3] % y[2], at % y[3]];
            for tap in 0..channels * rows * columns {
                let row = (oh * self.stride + tap / columns % rows).wrapping_sub(self.pad);
                let column = (ow * self.stride + tap % columns).wrapping_sub(self.pad);
                if row < height && column < width {
                    let plane = b * channels + tap / (rows * columns);
                    products.push([(plane * height + row) * width + column, co * channels * rows * columns + tap, at]);
                }
            }
        }
        products
    }

    fn check_gradients(&self, device: &Device) {
        self.check_gradients_with(device, 0.5);
    }

    fn check_gradients_with(&self, device: &Device, first_weight: f64) {
        let (x, mut w, dy) =
            (random(device, 1, &self.x), random(device, 2, &self.w), random(device, 3, &self.output()));
        w.0[0] = first_weight;
        w.1 = upload(device, &w.0, &self.w);
        let (mut dx, mut dw) = (vec![0.0; x.0.len()], vec![0.0; w.0.len()]);
        for [from, by, to] in self.products() {
            dx[from] += dy.0[to] * w.0[by];
            dw[by] += dy.0[to] * x.0[from];
        }
        let found = conv_backward(&x.1, &w.1, &dy.1, self.stride as u32, self.pad as u32).unwrap();
        assert_close(&found.0, &dx);
        assert_close(&found.1, &dw);
        if self.stride == 2 {
            assert_close(&halving_backward(&x.1, &w.1, &dy.1, self.pad as u32).unwrap(), &dx);
        }
    }
}

#[test]
fn a_convolution_is_one_matmul_that_stores_no_windows() {
    assert!(kernova::plan!(conv_bias_relu).starts_with("conv_bias_relu: 1 stage, no temporaries"));
    for device in crate::devices() {
        for case in CONVOLUTIONS {
            let (x, w, bias) =
                (random(&device, 1, &case.x), random(&device, 2, &case.w), random(&device, 3, &case.w[..1]));
            let mut expected = table(case.output(), |[_, co, _, _]| bias.0[co]);
            case.products().into_iter().for_each(|[from, by, to]| expected[to] += x.0[from] * w.0[by]);
            let y = conv_bias_relu(&x.1, &w.1, &bias.1, case.stride as u32, case.pad as u32).unwrap();
            assert_eq!(y.shape(), case.output());
            assert_close(&y, &expected.iter().map(|value| value.max(0.0)).collect::<Vec<_>>());
        }
    }
}

#[test]
fn a_convolutions_gradients_are_two_matmuls() {
    assert!(kernova::plan!(conv_backward).starts_with("conv_backward: 2 stages, no temporaries"));
    // A stride that is known trades a temporary for the products with zeros.
    assert!(kernova::plan!(halving_backward).starts_with("halving_backward: 2 stages, 1 temporary"));
    for device in crate::devices() {
        CONVOLUTIONS.iter().for_each(|case| case.check_gradients(&device));
    }
    // More windows than a slab, more places than a block, and a depth that is split.
    for device in crate::cpu_blocks::cpus() {
        Convolution { x: [2, 9, 13, 12], w: [33, 9, 3, 3], stride: 1, pad: 1 }.check_gradients(&device);
        Convolution { x: [3, 3, 111, 110], w: [3, 3, 2, 2], stride: 2, pad: 0 }.check_gradients(&device);
    }
}

#[test]
fn a_weight_that_is_not_finite_reaches_only_the_gradients_of_inputs_that_it_met() {
    for device in crate::devices() {
        for weight in [f64::INFINITY, f64::NAN] {
            CONVOLUTIONS.iter().for_each(|case| case.check_gradients_with(&device, weight));
        }
    }
}

#[test]
fn inputs_that_no_window_reaches_get_no_gradient() {
    for device in crate::devices() {
        let ones = |len| tensor(&device, &vec![1.0; len], &[1, 1, 1, len]);
        let (dx, _) = conv_backward(&ones(11), &ones(4), &ones(2), 4, 0).unwrap();
        assert_eq!(dx.to_vec().unwrap(), [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0]);
    }
}
