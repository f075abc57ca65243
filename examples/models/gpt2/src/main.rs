//! Generates text with GPT-2.

mod model;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use checkpoint::Result;
use kernova::prelude::*;
use kernova_kernels::ops;
use model::Model;
use tokenizers::Tokenizer;

const USAGE: &str = "\
Usage: gpt2 [OPTIONS] PROMPT

  --model NAME       a folder, or a repository on the Hugging Face Hub [distilbert/distilgpt2]
  --tokens N         the most tokens to generate [32]
  --temperature T    how freely to sample; 0 always takes the likeliest token [0]
  --seed N           the seed for sampling [0]
  --logits FILE      also write the logits of every step there, as little-endian f32

KERNOVA_DEVICE picks the device.";

struct Arguments {
    model: String,
    tokens: usize,
    temperature: f32,
    seed: u64,
    logits: Option<PathBuf>,
    prompt: String,
}

fn main() -> ExitCode {
    match arguments().and_then(generate) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn arguments() -> Result<Arguments> {
    let mut given = pico_args::Arguments::from_env();
    let arguments = Arguments {
        model: given.opt_value_from_str("--model")?.unwrap_or_else(|| "distilbert/distilgpt2".to_owned()),
        tokens: given.opt_value_from_str("--tokens")?.unwrap_or(32),
        temperature: given.opt_value_from_str("--temperature")?.unwrap_or(0.0),
        seed: given.opt_value_from_str("--seed")?.unwrap_or(0),
        logits: given.opt_value_from_str("--logits")?,
        prompt: given.free_from_str().map_err(|_| USAGE)?,
    };
    let is_understood = given.finish().is_empty() && !arguments.prompt.starts_with('-') && arguments.temperature >= 0.0;
    if is_understood { Ok(arguments) } else { Err(USAGE.into()) }
}

fn generate(arguments: Arguments) -> Result<()> {
    let tokenizer = Tokenizer::from_file(checkpoint::file(&arguments.model, "tokenizer.json")?)?;
    let mut ids = tokenizer.encode(&arguments.prompt[..], false)?.get_ids().to_vec();
    let device = Device::best()?;
    let model = Model::load(&device, &arguments.model)?;
    if ids.is_empty() {
        ids.extend(model.end_of_text);
    }
    let prompt_len = ids.len();
    let mut cache = model.cache(prompt_len.saturating_add(arguments.tokens))?;
    let mut generator = ops::Generator::new(arguments.seed);
    let (mut printed, mut all_logits, started) = (0, Vec::new(), Instant::now());
    let mut first_token = started.elapsed();

    for step in 0..arguments.tokens {
        let logits = model.forward(&ids[cache.len()..], &mut cache)?;
        if arguments.logits.is_some() {
            all_logits.extend(logits.to_vec()?);
        }
        let noise = ops::rand(&device, logits.shape(), &mut generator)?;
        let id = sample(&logits, &noise, arguments.temperature)?.to_vec()?[0];
        if step == 0 {
            first_token = started.elapsed();
        }
        if Some(id) == model.end_of_text {
            break;
        }
        ids.push(id);
        // A character can span tokens, so one that is still incomplete waits for the next.
        let text = tokenizer.decode(&ids, true)?;
        let whole = text.trim_end_matches(char::REPLACEMENT_CHARACTER);
        write!(std::io::stdout(), "{}", whole.get(printed..).unwrap_or_default())?;
        std::io::stdout().flush()?;
        printed = whole.len();
    }
    println!();
    let (count, rest) = (ids.len() - prompt_len, started.elapsed() - first_token);
    eprintln!("{count} tokens on {device}: {first_token:.2?} for the first and {rest:.2?} for the rest");
    arguments.logits.map_or(Ok(()), |path| checkpoint::write_floats(&path, &all_logits))
}

graph! {
    /// The greatest logit, after Gumbel noise is added, is a draw from the softmax.
    fn sample(logits: f32[V], uniform: f32[V], temperature: f32) -> u32[] {
        (logits - temperature * (-uniform.max(1e-30).ln()).ln()).argmax(V)
    }
}
