//! Repeats recorded calls of PyTorch: those of `fixtures/calls.jsonl`, and the OpInfo samples that `fixtures/opinfo.py` writes.
//!
//! A call can be *expressed* if one function of the library does it, and takes every argument that lacks its default.
//! Around that function the caller may reshape and permute, and pass ones or zeros for a missing weight or bias.

mod call;
mod layers;
mod operations;
mod windows;

use std::collections::BTreeMap;

use kernova::Result;
use kernova::prelude::*;
use serde_json::Value;

use crate::devices::devices;
use crate::fixture::on_every_device;
use call::Call;

on_every_device!(of_operations, of_layers, of_losses[f16, f64], of_attention[bf16], of_convolutions, of_pooling[f16, f64]);

/// Makes the call, or says that it has no such operation.
type Family<T> = fn(&mut Call<T>) -> Result<bool>;

fn parse(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn check_fixtures<T: Float>(device: &Device, family: Family<T>) -> Result<()> {
    let mut checked = 0;
    for (line, record) in (1..).zip(parse(include_str!("../../fixtures/calls.jsonl"))) {
        let mut call = Call::new(device, &record);
        if family(&mut call)? {
            assert_eq!((call.unused(), call.disagreement()), (None, None), "line {line}: {}", call.name);
            checked += 1;
        }
    }
    assert!(checked > 0);
    Ok(())
}

fn of_operations<T: Float>(device: &Device) -> Result<()> {
    check_fixtures::<T>(device, operations::call)
}

fn of_layers<T: Float>(device: &Device) -> Result<()> {
    check_fixtures::<T>(device, layers::layer)
}

fn of_losses<T: Float>(device: &Device) -> Result<()> {
    check_fixtures::<T>(device, layers::loss)
}

fn of_attention<T: Float>(device: &Device) -> Result<()> {
    check_fixtures::<T>(device, layers::attention)
}

fn of_convolutions<T: Float>(device: &Device) -> Result<()> {
    check_fixtures::<T>(device, windows::convolution)
}

fn of_pooling<T: Float>(device: &Device) -> Result<()> {
    check_fixtures::<T>(device, windows::pooling)
}

#[test]
#[ignore = "fixtures/opinfo.py runs it, since it needs PyTorch"]
fn opinfo_samples_can_be_expressed_and_agree() {
    let Some(path) = std::env::var_os("OPINFO_SAMPLES") else { panic!("run this through fixtures/opinfo.py") };
    let records = parse(&std::fs::read_to_string(path).unwrap());
    let families: [Family<f32>; 6] =
        [operations::call, layers::layer, layers::loss, layers::attention, windows::convolution, windows::pooling];
    for device in devices() {
        let (mut missing, mut wrong) = (BTreeMap::<String, usize>::new(), 0);
        for (line, record) in (1..).zip(&records) {
            let mut call = Call::new(&device, record);
            let outcome = families.iter().map(|family| family(&mut call)).find(|outcome| !matches!(outcome, Ok(false)));
            let lack = match outcome {
                Some(Ok(_)) => call.unused().map(|argument| format!("no `{argument}`")),
                Some(Err(kernova::Error::InvalidArgument { reason, .. })) => {
                    reason.split(':').next().map(str::to_owned)
                }
                Some(Err(error)) => panic!("line {line}: {error}"),
                None => Some("no such function".to_owned()),
            };
            if let Some(lack) = lack {
                *missing.entry(format!("{}: {lack}", call.name)).or_default() += 1;
            } else if let Some(disagreement) = call.disagreement() {
                println!("line {line}: {}: {disagreement}", call.name);
                wrong += 1;
            }
        }
        missing.iter().for_each(|(lack, count)| println!("{count:5}  {lack}"));
        let (all, expressed) = (records.len(), records.len() - missing.values().sum::<usize>());
        println!("{expressed} of {all} samples can be expressed, and {wrong} of those disagree");
        assert!(wrong == 0 && 100 * expressed >= 95 * all);
    }
}
