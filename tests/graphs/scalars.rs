//! Scalars and constants reach each type with all the digits that it has.

use kernova::prelude::*;

use crate::data::*;

const THIRD: f64 = 1.0 / 3.0;

graph! {
    fn affine<T: Float>(x: T[N], scale: impl Into<f64>) -> T[N] {
        x * (1.0 - scale) + THIRD
    }

    fn nested<T: Float>(x: T[N], single: f32) -> (T[N], T[N]) {
        (affine(x, 0.1), affine(x, single))
    }
}

#[test]
fn f64_work_gets_scalars_and_constants_in_f64() {
    for device in crate::devices().filter(|device| device.info().features.f64) {
        let (x, expected) = (tensor(&device, &[1.0f64], &[1]), |scale: f64| [1.0 - scale + THIRD]);
        assert_eq!(download(&affine(&x, 0.1).unwrap()), expected(0.1));
        assert_eq!(download(&affine(&x, 0.1f32).unwrap()), expected(0.1f32.into()));
        let (literal, single) = nested(&x, 0.1).unwrap();
        assert_eq!([download(&literal), download(&single)], [expected(0.1), expected(0.1f32.into())]);
    }
}

#[test]
fn narrower_work_gets_them_in_f32_and_needs_no_f64() {
    for device in crate::devices::with_baseline() {
        let x = tensor(&device, &[1.0f32], &[1]);
        assert_eq!(affine(&x, 0.1).unwrap().to_vec().unwrap(), [1.0 - 0.1 + THIRD as f32]);
        // As an `f16` this scale would be one.
        let x = tensor(&device, &[f16::from_f32(32768.0)], &[1]);
        assert_rounded(&affine(&x, 1.0 - 0.5f64.powi(15)).unwrap(), &[1.0 + THIRD]);
    }
}
