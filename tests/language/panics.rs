//! What would panic is a fault, in the words of the host's own panic.

use kernova::prelude::*;

#[kernel]
fn risky(case: u32, n: usize) -> usize {
    let x = [1, 2, 3];
    match case {
        0 => return x[n],
        1 => return x[n..].len(),
        2 => return x[..n].len(),
        3 => return x[..=n].len(),
        4 => return x[n - 2..1].len(),
        5 => assert!(x[0] > n && n != 0),
        6 => assert!(n < 2, "{n} is over {:>4.1} or {limit:?}", 1.25f32, limit = (-2, true)),
        7 => assert_eq!(x, [1, n, 3], "in case {case}"),
        8 => assert_ne!(n as i32 - 6, -1),
        9 => unreachable!("{{{}}}", n),
        10 => return *x.get(n).unwrap(),
        11 => return n.checked_sub(9).expect("too small"),
        12 => return (0..n).step_by(n - 5).sum(),
        13 => return x.chunks(n - 5).count(),
        _ => panic!(),
    }
    0
}

#[test]
fn faults_use_the_words_of_the_host() {
    #[kernel]
    fn launch(case: u32, n: usize, result: &mut [u32]) {
        result[0] = risky(case, n) as u32;
    }

    for case in 0..15 {
        let panic = std::panic::catch_unwind(|| risky(case, 5)).unwrap_err();
        let expected = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied()).unwrap();
        for device in crate::devices() {
            let mut result = Tensor::zeros(&device, [1]).unwrap();
            match launch(case, 5, &mut result).and_then(|()| device.synchronize()) {
                Err(kernova::Error::Fault { message, file, line, .. }) => {
                    assert_eq!((message.as_str(), file, line), (expected, file!(), 9 + case));
                }
                other => panic!("case {case} gave {other:?}"),
            }
        }
    }
}

#[test]
fn a_grid_that_cannot_be_computed_is_an_error() {
    #[kernel(threads = [(x.len() - skip) / cols, x.shape()[1].div_ceil(step)])]
    fn launch(x: &mut [u32], skip: usize, cols: usize, step: usize) {
        x[global_id()] = 1;
    }

    let device = Device::cpu();
    let mut x = Tensor::zeros(&device, [2, 3]).unwrap();
    let mut text = |skip, cols, step| launch(&mut x, skip, cols, step).unwrap_err().to_string();
    assert_eq!(
        text(0, 0, 1),
        "launch: `threads` cannot be computed, because `(x.len() - skip) / cols` divides by zero"
    );
    assert!(text(7, 1, 1).ends_with("`x.len() - skip` is negative"));
    assert!(text(0, 1, 0).ends_with("`x.shape()[1].div_ceil(step)` divides by zero"));
    let error = launch(&mut x.reshape([6]).unwrap(), 0, 1, 1).unwrap_err();
    assert!(error.to_string().ends_with("`x.shape()[1]` is out of bounds"));
}

#[test]
fn an_iterator_that_overflows_is_a_fault() {
    #[kernel]
    #[allow(clippy::manual_next_back, clippy::double_ended_iterator_last, reason = "kernels have no `next_back`")]
    fn last(case: u32, most: u32) -> Option<u32> {
        match case {
            0 => (0..=most).map(|n| n / 2).rev().next(),
            1 => (0..=most).skip(most as usize - 1).last(),
            2 => (0..=most).step_by(1).step_by(most as usize).last(),
            3 => (most - 2..).take(5).last(),
            4 => (most - 2..).zip([0; 5]).map(|pair| pair.0).last(),
            5 => (most - 2..).zip((0..5).filter(|n| *n < 9)).map(|pair| pair.0).last(),
            6 => (0..5).filter(|n| *n < 9).zip(most - 2..).map(|pair| pair.1).last(),
            7 => (most - 2..).find(|n| *n == 100),
            _ => {
                let mut rest = most - 2..;
                rest.next();
                rest.nth(4)
            }
        }
    }

    #[kernel]
    fn launch(case: u32, most: u32, result: &mut [u32]) {
        result[0] = last(case, most).unwrap_or(0);
    }

    for device in crate::devices() {
        for case in 0..9 {
            let mut result = Tensor::zeros(&device, [1]).unwrap();
            launch(case, 40, &mut result).unwrap();
            assert_eq!(result.to_vec().unwrap().first().copied(), last(case, 40), "case {case}");
            let error = launch(case, u32::MAX, &mut result).and_then(|()| device.synchronize()).unwrap_err();
            assert!(error.to_string().contains("iterator overflowed"), "case {case}: {error}");
        }
    }
}
