//! Positions, new dimensions, gathers and renames.

use kernova::Error;
use kernova::prelude::*;

use crate::data::*;

graph! {
    fn embed(table: f32[V, D], ids: u32[B, T]) -> f32[B, T, D] {
        table.gather(V, ids)
    }

    fn pick(x: f32[B, V], ids: i64[B]) -> f32[B] {
        x.gather(V, ids)
    }

    #[max_stages(1)]
    fn max_pool(x: f32[C, N], size: u32, stride: u32) -> f32[C, Out] {
        let K = dim(size);
        let Out = dim((N.len() - K.len()) / stride + 1);
        x.gather(N, Out.index() * stride + K.index()).amax(K)
    }

    #[max_stages(1)]
    fn differences(x: f32[N]) -> f32[N] {
        let before = x.gather(N, N.index() - 1);
        x - if N.index() > 0 { before } else { 0.0 }
    }

    fn guarded_sum(table: f32[V, D], ids: u32[B]) -> f32[B] {
        if ids < V.len() { table.gather(V, ids).sum(D) } else { -1.0 }
    }

    fn safe_quotient(a: i32[N], b: i32[N]) -> i32[N] {
        if b != 0 && a / b > 1 { a / b } else { 0 }
    }

    fn transpose(x: u8[A, B]) -> u8[B, A] {
        x
    }

    fn outer(a: f32[I], b: f32[J]) -> f32[I, J] {
        a.broadcast(J) * b
    }

    fn one_hot(labels: u32[B], classes: usize) -> f32[B, V] {
        let V = dim(classes);
        (labels == V.index()) as u32 as f32
    }

    fn identity(size: u32) -> i32[I, J] {
        let I = dim(size);
        let J = dim((size as f32 * 1.5).ceil() as u32);
        if I.index() == J.index() { 1 } else { 0 }
    }

    #[max_stages(1)]
    fn square_layer(x: f32[B, In], w: f32[In, Out]) -> f32[B, In] {
        (x * w).sum(In).rename(Out, In) + x
    }

    fn centered_pool(x: f32[C, N]) -> f32[C, Out] {
        let pooled = max_pool(x, 2, 2);
        pooled - pooled.mean(Out)
    }

    fn count_positive(x: f16[N]) -> f16[] {
        (if x > 0.0 { 1.0 } else { 0.0 }).sum(N)
    }

    #[max_stages(1)]
    fn concatenate(a: f32[A], b: f32[B]) -> f32[Both] {
        let Both = dim(A.len() + B.len());
        let at = Both.index();
        if at < A.len() { a.gather(A, at) } else { b.gather(B, at - A.len()) }
    }
}

#[test]
fn gather_lines_the_rest_up_with_the_ids() {
    for device in crate::devices() {
        let ((values, table_tensor), ids) = (random(&device, 1, &[5, 12]), [4, 0, 0, 2, 3, 1]);
        let y = embed(&table_tensor, &tensor(&device, &ids, &[2, 3])).unwrap();
        assert_eq!(y.shape(), [2, 3, 12]);
        assert_close(&y, &table([6, 12], |[at, d]| values[ids[at] as usize * 12 + d]));
        if device.info().features.i64 {
            let picked = pick(&table_tensor, &tensor(&device, &[11, 0, 3, 3, 7], &[5])).unwrap();
            assert_close(&picked, &[values[11], values[12], values[27], values[39], values[55]]);
        }
    }
}

#[test]
fn a_bad_id_is_a_fault() {
    for device in crate::devices() {
        let (_, table) = random(&device, 1, &[5, 4]);
        let error = embed(&table, &tensor(&device, &[1, 5], &[1, 2])).and_then(|y| y.to_vec()).unwrap_err();
        assert!(matches!(error, Error::Fault { .. }));
        let text = error.to_string();
        assert!(
            text.contains("embed")
                && text.contains("the len is 5 but the index is 5")
                && text.contains("indexing.rs:10"),
            "{text}"
        );
        for id in [-1, 1 << 32].into_iter().filter(|_| device.info().features.i64) {
            let picked = pick(&table, &tensor(&device, &[0, 0, id, 0, 0], &[5])).and_then(|y| y.to_vec());
            assert!(matches!(picked, Err(Error::Fault { .. })));
        }
    }
}

#[test]
fn windows_slide() {
    for device in crate::devices() {
        for [len, size, stride] in [[9, 2, 2], [40, 3, 1], [50, 17, 4], [5, 5, 9]] {
            let ((x, tensor), count) = (random(&device, 2, &[3, len]), (len - size) / stride + 1);
            let most =
                |[c, at]: [usize; 2]| x[c * len + at * stride..][..size].iter().copied().fold(f64::MIN, f64::max);
            assert_close(&max_pool(&tensor, size as u32, stride as u32).unwrap(), &table([3, count], most));
        }
        let lowest = max_pool(&tensor(&device, &[f32::NEG_INFINITY; 2], &[1, 2]), 2, 2).unwrap();
        assert_eq!(lowest.to_vec().unwrap(), [f32::NEG_INFINITY]);
    }
}

#[test]
fn an_untaken_branch_never_faults() {
    for device in crate::devices() {
        let x = tensor(&device, &[1.0, 3.0, 7.0, 8.0], &[4]);
        assert_close(&differences(&x).unwrap(), &[1.0, 2.0, 4.0, 1.0]);
        assert_close(&concatenate(&x, &x.view(1..3).unwrap()).unwrap(), &[1.0, 3.0, 7.0, 8.0, 3.0, 7.0]);
        assert_close(&concatenate(&x.view(..0).unwrap(), &x).unwrap(), &[1.0, 3.0, 7.0, 8.0]);
        assert_close(
            &guarded_sum(&x.reshape([2, 2]).unwrap(), &tensor(&device, &[1, 9, 0], &[3])).unwrap(),
            &[15.0, -1.0, 4.0],
        );
        let quotients = safe_quotient(&tensor(&device, &[9, 9, 9], &[3]), &tensor(&device, &[2, 0, 9], &[3])).unwrap();
        assert_eq!(quotients.to_vec().unwrap(), [4, 0, 0]);
    }
}

#[test]
fn the_return_type_transposes() {
    for device in crate::devices() {
        let bytes: Vec<u8> = (0..=255).take(7 * 20).collect();
        let expected: Vec<u8> = (0..140).map(|at| bytes[at % 7 * 20 + at / 7]).collect();
        assert_eq!(transpose(&tensor(&device, &bytes, &[7, 20])).unwrap().to_vec().unwrap(), expected);
    }
}

#[test]
fn broadcasts_and_positions_add_names() {
    for device in crate::devices() {
        let y = outer(&tensor(&device, &[1.0, 2.0], &[2]), &tensor(&device, &[3.0, 4.0, 5.0], &[3])).unwrap();
        assert_close(&y, &[3.0, 4.0, 5.0, 6.0, 8.0, 10.0]);
        assert_close(&one_hot(&tensor(&device, &[2, 0], &[2]), 3).unwrap(), &[0.0, 0.0, 1.0, 1.0, 0.0, 0.0]);
        assert_eq!(identity(&device, 2).unwrap().to_vec().unwrap(), [1, 0, 0, 0, 1, 0]);
    }
}

#[test]
fn a_rename_after_a_matmul_keeps_the_epilogue_fused() {
    for device in crate::devices() {
        let (x, w) = (random(&device, 1, &[9, 10]), random(&device, 2, &[10, 10]));
        let expected = table([9, 10], |[b, o]| sum(10, |i| x.0[b * 10 + i] * w.0[i * 10 + o]) + x.0[b * 10 + o]);
        assert_close(&square_layer(&x.1, &w.1).unwrap(), &expected);
        let error = square_layer(&x.1, &random(&device, 2, &[10, 11]).1).unwrap_err().to_string();
        assert_eq!(error, "square_layer: dimension `In` is 10 in `x` but 11 in `w` (shapes [9, 10] and [10, 11])");
    }
}

#[test]
fn a_size_that_underflows_is_an_error() {
    let x = tensor(&Device::cpu(), &[1.0; 2], &[1, 2]);
    let error = max_pool(&x, 3, 1).unwrap_err().to_string();
    assert_eq!(
        error,
        "max_pool: dimension `Out` underflows, overflows or divides by zero when `K` is 3, `N` is 2, `stride` is 1"
    );
    assert!(max_pool(&x, 1, 0).is_err());
    assert!(matches!(identity(&Device::cpu(), 1 << 20), Err(Error::TooLarge { .. })));
}

#[test]
fn the_return_type_lends_its_names_and_its_type() {
    for device in crate::devices() {
        assert_close(&centered_pool(&tensor(&device, &[1.0, 2.0, 6.0, 3.0], &[1, 4])).unwrap(), &[-2.0, 2.0]);
        assert_close(&count_positive(&upload(&device, &[1.0, -2.0, 6.0], &[3])).unwrap(), &[2.0]);
    }
}
