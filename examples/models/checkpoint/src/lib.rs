//! Finds a pretrained model's files, in a folder or on the Hugging Face Hub, and reads its weights.

#[cfg(feature = "hub")]
mod hub;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kernova::{Device, Element, SafetensorsReader, Tensor};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const INDEX: &str = "model.safetensors.index.json";

/// One file of `model`, which is a folder or the name of a repository on the Hub.
pub fn file(model: &str, name: &str) -> Result<PathBuf> {
    file_with(model, name, &[])
}

/// The same, where these other files must lie beside it.
#[cfg_attr(not(feature = "hub"), expect(unused_variables))]
fn file_with(model: &str, name: &str, others: &[&str]) -> Result<PathBuf> {
    #[cfg(feature = "hub")]
    if !Path::new(model).is_dir() {
        return hub::fetch(model, name, others).map_err(|error| {
            format!("`{model}` is not a folder, and its {name} cannot be fetched from the Hub: {error}").into()
        });
    }
    let path = Path::new(model).join(name);
    if path.is_file() { Ok(path) } else { Err(format!("there is no {}", path.display()).into()) }
}

pub fn config(model: &str) -> Result<serde_json::Value> {
    json(model, "config.json")
}

pub fn json(model: &str, name: &str) -> Result<serde_json::Value> {
    let path = file(model, name)?;
    serde_json::from_slice(&std::fs::read(&path)?).map_err(|error| format!("{}: {error}", path.display()).into())
}

/// Writes little-endian `f32`s, as NumPy's `fromfile` reads them.
pub fn write_floats(path: &Path, values: &[f32]) -> Result<()> {
    let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    std::fs::write(path, bytes).map_err(|error| format!("cannot write {}: {error}", path.display()).into())
}

/// A model's `model.safetensors`, or its shards. It is read one tensor at a time, so the host never holds all of it.
pub struct Weights(SafetensorsReader);

impl Weights {
    pub fn open(model: &str) -> Result<Weights> {
        let path = file(model, "model.safetensors").or_else(|error| {
            file(model, INDEX).map_err(|_| error)?;
            let index = json(model, INDEX)?;
            let shards = index["weight_map"].as_object().into_iter().flatten().filter_map(|(_, shard)| shard.as_str());
            file_with(model, INDEX, &Vec::from_iter(BTreeSet::from_iter(shards)))
        });
        Ok(Weights(SafetensorsReader::open(path?)?))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.shape(name).is_some()
    }

    /// A tensor whose elements in the file are `T`s.
    pub fn load_exactly<T: Element>(&self, device: &Device, name: &str) -> Result<Tensor<T>> {
        Ok(self.0.load(device, name)?)
    }

    /// A tensor of any float type, as `f32`.
    pub fn load(&self, device: &Device, name: &str) -> Result<Tensor<f32>> {
        Ok(self.0.load_float(device, name)?)
    }
}
