//! The error of a call that takes ownership of memory.

use std::fmt;

use crate::Error;

/// An [`Error`], with the value that the failed call was given, so that its data is not lost.
/// `?` turns it into the error alone.
pub struct Refused<T>(Box<(Error, T)>);

impl<T> Refused<T> {
    pub(crate) fn new(error: Error, value: T) -> Refused<T> {
        Refused(Box::new((error, value)))
    }

    /// Why the call failed.
    pub fn error(&self) -> &Error {
        &self.0.0
    }

    /// The value, as it was given.
    pub fn into_inner(self) -> T {
        self.0.1
    }
}

impl<T> From<Refused<T>> for Error {
    fn from(refused: Refused<T>) -> Error {
        refused.0.0
    }
}

impl<T> fmt::Debug for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Refused").field(self.error()).finish()
    }
}

impl<T> fmt::Display for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error().fmt(f)
    }
}

impl<T> std::error::Error for Refused<T> {}
