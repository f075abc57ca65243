//! The compiler behind Kernova's macros; depend on kernova instead.
