//! The optional conversions, and the printing of tensors, against the crates themselves.

mod arrays;
mod dlpack;
mod files;

use kernova::prelude::*;
use test_support::{child, devices};

#[kernel]
fn divide(divisor: u32, values: &mut [u32]) {
    values[global_id()] /= divisor;
}

#[test]
fn a_chrome_trace_is_json_with_an_event_for_each_launch() {
    let device = Device::cpu();
    let (mut values, profiler) = (Tensor::zeros(&device, [9]).unwrap(), device.start_profiler().unwrap());
    divide(1, &mut values).unwrap();
    std::thread::scope(|scope| scope.spawn(|| divide(2, &mut values)).join()).unwrap().unwrap();
    let trace: serde_json::Value = serde_json::from_str(&profiler.finish().unwrap().chrome_trace()).unwrap();
    let [process, first, second] = &trace["traceEvents"].as_array().unwrap()[..] else { panic!("{trace}") };
    assert_eq!(process["args"]["name"], device.to_string());
    assert!(first["name"] == "divide" && first["ph"] == "X" && first["ts"] == 0.0 && first["tid"] != second["tid"]);
    assert!(first["dur"].as_f64().unwrap() <= second["ts"].as_f64().unwrap());
}
