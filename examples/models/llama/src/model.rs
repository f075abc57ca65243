//! The transformer, with a cache of keys and values so that each token is computed once.

use checkpoint::Result;
use kernova::prelude::*;
use kernova_kernels::nn;
use kernova_kernels::quant::{self, Matrix};

use crate::config::Config;
use crate::files::{Files, Stored};

/// The tokens of a prompt that go through the layers together. More would only push one another out of the caches.
const BATCH: usize = 256;

pub struct Model {
    pub config: Config,
    embedding: Matrix,
    frequencies: Tensor<f32>,
    blocks: Vec<Block>,
    final_norm: Tensor<f32>,
    /// Without one, the embedding serves.
    head: Option<Matrix>,
}

struct Block {
    attention_norm: Tensor<f32>,
    /// For the queries, the keys and the values.
    attention_in: Matrix,
    attention_out: Matrix,
    mlp_norm: Tensor<f32>,
    /// For the gate, and for what it lets through.
    mlp_in: Matrix,
    mlp_out: Matrix,
}

#[derive(Default)]
pub struct Cache {
    ids: Vec<u32>,
    /// The keys and values of each block, as `[Position, Head, D]`, so that a view picks positions.
    blocks: Vec<[Tensor<f16>; 2]>,
}

impl Cache {
    /// Keeps only what starts `ids`, and gives the rest of them. That includes the last, whose logits are needed.
    pub fn rewind_to<'a>(&mut self, ids: &'a [u32]) -> &'a [u32] {
        let common = self.ids.iter().zip(ids).take_while(|(a, b)| a == b).count().min(ids.len().saturating_sub(1));
        self.ids.truncate(common);
        &ids[common..]
    }
}

impl Model {
    pub fn load(device: &Device, mut config: Config, files: Files) -> Result<Model> {
        let Config { width, hidden, depth, heads, key_heads, head_width, .. } = config;
        // `None` stands for any number of rows.
        let read = |name: &str, rows: Option<usize>, cols: usize| -> Result<Stored> {
            let mut stored = files.read(&format!("{name}.weight"))?;
            let (found, own_rows) = (&stored.shape, stored.shape.iter().rev().skip(1).product());
            if files.has(&format!("{name}.bias")) {
                return Err(format!("`{name}` has a bias, which is not supported").into());
            } else if found.last() != Some(&cols) || own_rows != rows.unwrap_or(own_rows).max(1) {
                return Err(format!("`{name}` has the shape {found:?}, which does not fit the model's sizes").into());
            }
            stored.shape = vec![own_rows, cols];
            Ok(stored)
        };
        let matrix = |all: &[Stored]| -> Result<Matrix> {
            let parts = Vec::from_iter(all.iter().map(|it| (it.format, &it.bytes[..], it.shape[0])));
            Ok(Matrix::stack(device, &parts, all[0].shape[1])?)
        };
        let vector = |name: &str, len: usize| -> Result<Tensor<f32>> {
            Ok(matrix(&[read(name, Some(1), len)?])?.dequantize()?.reshape([len])?)
        };

        // The largest tensors come first, while there is room for their copies.
        let embedding = matrix(&[read("token_embd", None, width)?])?;
        let head = files.has("output.weight").then(|| matrix(&[read("output", None, width)?])).transpose()?;
        let mut blocks = Vec::new();
        for block in 0..depth {
            let name = |part: &str| format!("blk.{block}.{part}");
            let part = |part: &str, rows: usize, cols: usize| read(&name(part), Some(rows), cols);
            let turned = |name: &str, heads: usize| {
                let stored = part(name, heads * head_width, width);
                if config.pairs_neighbours { stored.map(|it| pair_halves(it, head_width)) } else { stored }
            };
            let values = part("attn_v", key_heads * head_width, width)?;
            blocks.push(Block {
                attention_norm: vector(&name("attn_norm"), width)?,
                attention_in: matrix(&[turned("attn_q", heads)?, turned("attn_k", key_heads)?, values])?,
                attention_out: matrix(&[part("attn_output", width, heads * head_width)?])?,
                mlp_norm: vector(&name("ffn_norm"), width)?,
                mlp_in: matrix(&[part("ffn_gate", hidden, width)?, part("ffn_up", hidden, width)?])?,
                mlp_out: matrix(&[part("ffn_down", width, hidden)?])?,
            });
        }
        if files.has("rope_freqs.weight") {
            let factors = vector("rope_freqs", head_width / 2)?.to_vec()?;
            config.frequencies.iter_mut().zip(factors).for_each(|(frequency, factor)| *frequency /= factor);
        }
        let frequencies = Tensor::from_slice(device, &config.frequencies, [head_width / 2])?;
        let final_norm = vector("output_norm", width)?;
        device.trim_memory();
        Ok(Model { config, embedding, frequencies, blocks, final_norm, head })
    }

    pub fn vocabulary_len(&self) -> usize {
        self.embedding.shape()[0]
    }

    /// The logits of the token after `ids`, which follow those in the cache.
    pub fn next_logits(&self, ids: &[u32], cache: &mut Cache) -> Result<Tensor<f32>> {
        self.make_room(ids, cache)?;
        let mut last = None;
        for batch in ids.chunks(BATCH) {
            last = Some(self.forward(batch, cache)?);
        }
        let x = last.ok_or("there is no text to continue")?;
        let x = x.view(x.shape()[0] - 1..)?.reshape([self.config.width])?;
        Ok(quant::linear(&x, self.head.as_ref().unwrap_or(&self.embedding))?)
    }

    /// The logits of the token after each of `ids`.
    pub fn all_logits(&self, ids: &[u32], cache: &mut Cache) -> Result<Tensor<f32>> {
        self.make_room(ids, cache)?;
        Ok(quant::linear(&self.forward(ids, cache)?, self.head.as_ref().unwrap_or(&self.embedding))?)
    }

    /// The cache grows by doubling, so that a short chat takes little memory.
    fn make_room(&self, ids: &[u32], cache: &mut Cache) -> Result<()> {
        let Config { depth, key_heads, head_width, context, .. } = self.config;
        let (seen, needed, device) = (cache.ids.len(), cache.ids.len() + ids.len(), self.embedding.device());
        if needed > context {
            return Err(format!("the text has {needed} tokens, but the model sees only {context}").into());
        } else if cache.blocks.first().is_some_and(|[keys, _]| keys.shape()[0] >= needed) {
            return Ok(());
        }
        let room =
            || Tensor::zeros(device, [needed.next_power_of_two().max(BATCH).min(context), key_heads, head_width]);
        for old in cache.blocks.iter_mut().flatten() {
            let mut new = room()?;
            new.view_mut(..seen)?.copy_from(&old.view(..seen)?)?;
            *old = new;
        }
        while cache.blocks.len() < depth {
            cache.blocks.push([room()?, room()?]);
        }
        device.trim_memory();
        Ok(())
    }

    /// What the last layer makes of each token, after its norm.
    fn forward(&self, ids: &[u32], cache: &mut Cache) -> Result<Tensor<f32>> {
        let Config { hidden, heads, key_heads, head_width, eps, .. } = self.config;
        let (device, count, first) = (self.embedding.device(), ids.len(), cache.ids.len());
        let mut x = self.embedding.embedding(&Tensor::from_slice(device, ids, [count])?)?;
        let turns = turns(&self.frequencies, first as u32, count as u32)?;
        let mut queries = Tensor::zeros(device, [count, key_heads, heads / key_heads, head_width])?;
        let mut normal = nn::rms_norm(&x, &self.blocks[0].attention_norm, eps)?;
        let next_norms = self.blocks[1..].iter().map(|block| &block.attention_norm).chain([&self.final_norm]);

        for ((block, [keys, values]), next_norm) in self.blocks.iter().zip(&mut cache.blocks).zip(next_norms) {
            let projected = quant::linear(&normal, &block.attention_in)?;
            let sizes = Sizes { count, first, heads, key_heads, pairs: head_width / 2 };
            rotate_and_store(&projected, &turns, sizes, &mut queries, keys, values)?;
            let mixed = attend(&queries, &keys.view(..first + count)?, &values.view(..first + count)?)?;
            let change = quant::linear(&mixed.reshape([count, heads * head_width])?, &block.attention_out)?;
            normal = add_and_normalize(&mut x, &change, &block.mlp_norm, eps)?;

            let gated = swiglu(&quant::linear(&normal, &block.mlp_in)?.reshape([count, 2, hidden])?)?;
            normal = add_and_normalize(&mut x, &quant::linear(&gated, &block.mlp_out)?, next_norm, eps)?;
        }
        cache.ids.extend(ids);
        Ok(normal)
    }
}

/// Moves the even rows of each head to its first half, and the odd ones to its second.
fn pair_halves(stored: Stored, head_width: usize) -> Stored {
    let rows = Vec::from_iter(stored.bytes.chunks(stored.bytes.len() / stored.shape[0]));
    let in_order = rows.chunks(head_width).flat_map(|head| head.iter().step_by(2).chain(head[1..].iter().step_by(2)));
    Stored { bytes: Vec::from_iter(in_order.copied()).concat(), ..stored }
}

#[kernel]
#[derive(Clone, Copy)]
struct Sizes {
    /// The new tokens, and the position of the first.
    count: usize,
    first: usize,
    heads: usize,
    key_heads: usize,
    /// Half the width of a head.
    pairs: usize,
}

/// Gives the queries and keys their rotary embedding, and puts the keys and values in the cache.
#[kernel(threads = [sizes.pairs, sizes.heads + 2 * sizes.key_heads, sizes.count])]
fn rotate_and_store(
    projected: &[f32],
    turns: &[f32],
    sizes: Sizes,
    queries: &mut [f32],
    keys: &mut [f16],
    values: &mut [f16],
) {
    let Sizes { first, heads, key_heads, pairs, .. } = sizes;
    let (pair, head, token) = (global_id(), global_id_y(), global_id_z());
    let place = |token: usize, heads: usize, head: usize| (token * heads + head) * 2 * pairs + pair;
    let (from, turn) = (place(token, heads + 2 * key_heads, head), place(token, 1, 0));
    let (a, b, cos, sin) = (projected[from], projected[from + pairs], turns[turn], turns[turn + pairs]);
    let turned = (a * cos - b * sin, a * sin + b * cos);
    if head < heads {
        let to = place(token, heads, head);
        (queries[to], queries[to + pairs]) = turned;
    } else if head < heads + key_heads {
        let to = place(first + token, key_heads, head - heads);
        (keys[to], keys[to + pairs]) = (f16::from_f32(turned.0), f16::from_f32(turned.1));
    } else {
        let to = place(first + token, key_heads, head - heads - key_heads);
        (values[to], values[to + pairs]) = (f16::from_f32(a), f16::from_f32(b));
    }
}

graph! {
    /// The cosine and the sine of each pair's angle, at each new position.
    fn turns(frequencies: f32[Pair], first: u32, count: u32) -> f32[T, Side, Pair] {
        let T = dim(count);
        let Side = dim(2);
        let angles = (first + T.index()) as f32 * frequencies;
        if Side.index() == 0 { angles.cos() } else { angles.sin() }
    }

    /// Each head of keys and values serves a group of queries.
    #[max_stages(1)]
    fn attend(queries: f32[T, H, Group, D], keys: f16[Seen, H, D], values: f16[Seen, H, E]) -> f32[T, H, Group, E] {
        let scores = (queries * keys as f32).sum(D) / (D.len() as f32).sqrt();
        let is_visible = Seen.index() + T.len() <= T.index() + Seen.len();
        let masked = if is_visible { scores } else { f32::NEG_INFINITY };
        (masked.softmax(Seen) * values as f32).sum(Seen)
    }

    fn add_and_normalize(x: &mut f32[T, C], change: f32[T, C], weight: f32[C], eps: f32) -> f32[T, C] {
        *x += change;
        nn::rms_norm(*x, weight, eps)
    }

    fn swiglu(both: f32[T, Half = 2, Hidden]) -> f32[T, Hidden] {
        nn::silu(both.gather(Half, 0)) * both.gather(Half, 1)
    }
}
