//! Tests the manual. The Rust blocks of the pages below are documentation tests, and `checks` fails
//! if a page is missing from the list or has a broken link.

#[cfg(test)]
mod checks;

macro_rules! pages {
    ($($(#[$condition:meta])* $name:ident: $path:literal,)*) => {$(
        $(#[$condition])*
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

// The library's page needs that crate, so `kernels/src/lib.rs` lists it.
pages! {
    readme: "../README.md",
    guide_coming_from: "../docs/guide/coming-from.md",
    #[cfg(feature = "cuda-import")]
    guide_cuda_kernels: "../docs/guide/cuda-kernels.md",
    guide_debugging: "../docs/guide/debugging.md",
    guide_first_kernel: "../docs/guide/first-kernel.md",
    guide_gradients: "../docs/guide/gradients.md",
    guide_graphs: "../docs/guide/graphs.md",
    guide_groups: "../docs/guide/groups.md",
    guide_speed: "../docs/guide/speed.md",
    guide_tensor_cores: "../docs/guide/tensor-cores.md",
    guide_your_program: "../docs/guide/your-program.md",
    browser: "../docs/reference/browser.md",
    #[cfg(feature = "formats")]
    formats: "../docs/reference/formats.md",
    gradients: "../docs/reference/gradients.md",
    graphs: "../docs/reference/graphs.md",
    #[cfg(all(feature = "cuda", feature = "wgpu"))]
    interop: "../docs/reference/interop.md",
    language: "../docs/reference/language.md",
    modules: "../docs/reference/modules.md",
    profiling: "../docs/reference/profiling.md",
    runtime: "../docs/reference/runtime.md",
    tensors: "../docs/reference/tensors.md",
    several_devices: "../docs/reference/several-devices.md",
}
