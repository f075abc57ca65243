//! A model's tokenizer and chat template, from its JSON files or from GGUF's metadata.

use std::collections::HashSet;

use checkpoint::Result;
use minijinja::{Environment, ErrorKind, context};
use serde_json::{Map, Value, json};
use tokenizers::Tokenizer;

use crate::files::Files;

/// How Llama 3 cuts a text into words.
const LLAMA_3_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
/// Older files do not list these among the tokens that end an answer.
const ENDS_OF_TURN: [&str; 2] = ["<|eot_id|>", "<|im_end|>"];

pub struct Vocabulary {
    pub tokenizer: Tokenizer,
    /// The tokens that end an answer.
    pub stops: Vec<u32>,
    /// What goes before a plain text, besides what the tokenizer adds.
    start: Option<u32>,
    template: Option<String>,
    bos_token: String,
    eos_token: String,
}

impl Vocabulary {
    pub fn read(files: &Files) -> Result<Vocabulary> {
        let mut vocabulary = match files {
            Files::Gguf(parts) => Vocabulary::from_gguf(&parts[0].metadata)?,
            Files::Safetensors { model, config, .. } => Vocabulary::from_json(model, config)?,
        };
        let ends = ENDS_OF_TURN.into_iter().chain([&vocabulary.eos_token[..]]);
        vocabulary.stops.extend(ends.filter_map(|token| vocabulary.tokenizer.token_to_id(token)));
        Ok(vocabulary)
    }

    /// The tokens of a plain text.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.start.iter().chain(self.tokenizer.encode(text, true)?.get_ids()).copied().collect())
    }

    /// The tokens of a conversation, up to where the next answer starts.
    pub fn encode_chat(&self, messages: &[Value]) -> Result<Vec<u32>> {
        let template = self.template.as_ref().ok_or("the model has no chat template; continue a text with --raw")?;
        let mut jinja = Environment::new();
        jinja.set_trim_blocks(true);
        jinja.set_lstrip_blocks(true);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_function("raise_exception", |reason: String| {
            Err::<String, _>(minijinja::Error::new(ErrorKind::InvalidOperation, reason))
        });
        let Vocabulary { bos_token, eos_token, .. } = self;
        let text = jinja.render_str(template, context!(messages, bos_token, eos_token, add_generation_prompt => true));
        let text = text.map_err(|error| format!("the model's chat template failed: {error}"))?;
        Ok(self.tokenizer.encode(text, false)?.get_ids().to_vec())
    }

    fn from_json(model: &str, config: &Value) -> Result<Vocabulary> {
        let path = checkpoint::file(model, "tokenizer.json")?;
        let mut tokenizer = Tokenizer::from_file(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        tokenizer.with_padding(None).with_truncation(None)?;
        let settings = checkpoint::json(model, "tokenizer_config.json")?;
        let text = |value: &Value| value.get("content").unwrap_or(value).as_str().map(str::to_owned);
        let own_file = || std::fs::read_to_string(checkpoint::file(model, "chat_template.jinja").ok()?).ok();
        let stops = config["eos_token_id"].as_array().map_or(std::slice::from_ref(&config["eos_token_id"]), |ids| ids);
        Ok(Vocabulary {
            tokenizer,
            stops: stops.iter().filter_map(id).collect(),
            start: None,
            template: text(&settings["chat_template"]).or_else(own_file),
            bos_token: text(&settings["bos_token"]).unwrap_or_default(),
            eos_token: text(&settings["eos_token"]).unwrap_or_default(),
        })
    }

    fn from_gguf(metadata: &Value) -> Result<Vocabulary> {
        let get = |key: &str| &metadata[format!("tokenizer.ggml.{key}")];
        let tokens = get("tokens").as_array().and_then(|all| all.iter().map(Value::as_str).collect::<Option<Vec<_>>>());
        let tokens = tokens.ok_or("the file has no list of tokens")?;
        let (mut description, adds_start) = match get("model").as_str() {
            Some("gpt2") => (byte_pairs(get("pre"), get("merges"))?, get("pre") == "llama-bpe"),
            Some("llama") => (sentence_pieces(&tokens, get("scores"), get("add_space_prefix") != false), true),
            _ => return Err(format!("the tokenizer {} is not supported", get("model")).into()),
        };
        description["model"]["vocab"] =
            Map::from_iter((0..).zip(&tokens).map(|(id, &it)| (it.into(), json!(id)))).into();
        // The kinds of whole tokens are 2 for the unknown one, 3 for control, and 4 for those that a user has added.
        let whole = tokens.iter().enumerate().filter_map(|(id, token)| {
            let kind = get("token_type")[id].as_u64().filter(|kind| (2..=4).contains(kind))?;
            Some(json!({
                "id": id, "content": token, "special": kind != 4,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            }))
        });
        description["added_tokens"] = whole.collect();
        let text = |key: &str| id(get(key)).and_then(|id| tokens.get(id as usize)).map_or("", |it| it).to_owned();
        Ok(Vocabulary {
            tokenizer: description.to_string().parse().map_err(|error| format!("the tokenizer is damaged: {error}"))?,
            stops: ["eos_token_id", "eot_token_id", "eom_token_id"]
                .into_iter()
                .filter_map(|key| id(get(key)))
                .collect(),
            start: id(get("bos_token_id")).filter(|_| get("add_bos_token").as_bool().unwrap_or(adds_start)),
            template: metadata["tokenizer.chat_template"].as_str().map(str::to_owned),
            bos_token: text("bos_token_id"),
            eos_token: text("eos_token_id"),
        })
    }
}

fn id(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

/// A `tokenizer.json` without its tokens, for merges of bytes. `pre` names the way in which a text is cut into words.
fn byte_pairs(pre: &Value, merges: &Value) -> Result<Value> {
    let bytes =
        |cuts: bool| json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": cuts });
    let is_llama_3 = matches!(pre.as_str(), Some("llama-bpe" | "llama3" | "llama-v3"));
    let steps = match pre.as_str() {
        _ if is_llama_3 => {
            let pattern = json!({ "Regex": LLAMA_3_WORDS });
            json!([{ "type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": false }, bytes(false)])
        }
        Some("smollm") => json!([{ "type": "Digits", "individual_digits": true }, bytes(true)]),
        None | Some("default" | "gpt-2") => json!([bytes(true)]),
        Some(other) => return Err(format!("the pre-tokenizer `{other}` is not supported").into()),
    };
    Ok(json!({
        "pre_tokenizer": { "type": "Sequence", "pretokenizers": steps },
        "model": { "type": "BPE", "merges": merges, "ignore_merges": is_llama_3 },
        "decoder": bytes(true),
    }))
}

/// The same for SentencePiece, which merges first the neighbours that make the token with the highest score.
fn sentence_pieces(tokens: &[&str], scores: &Value, adds_space: bool) -> Value {
    let known = HashSet::<&str>::from_iter(tokens.iter().copied());
    let mut ranked =
        Vec::from_iter(tokens.iter().enumerate().map(|(id, token)| (scores[id].as_f64().unwrap_or(0.0), token)));
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let halves = ranked.iter().flat_map(|(_, token)| token.char_indices().skip(1).map(|(at, _)| token.split_at(at)));
    let merges = Vec::from_iter(halves.filter(|(left, right)| known.contains(left) && known.contains(right)));
    let replace = |from: &str, to: &str| json!({ "type": "Replace", "pattern": { "String": from }, "content": to });
    let prefix = json!({ "type": "Prepend", "prepend": if adds_space { " " } else { "" } });
    let strip = json!({ "type": "Strip", "content": " ", "start": u8::from(adds_space), "stop": 0 });
    let decoders = json!([replace("▁", " "), { "type": "ByteFallback" }, { "type": "Fuse" }, strip]);
    json!({
        "normalizer": { "type": "Sequence", "normalizers": [prefix, replace(" ", "▁")] },
        "model": { "type": "BPE", "merges": merges, "byte_fallback": true },
        "decoder": { "type": "Sequence", "decoders": decoders },
    })
}
