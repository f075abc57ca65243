//! Conversions to and from other crates' arrays and files, each behind a feature of its name.

#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "safetensors")]
pub(crate) mod safetensors;
#[cfg(feature = "safetensors")]
mod shard_index;
