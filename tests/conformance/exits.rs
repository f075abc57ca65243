//! Any number of `match` arms, early returns and checks may follow each other.

use kernova::prelude::*;

use crate::devices::with_baseline;

macro_rules! long {
    ($($n:literal)*) => {
        #[kernel]
        fn arms(key: u32, x: &[u32]) -> u32 {
            match key {
                $($n => x[2] + $n,)*
                _ => 7,
            }
        }

        #[kernel]
        fn constants(key: u32) -> u32 {
            match key {
                $($n => $n * $n + 1,)*
                _ => 7,
            }
        }

        #[kernel]
        fn returns(key: u32, x: &[u32]) -> u32 {
            let mut total = 0;
            $(
                let step = x[$n % 3] + total % 2;
                if key == $n {
                    return total;
                }
                total += step;
            )*
            total
        }

        #[kernel]
        fn jumps(key: u32) -> u32 {
            let mut total = 0;
            for turn in 0..3 {
                $(
                    total += 1;
                    if key + turn == $n {
                        if turn == 1 { break } else { continue }
                    }
                )*
            }
            total
        }

        #[kernel]
        fn checks(key: u32, x: &[u32]) -> u32 {
            let mut at = key % 3;
            $(at = x[at as usize] ^ ($n & 1);)*
            at
        }
    };
}

long! {
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39
    40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64 65 66 67 68 69 70 71 72 73 74 75 76 77
    78 79 80 81 82 83 84 85 86 87 88 89 90 91 92 93 94 95 96 97 98 99
}

const X: [u32; 4] = [2, 3, 1, 0];

fn check(launch: impl Fn(&Tensor<u32>, &mut Tensor<u32>) -> kernova::Result<()>, host: impl Fn(u32) -> u32) {
    for device in with_baseline() {
        let mut y = Tensor::zeros(&device, [128]).unwrap();
        launch(&Tensor::from_slice(&device, &X, [4]).unwrap(), &mut y).unwrap();
        assert_eq!(y.to_vec().unwrap(), (0..128).map(&host).collect::<Vec<_>>());
    }
}

#[test]
fn each_arm_of_a_long_match_is_reached() {
    #[kernel]
    fn launch(x: &[u32], y: &mut [u32]) {
        y[global_id()] = arms(global_id() as u32, x) << 16 | constants(global_id() as u32);
    }

    check(launch, |key| arms(key, &X) << 16 | constants(key));
}

#[test]
fn each_of_many_returns_and_jumps_is_reached() {
    #[kernel]
    fn launch(x: &[u32], y: &mut [u32]) {
        y[global_id()] = returns(global_id() as u32, x) << 16 | jumps(global_id() as u32);
    }

    check(launch, |key| returns(key, &X) << 16 | jumps(key));
}

#[test]
fn the_work_after_many_checks_is_done() {
    #[kernel(groups = 2, group_size = 64)]
    fn launch(x: &[u32], y: &mut [u32]) {
        let found = checks(global_id() as u32, x);
        y[global_id()] = group_max(found) * 10 + found;
    }

    let most = (0..3).map(|key| checks(key, &X)).max().unwrap();
    check(launch, |key| most * 10 + checks(key, &X));
    for device in with_baseline() {
        let mut y = Tensor::zeros(&device, [128]).unwrap();
        let launched = launch(&Tensor::from_slice(&device, &X[..3], [3]).unwrap(), &mut y);
        let error = launched.and_then(|()| y.to_vec()).unwrap_err().to_string();
        assert!(error.contains("the len is 3 but the index is 3"), "{error}");
    }
}

#[test]
fn deep_branches_with_returns_in_each_run_or_are_refused() {
    macro_rules! nest {
        ($key:ident $y:ident [$($inner:tt)*] $n:literal $($rest:literal)*) => {
            nest! { $key $y [
                if $key == $n { return }
                if $key == $n + 100 { return }
                if $key == $n + 200 { return }
                if $key == $n + 300 { return }
                $y[$key] = $n;
                if $key > $n { $($inner)* }
            ] $($rest)* }
        };
        ($key:ident $y:ident [$($body:tt)*]) => {
            #[kernel]
            fn launch(_x: &[u32], $y: &mut [u32]) {
                let $key = global_id();
                $($body)*
            }
        };
    }

    nest! { key y [] 18 17 16 15 14 13 12 11 10 9 8 7 6 5 4 3 2 1 }
    for device in with_baseline() {
        let (x, mut y) = (Tensor::zeros(&device, [1]).unwrap(), Tensor::zeros(&device, [64]).unwrap());
        match launch(&x, &mut y) {
            Ok(()) => assert_eq!(y.to_vec().unwrap()[1..], (0..63).map(|key| key.min(18)).collect::<Vec<_>>()),
            Err(error) => assert!(error.to_string().contains("deep, and the limit is 76"), "{error}"),
        }
    }
}
