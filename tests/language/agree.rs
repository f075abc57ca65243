//! Runs a function of two numbers on every device and on the host.

use kernova::prelude::*;

/// Small enough that no test overflows by accident, which would panic on the host.
pub const INPUTS: [i32; 11] = [-9, -3, -1, 0, 1, 2, 3, 4, 7, 12, 40];

pub type Launcher = fn(&Tensor<[i32; 2]>, &mut Tensor<i32>) -> kernova::Result<()>;

pub fn check(host: fn(i32, i32) -> i32, launch: Launcher) {
    let pairs: Vec<[i32; 2]> = INPUTS.iter().flat_map(|&a| INPUTS.map(|b| [a, b])).collect();
    let expected: Vec<i32> = pairs.iter().map(|&[a, b]| host(a, b)).collect();
    assert!(expected.iter().any(|value| *value != expected[0]), "the result must depend on the inputs");
    for device in crate::devices() {
        let inputs = Tensor::from_slice(&device, &pairs, [pairs.len()]).unwrap();
        let mut results = Tensor::zeros(&device, [pairs.len()]).unwrap();
        launch(&inputs, &mut results).unwrap();
        for ((pair, found), expected) in pairs.iter().zip(results.to_vec().unwrap()).zip(&expected) {
            assert_eq!(found, *expected, "for {pair:?}");
        }
    }
}

/// Makes a test of each function from two `i32`s to one.
macro_rules! agree {
    ($($(#[$attribute:meta])* fn $name:ident($($params:tt)*) $body:block)*) => {$(
        #[test]
        fn $name() {
            #[kernel]
            $(#[$attribute])*
            fn case($($params)*) -> i32 $body

            #[kernel]
            fn launch(pairs: &[[i32; 2]], results: &mut [i32]) {
                let [a, b] = pairs[global_id()];
                results[global_id()] = case(a, b);
            }

            crate::agree::check(case, |pairs, results| launch(pairs, results));
        }
    )*};
}
