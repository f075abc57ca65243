//! Structs as parameters, results and values, and on the host.

use kernova::prelude::*;
use kernova::{Error, SafetensorsReader, SafetensorsWriter};

use crate::{assert_close, devices, random};

pub mod layers {
    kernova::graph! {
        /// A dense layer.
        pub struct Layer { weight: f32[Out, In], bias: f32[Out] }

        #[differentiable]
        pub fn dense(x: f32[B, In], layer: Layer) -> f32[B, Out] {
            ((x * layer.weight).sum(In) + layer.bias).tanh()
        }
    }
}

use layers::{Layer, dense};

graph! {
    pub struct Network { first: layers::Layer[Hidden, In], second: Layer[Out, Hidden], order: u32[Out] }

    #[differentiable]
    pub fn network(x: f32[B, In], net: Network) -> f32[B, Out] {
        dense(dense(x, net.first), net.second).gather(Out, net.order)
    }

    struct Scale<T: Float> { factor: T[N], offset: T[] }

    struct Twice<T: Float> { both: Scale<T>[M] }

    fn shift<T: Float>(scale: &mut Scale<T>) { scale.offset += scale.factor.sum(); }

    fn descend<T: Float>(x: T[M], outer: &mut Twice<T>) -> Scale<T>[M] {
        let loss = (x * outer.both.factor + outer.both.offset).powi(2).sum();
        let slopes = loss.grad(outer).both;
        outer.both = Scale { factor: outer.both.factor - loss.grad(outer.both.factor), ..outer.both };
        shift(&mut outer.both);
        slopes
    }
}

pub fn layer(device: &Device, outputs: usize, inputs: usize) -> Layer {
    Layer { weight: random(device, &[outputs, inputs], 1), bias: random(device, &[outputs], 2) }
}

pub fn net(device: &Device) -> Network {
    Network { first: layer(device, 7, 5), second: layer(device, 3, 7), order: Tensor::from_slice(device, &[2, 0, 0], [3]).unwrap() }
}

#[test]
fn a_graph_updates_fields_and_returns_a_struct() {
    for device in devices() {
        let tensor = |values: &[f32], shape: &[usize]| Tensor::from_slice(&device, values, shape).unwrap();
        let mut outer = Twice { both: Scale { factor: tensor(&[1.0, 2.0], &[2]), offset: tensor(&[0.5], &[]) } };
        let slopes = descend(&tensor(&[1.0, -1.0], &[2]), &mut outer).unwrap();
        assert_close(&slopes.factor, [3.0, 3.0]);
        assert_close(&slopes.offset, [0.0]);
        assert_close(&outer.both.factor, [-2.0, -1.0]);
        assert_close(&outer.both.offset, [-2.5]);
    }
}

#[test]
fn a_wrong_size_names_its_field() {
    let device = Device::cpu();
    let error = network(&random(&device, &[2, 5], 0), &Network { second: layer(&device, 3, 6), ..net(&device) }).unwrap_err();
    assert!(matches!(error, Error::DimensionMismatch { dimension: "Hidden", arguments: ["net.first.weight", "net.second.weight"], .. }), "{error}");
}

#[test]
fn a_file_holds_structs_under_their_fields_names() {
    let (device, path) = (Device::cpu(), std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("structs.safetensors"));
    let (nets, mut writer) = (vec![net(&device), net(&device)], SafetensorsWriter::new());
    writer.add_all("nets", &nets).unwrap();
    writer.save(&path).unwrap();
    let reader = SafetensorsReader::open(&path).unwrap();
    assert_eq!(Vec::from_iter(reader.names().take(3)), ["nets.0.first.bias", "nets.0.first.weight", "nets.0.order"]);
    let loaded: Vec<Network> = reader.load_all(&device, "nets").unwrap();
    let numbers = |nets: &[Network]| Vec::from_iter(nets.tensors().iter().map(|tensor| tensor.to_vec().unwrap()));
    assert_eq!((numbers(&loaded).len(), numbers(&loaded), loaded[1].order.to_vec().unwrap()), (8, numbers(&nets), vec![2, 0, 0]));
    let error = reader.load_all::<Layer>(&device, "nets.0").unwrap_err();
    assert!(error.to_string().contains("nets.0.weight"), "{error}");
}
