//! Chats with a Llama model.

mod chat;
mod config;
mod files;
mod gguf;
mod measure;
mod model;
mod sample;
mod vocabulary;

use std::path::PathBuf;
use std::process::ExitCode;

use chat::Chat;
use checkpoint::Result;
use files::Files;
use kernova::Device;
use model::Model;
use sample::Sampler;
use vocabulary::Vocabulary;

const USAGE: &str = "\
Usage: llama [OPTIONS] [MESSAGE]

Answers MESSAGE, or else each line of the standard input in turn.

  --model NAME       a folder, a .gguf file, a repository on the Hugging Face Hub, or a file in one, as in
                     owner/model/file.gguf [HuggingFaceTB/SmolLM2-135M-Instruct]
  --system TEXT      the system prompt
  --raw              continue the text, without the model's chat template
  --tokens N         the most tokens of an answer [512]
  --temperature T    how freely to sample; 0 always takes the likeliest token [0.6]
  --top-k N          sample among this many tokens [40]
  --top-p P          and among the fewest that have this probability together [0.95]
  --seed N           the seed for sampling [0]
  --logits FILE      also write the logits of every step there, as little-endian f32

Or, in place of a chat:

  --perplexity FILE  score a text, as llama-perplexity does with a context of 512
  --bench RUNS       time a prompt of 512 tokens and the decoding of 128, as llama-bench does

KERNOVA_DEVICE picks the device.";

struct Arguments {
    model: String,
    chat: chat::Options,
    sampler: Sampler,
    perplexity: Option<PathBuf>,
    bench: Option<usize>,
    message: Option<String>,
}

fn main() -> ExitCode {
    match arguments().and_then(run) {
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
        model: given.opt_value_from_str("--model")?.unwrap_or_else(|| "HuggingFaceTB/SmolLM2-135M-Instruct".to_owned()),
        chat: chat::Options {
            system: given.opt_value_from_str("--system")?,
            is_raw: given.contains("--raw"),
            most_tokens: given.opt_value_from_str("--tokens")?.unwrap_or(512),
            logits: given.opt_value_from_str("--logits")?,
        },
        sampler: Sampler::new(
            given.opt_value_from_str("--temperature")?.unwrap_or(0.6),
            given.opt_value_from_str("--top-k")?.unwrap_or(40),
            given.opt_value_from_str("--top-p")?.unwrap_or(0.95),
            given.opt_value_from_str("--seed")?.unwrap_or(0),
        )?,
        perplexity: given.opt_value_from_str("--perplexity")?,
        bench: given.opt_value_from_str("--bench")?,
        message: given.opt_free_from_str()?,
    };
    let is_option = |word: &String| word.starts_with('-') && !word.contains(' ');
    if given.finish().is_empty() && !arguments.message.iter().any(is_option) {
        Ok(arguments)
    } else {
        Err(USAGE.into())
    }
}

fn run(arguments: Arguments) -> Result<()> {
    let files = Files::open(&arguments.model)?;
    let config = files.config()?;
    let vocabulary = Vocabulary::read(&files)?;
    let model = Model::load(&Device::best()?, config, files)?;
    if let Some(runs) = arguments.bench {
        return measure::speed(&model, runs);
    } else if let Some(path) = &arguments.perplexity {
        return measure::perplexity(&model, &vocabulary, path);
    }
    let mut chat = Chat::new(&model, &vocabulary, arguments.sampler, arguments.chat);
    match arguments.message {
        Some(message) => chat.answer(&message),
        None => chat.converse(),
    }
}
