//! A model's sizes, from its `config.json` or from GGUF's metadata.

use std::f32::consts::TAU;

use checkpoint::Result;
use serde_json::Value;

/// No size of a real model comes near this, so products of sizes do not overflow.
const LARGEST: u64 = 1 << 24;

pub struct Config {
    pub width: usize,
    /// Of the feed-forward layers.
    pub hidden: usize,
    pub depth: usize,
    pub heads: usize,
    /// Each serves a group of the heads.
    pub key_heads: usize,
    pub head_width: usize,
    pub context: usize,
    pub eps: f32,
    /// For each pair of a head's numbers, the angle by which it turns from one position to the next.
    pub frequencies: Vec<f32>,
    /// A pair is two neighbours, and not one number from each half.
    pub pairs_neighbours: bool,
}

impl Config {
    pub fn from_json(json: &Value) -> Result<Config> {
        if json["model_type"] != "llama" {
            return Err(format!("only Llama models are supported, but `model_type` is {}", json["model_type"]).into());
        } else if json["hidden_act"].as_str().is_some_and(|name| name != "silu") {
            return Err(format!("only the activation `silu` is supported, not {}", json["hidden_act"]).into());
        }
        let rope = json.get("rope_parameters").unwrap_or(&json["rope_scaling"]);
        let (width, heads) = (size(json, "hidden_size", None)?, size(json, "num_attention_heads", None)?);
        let head_width = size(json, "head_dim", Some(width / heads))?;
        let mut frequencies = frequencies(rope.get("rope_theta").unwrap_or(&json["rope_theta"]), head_width);
        match rope.get("rope_type").unwrap_or(&rope["type"]).as_str().unwrap_or("default") {
            "llama3" => slow_low_frequencies(&mut frequencies, rope)?,
            kind => slow_all_frequencies(&mut frequencies, kind, &rope["factor"])?,
        }
        let config = Config {
            width,
            hidden: size(json, "intermediate_size", None)?,
            depth: size(json, "num_hidden_layers", None)?,
            heads,
            key_heads: size(json, "num_key_value_heads", Some(heads))?,
            head_width,
            context: size(json, "max_position_embeddings", Some(2048))?,
            eps: json["rms_norm_eps"].as_f64().unwrap_or(1e-6) as f32,
            frequencies,
            pairs_neighbours: false,
        };
        config.checked()
    }

    pub fn from_gguf(metadata: &Value) -> Result<Config> {
        let architecture = &metadata["general.architecture"];
        if architecture != "llama" {
            return Err(format!("only Llama models are supported, but the architecture is {architecture}").into());
        } else if metadata["llama.expert_count"].as_u64().is_some_and(|count| count > 1) {
            return Err("a mixture of experts is not supported".into());
        }
        let size = |key: &str, default| size(metadata, &format!("llama.{key}"), default);
        let (width, heads) = (size("embedding_length", None)?, size("attention.head_count", None)?);
        let head_width = size("attention.key_length", Some(width / heads))?;
        let turned = size("rope.dimension_count", Some(head_width))?;
        let mut frequencies = frequencies(&metadata["llama.rope.freq_base"], turned);
        let kind = metadata["llama.rope.scaling.type"].as_str().unwrap_or("linear");
        slow_all_frequencies(&mut frequencies, kind, &metadata["llama.rope.scaling.factor"])?;
        let config = Config {
            width,
            hidden: size("feed_forward_length", None)?,
            depth: size("block_count", None)?,
            heads,
            key_heads: size("attention.head_count_kv", Some(heads))?,
            head_width,
            context: size("context_length", None)?,
            eps: metadata["llama.attention.layer_norm_rms_epsilon"].as_f64().unwrap_or(1e-5) as f32,
            frequencies,
            pairs_neighbours: true,
        };
        config.checked()
    }

    fn checked(self) -> Result<Config> {
        let Config { heads, key_heads, head_width, .. } = self;
        if !heads.is_multiple_of(key_heads) {
            Err(format!("{heads} heads cannot be shared among {key_heads} heads of keys").into())
        } else if head_width == 0 || 2 * self.frequencies.len() != head_width {
            Err(format!("the rotary embedding does not cover a head of {head_width} numbers").into())
        } else {
            Ok(self)
        }
    }
}

fn size(settings: &Value, key: &str, default: Option<usize>) -> Result<usize> {
    match (&settings[key], settings[key].as_u64(), default) {
        (_, Some(size @ 1..=LARGEST), _) => Ok(size as usize),
        (Value::Null, _, Some(default)) => Ok(default),
        (found, ..) => Err(format!("the model's `{key}` must be a number from 1 to {LARGEST}, but is {found}").into()),
    }
}

fn frequencies(base: &Value, head_width: usize) -> Vec<f32> {
    let base = base.as_f64().unwrap_or(10_000.0);
    (0..head_width / 2).map(|pair| base.powf(-2.0 * pair as f64 / head_width as f64) as f32).collect()
}

fn slow_all_frequencies(frequencies: &mut [f32], kind: &str, factor: &Value) -> Result<()> {
    let factor = match kind {
        "default" | "none" => 1.0,
        "linear" => factor.as_f64().filter(|&factor| factor > 0.0).unwrap_or(1.0) as f32,
        _ => return Err(format!("the rotary embedding's scaling `{kind}` is not supported").into()),
    };
    frequencies.iter_mut().for_each(|frequency| *frequency /= factor);
    Ok(())
}

/// Llama 3 slows the pairs that turn few times in its original context, keeps those that turn often, and blends between.
fn slow_low_frequencies(frequencies: &mut [f32], rope: &Value) -> Result<()> {
    let get = |key: &str| rope[key].as_f64().map(|it| it as f32).ok_or(format!("the rotary embedding has no `{key}`"));
    let (factor, context) = (get("factor")?, get("original_max_position_embeddings")?);
    let (few, often) = (get("low_freq_factor")?, get("high_freq_factor")?);
    for frequency in frequencies {
        let kept = ((context * *frequency / TAU - few) / (often - few)).clamp(0.0, 1.0);
        *frequency *= kept + (1.0 - kept) / factor;
    }
    Ok(())
}
