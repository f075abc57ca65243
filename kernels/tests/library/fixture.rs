//! Reads the files that `regenerate.py` writes, and compares tensors with them.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::LazyLock;

use kernova::prelude::*;
use kernova::{AsView, Result};

const FILES: [&str; 4] = [
    include_str!("../fixtures/ops.txt"),
    include_str!("../fixtures/layers.txt"),
    include_str!("../fixtures/windows.txt"),
    include_str!("../fixtures/optimizers.txt"),
];

struct Recorded {
    shape: Vec<usize>,
    values: Vec<f64>,
}

static RECORDS: LazyLock<HashMap<&str, Recorded>> = LazyLock::new(|| {
    let lines = FILES.iter().flat_map(|file| file.lines()).filter(|line| !line.starts_with('#'));
    let record = |line: &'static str| {
        let mut words = line.split(' ');
        let (name, shape) = (words.next().unwrap(), words.next().unwrap().trim_matches(['[', ']']));
        let shape = shape.split_terminator(',').map(|size| size.parse().unwrap()).collect();
        (name, Recorded { shape, values: words.map(|value| value.parse().unwrap()).collect() })
    };
    lines.map(record).collect()
});

/// Declares tests that call `body::<T>(&device)` on every device, for `f32` and for the other floats
/// that are listed. Each type costs a compilation on each device, so they are spread over the tests.
macro_rules! on_every_device {
    ($($body:ident $([$($other:ident),*])?),* $(,)?) => {$(
        mod $body {
            #[test]
            fn f32() -> kernova::Result<()> {
                crate::devices::devices().try_for_each(|device| super::$body::<f32>(&device))
            }

            $($(
                #[test]
                fn $other() -> kernova::Result<()> {
                    use super::*;
                    let has_type = |device: &Device| size_of::<$other>() < 8 || device.info().features.f64;
                    crate::devices::devices().filter(has_type).try_for_each(|device| $body::<$other>(&device))
                }
            )*)?
        }
    )*};
}

pub(crate) use on_every_device;

/// The tensors of one case, as `T` on one device.
pub struct Case<'a, T> {
    device: &'a Device,
    name: String,
    element: PhantomData<T>,
}

impl<'a, T: Float> Case<'a, T> {
    pub fn new(device: &'a Device, name: impl Into<String>) -> Self {
        Case { device, name: name.into(), element: PhantomData }
    }

    fn recorded(&self, tensor: &str) -> &'static Recorded {
        let name = format!("{}.{tensor}", self.name);
        RECORDS.get(&name[..]).unwrap_or_else(|| panic!("no fixture has `{name}`"))
    }

    pub fn values(&self, tensor: &str) -> &'static [f64] {
        &self.recorded(tensor).values
    }

    fn converted<U: Element>(&self, tensor: &str, convert: impl Fn(f64) -> U) -> Tensor<U> {
        let Recorded { shape, values } = self.recorded(tensor);
        Tensor::from_slice(self.device, &Vec::from_iter(values.iter().copied().map(convert)), shape).unwrap()
    }

    pub fn get(&self, tensor: &str) -> Tensor<T> {
        self.converted(tensor, T::from_f64)
    }

    pub fn ids(&self, tensor: &str) -> Tensor<u32> {
        self.converted(tensor, |id| id as i32 as u32)
    }

    /// The first `N` arguments.
    pub fn arguments<const N: usize>(&self) -> [Tensor<T>; N] {
        std::array::from_fn(|position| self.get(&position.to_string()))
    }

    /// Each element must be within `tolerance * (1 + |expected|)` of PyTorch's.
    #[track_caller]
    pub fn check(&self, tensor: &str, actual: &impl AsView<T>) -> Result<()> {
        let Recorded { shape, values } = self.recorded(tensor);
        let what = format!("`{}.{tensor}` in {}", self.name, std::any::type_name::<T>());
        assert_eq!(actual.shape(), shape, "the shape of {what}");
        for (position, (actual, expected)) in actual.as_view().to_vec()?.into_iter().zip(values).enumerate() {
            let is_close = (actual.to_f64() - expected).abs() <= tolerance::<T>() * (1.0 + expected.abs());
            assert!(is_close, "element {position} of {what} is {actual}, but PyTorch gives {expected}");
        }
        Ok(())
    }

    /// Compares `d0`, `d1` and so on.
    #[track_caller]
    pub fn check_gradients(&self, gradients: impl IntoIterator<Item = Tensor<T>>) -> Result<()> {
        gradients
            .into_iter()
            .enumerate()
            .try_for_each(|(position, actual)| self.check(&format!("d{position}"), &actual))
    }

    #[track_caller]
    pub fn check_ids(&self, tensor: &str, actual: &Tensor<u32>) -> Result<()> {
        let expected = self.ids(tensor);
        assert_eq!(
            (actual.shape(), actual.to_vec()?),
            (expected.shape(), expected.to_vec()?),
            "{}.{tensor}",
            self.name
        );
        Ok(())
    }
}

/// A half is allowed its one rounding. The fixtures' ten digits limit `f64`.
pub fn tolerance<T: Float>() -> f64 {
    match std::any::type_name::<T>().rsplit("::").next() {
        Some("bf16") => 4e-3,
        Some("f16") => 5e-4,
        Some("f32") => 4e-6,
        _ => 6e-10,
    }
}

pub fn tensor<T: Element>(device: &Device, values: &[T], shape: impl AsRef<[usize]>) -> Tensor<T> {
    Tensor::from_slice(device, values, shape).unwrap()
}

pub fn vector<T: Element>(device: &Device, values: &[T]) -> Tensor<T> {
    tensor(device, values, [values.len()])
}
