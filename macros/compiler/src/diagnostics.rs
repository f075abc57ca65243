//! Compile errors. Each says what is wrong and how to mend it, on the user's own tokens.

use std::cell::OnceCell;
use std::fmt::Display;

use proc_macro2::Span;

/// One or more compile errors.
pub type Error = syn::Error;
pub type Result<T> = syn::Result<T>;

/// Fails with `message` at `span`.
pub fn fail<T>(span: Span, message: impl Display) -> Result<T> {
    Err(Error::new(span, message))
}

type Origin = (String, u32);

thread_local! {
    /// The name of a text that was translated from other files, and the origin of each of its lines.
    static ORIGINS: OnceCell<(String, Vec<Origin>)> = const { OnceCell::new() };
}

/// Says where the lines of the text that has this span come from.
#[cfg(feature = "cuda-import")]
pub fn set_origins(text: Span, lines: Vec<Origin>) {
    ORIGINS.with(|origins| _ = origins.set((text.file(), lines)));
}

/// The file and the line that the user wrote.
pub fn origin(span: Span) -> Origin {
    let (file, line) = (span.file(), span.start().line);
    let translated =
        ORIGINS.with(|origins| origins.get().filter(|own| own.0 == file)?.1.get(line.checked_sub(1)?).cloned());
    translated.unwrap_or((file, line as u32))
}

/// Why an item was not compiled. One mistake should give one error, so this says whose error it is.
#[derive(Clone, Debug)]
pub enum Failure {
    /// Valid Rust that cannot be lowered.
    Ours(Error),
    /// Invalid Rust, which rustc explains better. It is shown only if rustc finds nothing wrong.
    Rustc(Error),
    /// An item that this one uses has failed, and has said why.
    Reported,
    /// The item with this id needs these of its links, whose carriers have not been asked for yet.
    Unlinked { item: u64, links: Vec<usize> },
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Failure::Ours(error)
    }
}

impl Failure {
    pub fn ours(span: Span, message: impl Display) -> Self {
        Failure::Ours(Error::new(span, message))
    }

    pub fn rustc(span: Span, message: impl Display) -> Self {
        Failure::Rustc(Error::new(span, message))
    }

    /// The error, for callers whose source rustc never sees.
    pub fn into_error(self, span: Span) -> Error {
        match self {
            Failure::Ours(error) | Failure::Rustc(error) => error,
            Failure::Unlinked { .. } => Error::new(span, "this uses an item that is not marked `#[kernel]`"),
            Failure::Reported => Error::new(span, "an item that this one uses has an error"),
        }
    }
}
