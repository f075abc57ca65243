//! A conversation, whose answers are printed as they come.

use std::io::{IsTerminal, Write, stdin, stdout};
use std::path::PathBuf;
use std::time::Instant;

use checkpoint::Result;
use serde_json::{Value, json};

use crate::model::{Cache, Model};
use crate::sample::Sampler;
use crate::vocabulary::Vocabulary;

pub struct Options {
    pub system: Option<String>,
    pub is_raw: bool,
    pub most_tokens: usize,
    pub logits: Option<PathBuf>,
}

pub struct Chat<'a> {
    model: &'a Model,
    vocabulary: &'a Vocabulary,
    sampler: Sampler,
    options: Options,
    messages: Vec<Value>,
    cache: Cache,
    logits: Vec<f32>,
}

impl<'a> Chat<'a> {
    pub fn new(model: &'a Model, vocabulary: &'a Vocabulary, sampler: Sampler, options: Options) -> Self {
        let messages = options.system.iter().map(|text| json!({ "role": "system", "content": text })).collect();
        Chat { model, vocabulary, sampler, options, messages, cache: Cache::default(), logits: Vec::new() }
    }

    /// Answers each line of the standard input.
    pub fn converse(&mut self) -> Result<()> {
        loop {
            if stdin().is_terminal() {
                eprint!("> ");
            }
            let mut line = String::new();
            if stdin().read_line(&mut line)? == 0 {
                return Ok(());
            } else if !line.trim().is_empty() {
                self.answer(line.trim_end())?;
            }
        }
    }

    pub fn answer(&mut self, message: &str) -> Result<()> {
        self.messages.push(json!({ "role": "user", "content": message }));
        let prompt = match self.options.is_raw {
            true => self.vocabulary.encode(message)?,
            false => self.vocabulary.encode_chat(&self.messages)?,
        };
        // Most of the conversation is in the cache already.
        let mut unseen = self.cache.rewind_to(&prompt).to_vec();
        let (prompt_len, started) = (unseen.len(), Instant::now());
        let room = self.model.config.context.checked_sub(prompt.len()).map_or(1, |room| room + 1);
        let (mut decoder, mut text, mut times) =
            (self.vocabulary.tokenizer.decode_stream(true), String::new(), Vec::new());
        for _ in 0..self.options.most_tokens.min(room) {
            let logits = self.model.next_logits(&unseen, &mut self.cache)?;
            if self.options.logits.is_some() {
                self.logits.extend(logits.to_vec()?);
            }
            let id = self.sampler.sample(&logits)?;
            times.push(started.elapsed().as_secs_f64());
            if self.vocabulary.stops.contains(&id) {
                break;
            }
            // A character can span tokens, so one that is still incomplete waits for the next.
            let piece = decoder.step(id)?.unwrap_or_default();
            write!(stdout(), "{piece}")?;
            stdout().flush()?;
            text += &piece;
            unseen = vec![id];
        }
        writeln!(stdout())?;
        if let [first, .., last] = times[..] {
            let (reading, writing) = (prompt_len as f64 / first, (times.len() - 1) as f64 / (last - first));
            eprintln!("[{prompt_len} tokens read at {reading:.0}/s, {} written at {writing:.0}/s]", times.len());
        }
        self.messages.push(json!({ "role": "assistant", "content": text }));
        self.options.logits.as_ref().map_or(Ok(()), |path| checkpoint::write_floats(path, &self.logits))
    }
}
