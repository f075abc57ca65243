//! The procedural macros of Kernova; depend on kernova instead.
