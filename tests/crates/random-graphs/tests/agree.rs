//! Each generated graph gives what the naive evaluator gives, on every device.

use std::process::Command;

use kernova::prelude::*;
use kernova_random_graphs::cases::Case;
use kernova_random_graphs::evaluate::axis;
use kernova_random_graphs::program::{PARAMS, Program, Step};
use kernova_random_graphs::source;
use test_support::{child, devices, schedules};

type Launcher = fn(&mut [Tensor<f32>; PARAMS.len()], &Tensor<u32>) -> kernova::Result<Vec<Tensor<f32>>>;

#[kernel]
fn swish(x: f32) -> f32 {
    x * (1.0 + (x * 0.5).tanh()) * 0.5
}

fn check(seed: u64, plan: &'static str, launcher: Launcher) {
    let (program, devices) = (Program::new(seed), Vec::from_iter(devices::devices()));
    let count = std::env::var("KERNOVA_GRAPH_CASES").map_or(4, |count| count.parse().expect("a count of cases"));
    // A gradient may factor a sum, which decides between an infinity and NaN.
    let has_gradient = program.steps.iter().any(|step| matches!(step.0, Step::Gradient(..)));
    for (number, Case { values, inputs, expected }) in
        (0..count).map(|number| (number, Case::new(&program, seed, number)))
    {
        // Each case runs as it is, and then with one of the graph's schedules forced.
        let forced = |device| {
            let names = schedules::of(plan, device);
            names.into_iter().cycle().nth((seed + number) as usize)
        };
        for (device, forced) in devices.iter().flat_map(|device| [(device, None), (device, forced(device))]) {
            let mut params = std::array::from_fn(|param| {
                let shape: Vec<usize> = PARAMS[param].1.chars().map(|dim| inputs.sizes[axis(dim)]).collect();
                let values: Vec<f32> = inputs.params[param].iter().map(|&value| value as f32).collect();
                Tensor::from_slice(device, &values, shape).unwrap()
            });
            let ids = Tensor::from_slice(device, &inputs.ids, [inputs.ids.len()]).unwrap();
            let results = schedules::force(forced, || launcher(&mut params, &ids)).unwrap();
            for (output, (found, wanted)) in results.iter().chain(&params).zip(&expected).enumerate() {
                assert_eq!(found.len(), wanted.values.len());
                for (at, (found, value)) in found.to_vec().unwrap().into_iter().zip(&wanted.values).enumerate() {
                    let (found, Some(value), tolerance) = (f64::from(found), *value, wanted.tolerance) else {
                        continue;
                    };
                    let agrees = match value.is_finite() {
                        true => (found - value).abs() <= tolerance,
                        // WGSL lets a driver assume that floats are finite, and make zero of `x - x`.
                        false if device.info().backend == kernova::BackendKind::Wgpu => true,
                        false if has_gradient => !found.is_finite(),
                        false => found == value || (found.is_nan() && value.is_nan()),
                    };
                    assert!(
                        agrees,
                        "on {device} with {forced:?} forced, in case {number} with {values:?} values and sizes {:?}, element {at} of output \
                         {output} is {found:e}, not {value:e} within {tolerance:.1e}, in\n{}",
                        inputs.sizes,
                        source::function(&program)
                    );
                }
            }
        }
    }
}

include!(concat!(env!("OUT_DIR"), "/graphs.rs"));

/// As unchecked as a graph's kernel. The last thread reaches one element too far, in the memory that `place` picks.
#[kernel(groups = 1, group_size = 8)]
unsafe fn overrun(x: &[f32], y: &mut [f32], place: u32) {
    let mut tile = shared::<[f32; 8]>();
    let at = local_id();
    let index = |own: u32| at + (place == own) as usize;
    // SAFETY: none; the test is that the process does not get past this.
    unsafe {
        *tile.get_unchecked_mut(index(0)) = *x.get_unchecked(index(1));
        barrier();
        *y.get_unchecked_mut(index(2)) = tile[7 - at];
    }
}

#[test]
fn an_access_one_element_out_of_bounds_would_be_caught() {
    if let Some(role) = child::role() {
        let (name, place) = role.split_once(' ').unwrap();
        let device = devices::device(name).unwrap();
        let [x, mut y] = [(); 2].map(|()| Tensor::<f32>::zeros(&device, [8]).unwrap());
        // SAFETY: the device stops the kernel.
        unsafe { overrun(&x, &mut y, place.parse().unwrap()) }.and_then(|()| y.to_vec()).unwrap();
        return;
    }
    let watchers = [("cpu", cfg!(debug_assertions)), ("cuda", std::env::var_os("KERNOVA_CUDA_EMULATED").is_some())];
    for (name, _) in watchers.into_iter().filter(|&(name, watches)| watches && devices::device(name).is_some()) {
        for place in 0..4 {
            let child = child::start(&format!("{name} {place}"), &[], Command::new(std::env::current_exe().unwrap()));
            let output = child.wait_with_output().unwrap();
            let is_caught = String::from_utf8_lossy(&output.stderr).contains("out of bounds");
            assert_eq!((output.status.success(), is_caught), (place == 3, place < 3), "{name} {place}: {output:?}");
        }
    }
}
