//! Floats are added in the order that is written, so compensated sums work. The host is the oracle.

use kernova::prelude::*;

use crate::devices::with_baseline;

#[kernel]
fn kahan<T: Float>(term: T, count: u32) -> T {
    let (mut sum, mut lost) = (T::ZERO, T::ZERO);
    for _ in 0..count {
        let corrected = term - lost;
        let next = sum + corrected;
        lost = (next - sum) - corrected;
        sum = next;
    }
    sum
}

#[kernel]
fn neumaier<T: Float>(terms: [T; 4]) -> T {
    let (mut sum, mut lost) = (T::ZERO, T::ZERO);
    for term in terms {
        let next = sum + term;
        lost += if sum.abs() >= term.abs() { (sum - next) + term } else { (term - next) + sum };
        sum = next;
    }
    sum + lost
}

#[kernel]
fn cases<T: Float>(small: T, big: T) -> [T; 9] {
    let rounder = T::from_f64(1.5 * 8388608.0);
    let mut in_turn = small;
    for term in [big, -big] {
        in_turn += term;
    }
    let (sum, part) = (small + big, (small + big) - small);
    [
        kahan(small, 50_000),
        neumaier([small, big, small, -big]),
        (small + big) - big,
        big - (big - small),
        (small + rounder) + -rounder,
        in_turn,
        (small - (sum - part)) + (big - part),
        if big + small == big { T::ONE } else { T::ZERO },
        if big + small > big { T::ONE } else { T::ZERO },
    ]
}

#[kernel(threads = 1)]
fn launch<T: Float>(small: T, big: &[T], results: &mut [T]) {
    results.copy_from_slice(&cases(small, big[0]));
}

fn check<T: Float>(device: &Device, small: T, big: T) {
    let mut results = Tensor::zeros(device, [9]).unwrap();
    launch(small, &Tensor::from_slice(device, &[big], [1]).unwrap(), &mut results).unwrap();
    assert_eq!(results.to_vec().unwrap(), cases(small, big));
}

#[test]
fn sums_are_not_reassociated() {
    assert_eq!(cases(0.1f32, 1e8)[..3], [5000.0, 0.2, 0.0]);
    for device in with_baseline() {
        check(&device, 0.1f32, 1e8);
        if device.info().features.f64 {
            check(&device, 0.1f64, 1e18);
        }
    }
}

graph! {
    fn cancel(x: f32[N], big: f32) -> f32[N] { (x + big) - big }
    fn down(x: f32[Rows, Cols]) -> f32[Rows, Cols] { x.cumsum(Rows) }
}

#[test]
fn a_graph_adds_as_it_is_written_and_its_scans_are_compensated() {
    for device in crate::devices() {
        let x = Tensor::from_slice(&device, &[0.1], [1]).unwrap();
        assert_eq!(cancel(&x, 1e8).unwrap().to_vec().unwrap(), [0.0]);
        let rows = 1_000_000;
        let column = Tensor::from_slice(&device, &vec![0.1; rows], [rows, 1]).unwrap();
        let last = down(&column).unwrap().view(rows - 1..).unwrap().to_vec().unwrap();
        assert_eq!(last, [(f64::from(0.1f32) * rows as f64) as f32]);
    }
}

#[test]
fn an_infinity_does_not_cancel() {
    #[kernel(threads = 1)]
    fn cancel_out(y: &mut [f32]) {
        let x = y[0];
        y.copy_from_slice(&[x - x, x * 0.0, x / x]);
    }

    for device in crate::devices() {
        let mut y = Tensor::from_slice(&device, &[f32::INFINITY; 3], [3]).unwrap();
        cancel_out(&mut y).unwrap();
        assert!(y.to_vec().unwrap().iter().all(|result| result.is_nan()), "{y}");
    }
}
