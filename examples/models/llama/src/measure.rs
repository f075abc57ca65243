//! Speed and perplexity, measured as llama.cpp's tools measure them.

use std::path::Path;
use std::time::Instant;

use checkpoint::Result;
use kernova::Tensor;
use kernova_kernels::nn;

use crate::model::{Cache, Model};
use crate::vocabulary::Vocabulary;

const PROMPT: usize = 512;
const DECODED: usize = 128;
const WINDOW: usize = 512;

/// Prints the tokens per second of each run, as JSON. Both tests start from an empty cache, and neither samples.
pub fn speed(model: &Model, runs: usize) -> Result<()> {
    let ids = Vec::from_iter((0..PROMPT).map(|at| (at * 7919 % model.vocabulary_len()) as u32));
    let mut cache = Cache::default();
    let mut time = |ids: &[u32], at_once: usize| -> Result<f64> {
        cache.rewind_to(&[]);
        let started = Instant::now();
        for ids in ids.chunks(at_once) {
            model.next_logits(ids, &mut cache)?.device().synchronize()?;
        }
        Ok(ids.len() as f64 / started.elapsed().as_secs_f64())
    };
    time(&ids, PROMPT)?;
    let prompt = (0..runs).map(|_| time(&ids, PROMPT)).collect::<Result<Vec<_>>>()?;
    time(&ids[..1], 1)?;
    let decoding = (0..runs).map(|_| time(&ids[..DECODED], 1)).collect::<Result<Vec<_>>>()?;
    println!("{}", serde_json::json!({ "prompt": prompt, "decoding": decoding }));
    Ok(())
}

/// The text is cut into windows. The first half of each is only context, and the second is scored.
pub fn perplexity(model: &Model, vocabulary: &Vocabulary, path: &Path) -> Result<()> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let mut ids = vocabulary.encode(&text)?;
    let (start, windows) = (vocabulary.encode("")?, ids.len() / WINDOW);
    if windows == 0 {
        return Err(format!("{} has {} tokens, but a window takes {WINDOW}", path.display(), ids.len()).into());
    }
    let (mut cache, mut total) = (Cache::default(), 0.0);
    for (number, window) in (1..).zip(ids.chunks_exact_mut(WINDOW)) {
        eprint!("\rscoring window {number} of {windows}");
        window[..start.len()].copy_from_slice(&start);
        cache.rewind_to(&[]);
        model.next_logits(&window[..WINDOW / 2], &mut cache)?;
        let logits = model.all_logits(&window[WINDOW / 2..WINDOW - 1], &mut cache)?;
        let targets = Tensor::from_slice(logits.device(), &window[WINDOW / 2 + 1..], [WINDOW / 2 - 1])?;
        total += f64::from(nn::cross_entropy(&logits, &targets)?.item()?);
    }
    eprintln!();
    println!("{:.4}", (total / windows as f64).exp());
    Ok(())
}
