//! The GPU code of a kernel, as templates that are filled in for each instance, and the
//! calling convention that the text follows. `docs/reference/calling-convention.md` describes both.

#[cfg(feature = "__gpu")]
mod instance;
mod module;
#[cfg(feature = "__gpu")]
pub(crate) mod parameters;
#[cfg(feature = "__gpu")]
pub(crate) mod status;
mod template;

#[cfg(feature = "__gpu")]
pub(crate) use instance::{Source, fill};
pub use module::{Module, Outline};
pub(crate) use template::{Extensions, Options};

pub use crate::__kernova_join as join;

/// The templates of one kernel: the language of each, the name of its entry point, and its text.
///
/// A kernel that uses tensor cores has only CUDA C. HIP and OpenCL C come with their features.
pub struct Sources(pub &'static [(Language, &'static str, &'static str)]);

/// A language that kernels are printed in.
///
/// No variant depends on a feature: a build script's copy of Kernova shares the macros with the
/// program's, and may have asked them for more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    Cuda,
    Wgsl,
    /// WGSL that only a device with cooperative matrices can run.
    CooperativeWgsl,
    Hip,
    OpenCl,
}

impl Sources {
    /// The name of the entry point, and the text.
    const fn template(&self, language: Language) -> Option<(&'static str, &'static str)> {
        let mut rest = self.0;
        while let [(own, entry, text), others @ ..] = rest {
            if *own as u8 == language as u8 {
                return Some((entry, text));
            }
            rest = others;
        }
        None
    }
}

#[cfg(feature = "__gpu")]
impl Language {
    /// What ends the name of a file in it.
    pub(crate) fn extension(self) -> &'static str {
        match self {
            Language::Cuda => "cu",
            Language::Wgsl | Language::CooperativeWgsl => "wgsl",
            Language::Hip => "hip",
            Language::OpenCl => "cl",
        }
    }
}
