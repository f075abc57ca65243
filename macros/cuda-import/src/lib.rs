//! Translates CUDA C to a `#[kernel] mod`. It promises no stable interface: use `kernova::include_cuda!`, or the
//! program `kernova-port`.
//!
//! The text goes through the `lexer` and the `preprocessor`, and loses its `attributes`. `items` picks out the device code,
//! which the `parser` reads, and `translate` writes it as Rust. Kernova's own front end then checks and lowers that.

mod attributes;
mod items;
mod lexer;
mod namespaces;
mod parser;
mod preprocessor;
mod syntax;
mod translate;

use std::path::{Path, PathBuf};

/// Enough for the deepest text that the parser accepts, in an unoptimised build.
const STACK_BYTES: usize = 256 << 20;

#[derive(Debug, Default)]
pub struct Translation {
    /// A module with all the kernels that could be translated.
    pub rust: String,
    pub module: String,
    /// Its launchers and structs.
    pub exports: Vec<String>,
    /// The file and the line that each line of the Rust comes from.
    pub lines: Vec<(String, u32)>,
    /// All that were read.
    pub files: Vec<PathBuf>,
    /// Each starts with its file and line.
    pub errors: Vec<String>,
}

/// A line of one of the files, which are numbered as they are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Position {
    file: usize,
    line: u32,
    /// The number of the token, once all the files are one text.
    order: u32,
}

#[derive(Clone, Debug)]
struct Error(Position, String);

type Result<T> = std::result::Result<T, Error>;

fn fail<T>(at: Position, reason: impl Into<String>) -> Result<T> {
    Err(Error(at, reason.into()))
}

/// Translates the file at `path`, which is relative to `root` and is named so in messages.
pub fn translate(root: &Path, path: &Path) -> Translation {
    let run = || {
        let mut reader = preprocessor::Preprocessor::new(root);
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let module = translate::identifier(&format!("{stem}_cu"));
        let program = reader.run(path).and_then(|tokens| items::Program::of(&attributes::remove(&tokens)));
        let output = program.map_or_else(translate::Output::failed, |program| translate::module(&program, &module));
        let name = |at: Position| reader.names[at.file].to_string_lossy().into_owned();
        let message = |Error(at, reason): &Error| match at.line {
            0 => format!("{}: {reason}", path.display()),
            line => format!("{}:{line}: {reason}", name(*at)),
        };
        Translation {
            rust: output.text(),
            lines: output.lines.iter().map(|line| (name(line.1), line.1.line)).collect(),
            errors: output.errors.iter().map(message).collect(),
            files: reader.names[1..].iter().map(|name| root.join(name)).collect(),
            exports: output.exports,
            module,
        }
    };
    std::thread::scope(|scope| match std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => Translation { errors: vec![format!("{}: {error}", path.display())], ..Translation::default() },
    })
}
