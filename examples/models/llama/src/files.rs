//! A model's files, of either kind. Tensors go by GGUF's names.

use std::path::{Path, PathBuf};

use checkpoint::{Result, Weights};
use kernova::{Device, Element, bf16, f16};
use kernova_kernels::quant::Format;
use serde_json::Value;

use crate::config::Config;
use crate::gguf::Gguf;

/// Parts of GGUF's names, and what `transformers` has for them.
const NAMES: [(&str, &str); 13] = [
    ("blk.", "model.layers."),
    ("token_embd.", "model.embed_tokens."),
    ("output_norm.", "model.norm."),
    ("attn_norm.", "input_layernorm."),
    ("attn_q.", "self_attn.q_proj."),
    ("attn_k.", "self_attn.k_proj."),
    ("attn_v.", "self_attn.v_proj."),
    ("attn_output.", "self_attn.o_proj."),
    ("ffn_norm.", "post_attention_layernorm."),
    ("ffn_gate.", "mlp.gate_proj."),
    ("ffn_up.", "mlp.up_proj."),
    ("ffn_down.", "mlp.down_proj."),
    ("output.", "lm_head."),
];

pub enum Files {
    /// One file, or the parts of one that is split. The first has the metadata.
    Gguf(Vec<Gguf>),
    Safetensors {
        model: String,
        config: Value,
        weights: Weights,
    },
}

/// A tensor as ggml stores it.
pub struct Stored {
    pub format: Format,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Files {
    pub fn open(model: &str) -> Result<Files> {
        if !model.ends_with(".gguf") && !Path::new(model).is_file() {
            let config = checkpoint::config(model)?;
            // A model of another kind is refused before its weights are downloaded.
            Config::from_json(&config)?;
            return Ok(Files::Safetensors { model: model.to_owned(), config, weights: Weights::open(model)? });
        }
        let first = Gguf::open(find(model)?)?;
        let count = first.metadata["split.count"].as_u64().unwrap_or(1);
        let mut parts = vec![first];
        for number in 2..=count {
            let stem = model.strip_suffix(&format!("00001-of-{count:05}.gguf"));
            let stem = stem.ok_or_else(|| format!("{model} is one of {count} parts; name the first"))?;
            parts.push(Gguf::open(find(&format!("{stem}{number:05}-of-{count:05}.gguf"))?)?);
        }
        Ok(Files::Gguf(parts))
    }

    pub fn config(&self) -> Result<Config> {
        match self {
            Files::Gguf(parts) => Config::from_gguf(&parts[0].metadata),
            Files::Safetensors { config, .. } => Config::from_json(config),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        match self {
            Files::Gguf(parts) => parts.iter().any(|part| part.has(name)),
            Files::Safetensors { weights, .. } => weights.has(&in_transformers(name)),
        }
    }

    pub fn read(&self, name: &str) -> Result<Stored> {
        match self {
            Files::Gguf(parts) => parts.iter().find(|part| part.has(name)).unwrap_or(&parts[0]).read(name),
            Files::Safetensors { weights, .. } => {
                let name = &in_transformers(name);
                read_as(weights, name, Format::BF16, bf16::to_le_bytes)
                    .or_else(|_| read_as(weights, name, Format::F16, f16::to_le_bytes))
                    .or_else(|_| read_as(weights, name, Format::F32, f32::to_le_bytes))
            }
        }
    }
}

/// A file here, or else one on the Hub.
fn find(name: &str) -> Result<PathBuf> {
    let path = Path::new(name);
    match name.match_indices('/').nth(1) {
        Some((at, _)) if !path.parent().is_some_and(Path::is_dir) && !name.starts_with(['/', '.']) => {
            checkpoint::file(&name[..at], &name[at + 1..])
        }
        _ => Ok(path.to_owned()),
    }
}

fn in_transformers(name: &str) -> String {
    NAMES.iter().fold(name.to_owned(), |name, (ours, theirs)| name.replace(ours, theirs))
}

fn read_as<T: Element, const N: usize>(
    weights: &Weights,
    name: &str,
    format: Format,
    to_bytes: impl Fn(T) -> [u8; N],
) -> Result<Stored> {
    let tensor = weights.load_exactly::<T>(&Device::cpu(), name)?;
    let bytes = Vec::from_iter(tensor.as_slice()?.iter().map(|&value| to_bytes(value))).into_flattened();
    Ok(Stored { format, shape: tensor.shape().to_vec(), bytes })
}
