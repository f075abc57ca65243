//! One tiny model with made-up weights, in both kinds of files.

use std::path::Path;

use kernova::{Device, SafetensorsWriter, Tensor};
use serde_json::{Map, Value, json};

const TEMPLATE: &str = "{% for message in messages %}<s>{{ message.content.strip() }}{% endfor %}";
const TOKENS: [&str; 7] = ["<s>", "a", "b", "c", "ab", "Ġ", "</s>"];
const HEAD: usize = 16;

/// Each tensor's name in GGUF and in `transformers`, and its shape.
const TENSORS: [(&str, &str, &[usize]); 12] = [
    ("token_embd", "model.embed_tokens", &[7, 32]),
    ("output", "lm_head", &[7, 32]),
    ("output_norm", "model.norm", &[32]),
    ("blk.0.attn_norm", "model.layers.0.input_layernorm", &[32]),
    ("blk.0.attn_q", "model.layers.0.self_attn.q_proj", &[32, 32]),
    ("blk.0.attn_k", "model.layers.0.self_attn.k_proj", &[16, 32]),
    ("blk.0.attn_v", "model.layers.0.self_attn.v_proj", &[16, 32]),
    ("blk.0.attn_output", "model.layers.0.self_attn.o_proj", &[32, 32]),
    ("blk.0.ffn_norm", "model.layers.0.post_attention_layernorm", &[32]),
    ("blk.0.ffn_gate", "model.layers.0.mlp.gate_proj", &[40, 32]),
    ("blk.0.ffn_up", "model.layers.0.mlp.up_proj", &[40, 32]),
    ("blk.0.ffn_down", "model.layers.0.mlp.down_proj", &[32, 40]),
];

/// The last token has the logit 0, and some other has a greater one, so an answer does not stop early.
fn weights(number: usize) -> Vec<f32> {
    let (name, _, shape) = TENSORS[number];
    let weight =
        |at: usize| if name == "output" && at >= 6 * 32 { 0.0 } else { ((at * at + number) as f32).sin() / 2.0 };
    (0..shape.iter().product()).map(weight).collect()
}

/// Writes the JSON files and two shards.
pub fn write_safetensors(folder: &Path) {
    let (mut shards, mut weight_map) = ([SafetensorsWriter::new(), SafetensorsWriter::new()], Map::new());
    for (number, (_, name, shape)) in TENSORS.into_iter().enumerate() {
        let tensor = Tensor::from_vec(&Device::cpu(), weights(number), shape).unwrap();
        shards[number % 2].add(format!("{name}.weight"), &tensor).unwrap();
        weight_map.insert(format!("{name}.weight"), format!("{}.safetensors", number % 2).into());
    }
    (0..).zip(shards).for_each(|(number, shard)| shard.save(folder.join(format!("{number}.safetensors"))).unwrap());

    let write = |name: &str, json: Value| std::fs::write(folder.join(name), json.to_string()).unwrap();
    write("model.safetensors.index.json", json!({ "weight_map": weight_map }));
    write("tokenizer_config.json", json!({ "chat_template": TEMPLATE, "eos_token": { "content": "</s>" } }));
    let config = json!({
        "model_type": "llama", "hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 1, "rms_norm_eps": 1e-5,
        "num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 600,
    });
    write("config.json", config);
    let vocab = Map::from_iter((0..).zip(TOKENS).map(|(id, token)| (token.to_owned(), json!(id))));
    let bytes = json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true });
    let special = [0, 6].map(|id| {
        json!({
            "id": id, "content": TOKENS[id], "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    });
    let model = json!({ "type": "BPE", "vocab": vocab, "merges": ["a b"] });
    write(
        "tokenizer.json",
        json!({ "added_tokens": special, "pre_tokenizer": bytes, "decoder": bytes, "model": model }),
    );
}

/// The weights are `f32`s, whatever `format` they claim.
pub fn gguf(architecture: &str, format: u32) -> Vec<u8> {
    let metadata = json!({
        "general.architecture": architecture, "llama.embedding_length": 32, "llama.feed_forward_length": 40,
        "llama.block_count": 1, "llama.attention.head_count": 2, "llama.attention.head_count_kv": 1,
        "llama.context_length": 600, "tokenizer.chat_template": TEMPLATE, "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.tokens": TOKENS, "tokenizer.ggml.token_type": [3, 1, 1, 1, 1, 1, 3],
        "tokenizer.ggml.merges": ["a b"], "tokenizer.ggml.eos_token_id": 6,
    });
    let metadata = metadata.as_object().unwrap();
    let (mut file, mut data) =
        ([&b"GGUF"[..], &word(3), &long(TENSORS.len()), &long(metadata.len())].concat(), Vec::new());
    for (key, value) in metadata {
        file.extend([string(key), kind(value), encoded(value)].concat());
    }
    for (number, (name, _, shape)) in TENSORS.into_iter().enumerate() {
        let sizes = shape.iter().rev().flat_map(|&size| long(size)).collect();
        file.extend(
            [string(&format!("{name}.weight")), word(shape.len() as u32), sizes, word(format), long(data.len())]
                .concat(),
        );
        // In GGUF, the two numbers that turn together are neighbours.
        let is_turned = name.ends_with("_q") || name.ends_with("_k");
        let source = |row: usize| if is_turned { row / HEAD * HEAD + row % 2 * HEAD / 2 + row % HEAD / 2 } else { row };
        let weights = weights(number);
        data.extend((0..weights.len()).flat_map(|at| weights[source(at / 32) * 32 + at % 32].to_le_bytes()));
    }
    file.resize(file.len().next_multiple_of(32), 0);
    [file, data].concat()
}

fn kind(value: &Value) -> Vec<u8> {
    word(match value {
        Value::String(_) => 8,
        Value::Array(_) => 9,
        _ => 4,
    })
}

fn encoded(value: &Value) -> Vec<u8> {
    match value {
        Value::String(text) => string(text),
        Value::Array(items) => [kind(&items[0]), long(items.len()), items.iter().flat_map(encoded).collect()].concat(),
        number => word(number.as_u64().unwrap() as u32),
    }
}

fn string(text: &str) -> Vec<u8> {
    [long(text.len()), text.into()].concat()
}

fn word(number: u32) -> Vec<u8> {
    number.to_le_bytes().into()
}

fn long(number: usize) -> Vec<u8> {
    (number as u64).to_le_bytes().into()
}
