//! The function-like macros. They hand `$crate` to the compiler, so the dependency may be renamed.

/// Defines functions over whole tensors, whose operations are fused at build time.
///
/// Dimensions have names. Operands line up by name, a reduction removes a name, and the return type
/// fixes the layout.
///
/// ```
/// use kernova::prelude::*;
///
/// graph! {
///     fn center(x: f32[Rows, D]) -> f32[Rows, D] {
///         x - x.mean(D)
///     }
/// }
///
/// let x = Tensor::from_slice(&Device::cpu(), &[1.0, 3.0, 10.0, 20.0], [2, 2])?;
/// assert_eq!(center(&x)?.to_vec()?, [-1.0, 1.0, -5.0, 5.0]);
/// # Ok::<(), kernova::Error>(())
/// ```
#[macro_export]
macro_rules! graph {
    ($($functions:tt)*) => { $crate::__private::graph! { { $crate } $($functions)* } };
}

/// The CUDA C of an entry point or a graph, as a constant `&'static str`.
///
/// Pick an instance of a generic one as in `cuda_source!(row_sums::<f32>)`.
#[macro_export]
macro_rules! cuda_source {
    ($($kernel:tt)+) => { $crate::__private::describe! { { $crate } Cuda $($kernel)+ } };
}

/// The WGSL of an entry point or a graph, as a constant `&'static str`.
///
/// Pick an instance of a generic one as in `wgsl_source!(row_sums::<f32>)`.
#[macro_export]
macro_rules! wgsl_source {
    ($($kernel:tt)+) => { $crate::__private::describe! { { $crate } Wgsl $($kernel)+ } };
}

/// The stages and temporaries of a graph, with the reason for each boundary, as a constant
/// `&'static str`.
#[macro_export]
macro_rules! plan {
    ($($graph:tt)+) => { $crate::__private::describe! { { $crate } Plan $($graph)+ } };
}
