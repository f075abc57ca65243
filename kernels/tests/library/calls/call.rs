//! One recorded call: it hands out the arguments, and compares the outputs. `fixtures/calls.py` describes the record.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;

use kernova::prelude::*;
use kernova::{AsView, Result};
use serde_json::Value;

use crate::fixture::tolerance;

pub struct Call<'a, T> {
    pub name: &'a str,
    pub device: &'a Device,
    record: &'a Value,
    used: RefCell<BTreeSet<&'static str>>,
    /// The shape and the numbers of each of our outputs.
    outputs: BTreeMap<String, (Vec<usize>, Vec<f64>)>,
    /// PyTorch's outputs have another random mask than ours.
    pub is_random: bool,
    element: PhantomData<T>,
}

impl<'a, T: Float> Call<'a, T> {
    pub fn new(device: &'a Device, record: &'a Value) -> Self {
        let (name, used, outputs) = (record["name"].as_str().unwrap(), RefCell::default(), BTreeMap::new());
        Call { name, device, record, used, outputs, is_random: false, element: PhantomData }
    }

    /// An argument, unless it has its default.
    pub fn get(&self, name: &'static str) -> Option<&'a Value> {
        self.used.borrow_mut().insert(name);
        self.record["arguments"].get(name).filter(|value| !value.is_null())
    }

    pub fn flag(&self, name: &'static str) -> Option<bool> {
        self.get(name).map(|value| value.as_bool().unwrap())
    }

    pub fn number(&self, name: &'static str) -> Option<f64> {
        self.get(name).map(|value| value.as_f64().unwrap_or_else(|| f64::from(value.as_bool().unwrap())))
    }

    pub fn integer(&self, name: &'static str) -> Option<isize> {
        self.number(name).map(|number| number as isize)
    }

    pub fn text(&self, name: &'static str) -> Option<&'a str> {
        self.get(name).and_then(Value::as_str)
    }

    /// One number counts as a list of one.
    pub fn list(&self, name: &'static str) -> Vec<Option<isize>> {
        let items = self.get(name).map_or(&[][..], |it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
        items.iter().map(|item| item.as_i64().map(|number| number as isize)).collect()
    }

    pub fn sizes(&self, name: &'static str) -> Vec<usize> {
        self.list(name).into_iter().flatten().map(|size| size as usize).collect()
    }

    /// A size for each axis, from one for all or from a list.
    pub fn per_axis<const N: usize>(&self, name: &'static str) -> Option<[usize; N]> {
        let sizes = self.sizes(name);
        (!sizes.is_empty()).then(|| std::array::from_fn(|axis| sizes[axis % sizes.len()]))
    }

    pub fn convert<U: Element>(&self, tensor: &Value, convert: fn(f64) -> U) -> Tensor<U> {
        let (shape, numbers) = contents(tensor);
        Tensor::from_slice(self.device, &Vec::from_iter(numbers.into_iter().map(convert)), shape).unwrap()
    }

    pub fn optional(&self, name: &'static str) -> Option<Tensor<T>> {
        self.get(name).map(|tensor| self.convert(tensor, T::from_f64))
    }

    pub fn tensor(&self, name: &'static str) -> Tensor<T> {
        self.optional(name).unwrap()
    }

    /// A parameter as a row, or `len` times `default` if there is none.
    pub fn row_or(&self, name: &'static str, len: usize, default: T) -> Result<Tensor<T>> {
        self.optional(name).map_or_else(|| Tensor::full(self.device, [len], default), |given| given.reshape([len]))
    }

    pub fn ids(&self, name: &'static str) -> Tensor<u32> {
        self.convert(self.get(name).unwrap(), |id| id as i32 as u32)
    }

    pub fn mask(&self, name: &'static str) -> Tensor<bool> {
        self.convert(self.get(name).unwrap(), |number| number != 0.0)
    }

    pub fn has_floats(&self, name: &'static str) -> bool {
        self.get(name).is_some_and(|tensor| tensor["kind"] == "float")
    }

    pub fn grad<U: Float>(&self) -> Tensor<U> {
        self.convert(&self.record["grad"], U::from_f64)
    }

    pub fn output(&mut self, name: &str, tensor: &impl AsView<T>) -> Result<()> {
        let numbers = tensor.as_view().to_vec()?.into_iter().map(T::to_f64).collect();
        self.outputs.insert(name.to_owned(), (tensor.shape().to_vec(), numbers));
        Ok(())
    }

    pub fn result(&mut self, tensor: Tensor<T>) -> Result<()> {
        self.output("result 0", &tensor)
    }

    pub fn indices(&mut self, position: usize, tensor: &impl AsView<u32>) -> Result<()> {
        let numbers = tensor.as_view().to_vec()?.into_iter().map(f64::from).collect();
        self.outputs.insert(format!("result {position}"), (tensor.shape().to_vec(), numbers));
        Ok(())
    }

    pub fn gradients<const N: usize>(&mut self, names: [&str; N], tensors: impl Into<[Tensor<T>; N]>) -> Result<()> {
        names.iter().zip(tensors.into()).try_for_each(|(name, tensor)| self.output(&format!("grad {name}"), &tensor))
    }

    /// An argument that nobody asked for.
    pub fn unused(&self) -> Option<&'a String> {
        self.record["arguments"].as_object().unwrap().keys().find(|name| !self.used.borrow().contains(name.as_str()))
    }

    /// Each of PyTorch's outputs must be among ours. Beyond the usual tolerance, an `f32` is allowed four times the
    /// greatest error of PyTorch's own `float32`, since OpInfo's large inputs cancel in sums.
    pub fn disagreement(&self) -> Option<String> {
        self.record["outputs"].as_object().unwrap().iter().filter(|_| !self.is_random).find_map(|(name, recorded)| {
            let Some((shape, numbers)) = self.outputs.get(name) else { return Some(format!("{name} is missing")) };
            let (expected_shape, expected) = contents(recorded);
            if *shape != expected_shape {
                return Some(format!("{name} has the shape {shape:?}, not {expected_shape:?}"));
            }
            let slack = if size_of::<T>() == 4 { 4.0 * recorded["error"].as_f64().unwrap() } else { 0.0 };
            let tolerance = if recorded["kind"] == "float" { tolerance::<T>() } else { 0.0 };
            let agree = |a: f64, b: f64| match b.is_finite() {
                true => (a - b).abs() <= tolerance * (1.0 + b.abs()) + slack,
                false => a == b || a.is_nan() && b.is_nan(),
            };
            let at = (0..numbers.len()).find(|&at| !agree(numbers[at], expected[at]))?;
            Some(format!("element {at} of {name} is {}, but PyTorch gives {}", numbers[at], expected[at]))
        })
    }
}

fn contents(tensor: &Value) -> (Vec<usize>, Vec<f64>) {
    let number = |value: &Value| value.as_f64().unwrap_or_else(|| value.as_str().unwrap().parse().unwrap());
    let [shape, values] = ["shape", "values"].map(|field| tensor[field].as_array().unwrap().iter().map(number));
    (shape.map(|size| size as usize).collect(), values.collect())
}
