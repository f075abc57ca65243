//! A branch that is not taken has no gradient and no fault, whatever it would compute. And `grad` tells its variable from
//! equal values.

use kernova::prelude::*;

use crate::data::*;

/// Makes a test of each branch. It is taken for the ids 0 and 1, where `x` is `[2, 3]`, `table` is `[2, 2]`, and `rows`
/// is NaN for the id 9.
macro_rules! guarded {
    ($($name:ident(|$x:ident, $table:ident, $rows:ident, $ids:ident| $branch:expr);)*) => {$(
        #[test]
        fn $name() {
            graph! {
                fn both<T: Float>($x: T[D, C], $table: T[V, D], $rows: T[B, D], $ids: u32[B]) -> (T[], T[D, C]) {
                    let loss = (if $ids < V.len() { $branch } else { 0.0 }).sin().sum();
                    (loss, loss.grad($x))
                }
            }

            fn run<T: Float>(device: &Device, x: &[f64]) -> [Vec<f64>; 2] {
                let table = upload::<T>(device, &[0.5, 1.5, 0.25, 0.75], &[2, 2]);
                let rows = upload(device, &[0.5, 1.0, f64::NAN, f64::NAN, 2.0, 0.25], &[3, 2]);
                let ids = tensor(device, &[1, 9, 0], &[3]);
                let (loss, gradient) = both(&upload(device, x, &[2, 3]), &table, &rows, &ids).unwrap();
                [download(&loss), download(&gradient)]
            }

            let x = [0.3, 0.9, 0.6, 1.2, 0.4, 0.8];
            let loss = |at: usize, step: f64| {
                run::<f64>(&Device::cpu(), &table([6], |[own]| x[own] + if own == at { step } else { 0.0 }))[0][0]
            };
            let expected = table([6], |[at]| (loss(at, 1e-6) - loss(at, -1e-6)) / 2e-6);
            assert!(expected.iter().all(|slope| slope.is_finite()) && expected.iter().any(|slope| slope.abs() > 1e-3));
            crate::devices().for_each(|device| assert_within(&run::<f32>(&device, &x)[1], &expected, 1e-4));
        }
    )*};
}

guarded! {
    a_bad_id_is_not_read_behind_a_log_softmax(|x, known, _rows, ids| {
        (known.gather(V, ids) * x).sum(D).log_softmax(C).gather(C, 0)
    });
    a_bad_id_is_not_read_behind_a_scan_and_a_gather(|x, known, _rows, ids| {
        (known.gather(V, ids) * x).sum(D).cumprod(C).gather(C, ids + 1)
    });
    a_row_of_nan_stays_out_of_a_matmul_and_a_softmax(|x, _known, rows, ids| (rows * x).sum(D).softmax(C).cumsum(C));
    a_root_of_nan_stays_out_of_a_broadcast(|x, _known, rows, ids| (rows * x.sum(C)).sum(D).sqrt().broadcast(C) * x.sum(D));
}

graph! {
    struct Pair { a: f32[N], b: f32[N] }

    fn roots_of_some(x: f32[N], ids: u32[B]) -> f32[N] {
        (if ids != 1 { x.sqrt().gather(N, ids) } else { 0.0 }).sum().grad(x)
    }

    fn by_numbers(x: f32[N], scale: impl Into<f64>) -> (f32[], f32[]) {
        let two = 2.0;
        ((x * two + 2.0 * x * x + two).sum().grad(two), (x * scale + scale * 3.0).sum().grad(scale))
    }

    fn by_parts(x: f32[N]) -> (f32[N], Pair) {
        let (twins, a, b) = ((x, x), x, x);
        ((twins.0 * twins.1).sum().grad(twins.0), (a * b * b).sum().grad(Pair { a, b }))
    }

    fn by_repeats(x: f32[N], times: u32) -> (f32[N], f32[N]) {
        let Out = dim(7);
        (x.gather(N, Out.index() / times).sum().grad(x), x.gather(N, Out.index() * 0 + 1).sum().grad(x))
    }

    fn count_repeats(counts: &mut f32[V], ids: u32[B], _sized: f32[J]) {
        counts.scatter_add(V, ids.broadcast(J), 1.0);
    }
}

#[test]
fn an_element_that_only_an_untaken_branch_reads_has_no_gradient() {
    for device in crate::devices() {
        let (x, ids) = (tensor(&device, &[4.0, -4.0], &[2]), tensor(&device, &[0, 1, 0], &[3]));
        assert_close(&roots_of_some(&x, &ids).unwrap(), &[0.5, 0.0]);
    }
}

#[test]
fn a_variable_is_not_confused_with_an_equal_value() {
    for device in crate::devices() {
        let x = tensor(&device, &[1.0, 3.0], &[2]);
        let ((by_two, by_scale), (by_twin, pair)) = (by_numbers(&x, 3.0).unwrap(), by_parts(&x).unwrap());
        assert_eq!([by_two, by_scale].map(|slope| slope.item().unwrap()), [6.0, 10.0]);
        assert_eq!([by_twin, pair.a, pair.b].map(|slopes| download(&slopes)), [[1.0, 3.0], [1.0, 9.0], [2.0, 18.0]]);
    }
}

#[test]
fn repeated_ids_count_each_time() {
    for device in crate::devices() {
        let x = tensor(&device, &[0.0; 3], &[3]);
        for (times, expected) in [(3, [3.0, 3.0, 1.0]), (u32::MAX, [7.0, 0.0, 0.0]), (1 << 31, [7.0, 0.0, 0.0])] {
            let (divided, constant) = by_repeats(&x, times).unwrap();
            assert_eq!([download(&divided), download(&constant)], [expected, [0.0, 7.0, 0.0]]);
        }
        let mut counts = tensor(&device, &[0.0; 2], &[2]);
        count_repeats(&mut counts, &tensor(&device, &[1, 0, 1], &[3]), &x).unwrap();
        assert_eq!(download(&counts), [3.0, 6.0]);
    }
}
