//! The function-like macros. They hand `$crate` to the compiler, so the dependency may be renamed.

/// Defines functions over whole tensors, whose operations are fused at build time.
///
/// Each axis has a name, which is its *dimension*. Operands line up by name, a reduction removes a name,
/// and the return type sets the order of the axes. A call checks all sizes before it launches anything.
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
///
/// # Signatures
///
/// | Declared | The caller passes or gets |
/// |---|---|
/// | `x: f32[A, B]` | `&Tensor<f32>`, or a view, with two axes |
/// | `x: f32[N, Xyz = 3]` | The same, with a fixed size |
/// | `x: T[.., D]` | Any leading axes, and any `T: Float` |
/// | `x: T[.., D?]` | The same, and the caller may leave `D` out |
/// | `w: &mut f32[N]` | `&mut Tensor<f32>`, which `*w = …` or `*w -= …` updates in place |
/// | `eps: f32` | A number or a `bool` |
/// | `eps: impl Into<f64>` | An `f32` or an `f64`, which stays an `f64` in `f64` work |
/// | `-> f32[B]`, `-> (f32[B], u32[B])`, nothing | A `Result` of a tensor, of a tuple of tensors, or of `()` |
///
/// # Operations
///
/// | Operation | Meaning |
/// |---|---|
/// | Operators, `as`, `if … else`, the methods of numbers, `#[kernel]` functions | Element by element |
/// | `x.sum(D)`, `prod`, `mean`, `var`, `amax`, `amin`, `logsumexp`, `any`, `all` | Reduce the named dimensions, or all with `()` |
/// | `x.argmax(D)`, `argmin`, `softmax`, `log_softmax`, `cumsum`, `cumprod` | As in PyTorch |
/// | `(a * b).sum(K)` | A matmul |
/// | `x.broadcast(J)`, `x.rename(I, J)` | Add a dimension, or rename one |
/// | `D.len()`, `D.index()` | The size of `D`, and the position along it, as `u32` |
/// | `let Out = dim(n);` | A new dimension |
/// | `x.gather(V, ids)`, `x.scatter(V, ids, values);`, `scatter_add` | Read, write or add along `V`, at the indices `ids` |
/// | `loss.grad(x)`, `x.detach()` | The gradient of one number; a value that no gradient flows through |
/// | A call of another graph | It is inlined and fused. |
/// | `unsafe { … }` | Calls `unsafe` kernels, as the body of an `unsafe fn` can |
///
/// Outside a matmul, one operand must have every name of the result. To combine every pair of `[I]` and
/// `[J]`, write `a.broadcast(J) + b`. A graph has no loops; put those in a `#[kernel]` function.
///
/// # Attributes
///
/// | Attribute | Meaning |
/// |---|---|
/// | `#[max_stages(n)]` | The build fails if the graph fuses into more than `n` kernels. [`plan!`](crate::plan) lists them. |
/// | `#[launcher(none)]` | Only other graphs can call it, so it builds quickly. |
/// | `#[launcher(path)]` | A call from the host runs that function instead. |
///
/// `docs/reference/graphs.md` in the repository has the details, and translates common NumPy and PyTorch code.
#[macro_export]
macro_rules! graph {
    ($($functions:tt)*) => { $crate::__private::graph! { { $crate } $($functions)* } };
}

/// Defines a safe launcher for each `__global__` function of a CUDA file. They run on every device.
///
/// The path is relative to the crate's manifest. A launcher's const parameters are the block's size, then the bytes of
/// dynamic shared memory if the kernel has any, and then its template's parameters. Its first argument is the grid.
/// A pointer takes a tensor, by `&mut` if the kernel may write through it.
///
/// ```ignore
/// kernova::include_cuda!("kernels.cu");
///
/// // __global__ void blur(const float* x, float* y, int n), launched as <<<blocks, 256>>>
/// blur::<256, 1, 1>([blocks, 1, 1], &x, &mut y, n)?;
/// ```
///
/// `docs/guide/cuda-kernels.md` in the repository says what can be translated.
#[cfg(feature = "cuda-import")]
#[macro_export]
macro_rules! include_cuda {
    ($path:literal $(,)?) => {
        $crate::__private::include_cuda! { { $crate } $path }
    };
}

/// The CUDA C of an entry point or a graph, as a constant `&'static str`.
///
/// `docs/reference/calling-convention.md` in the repository says how to launch it yourself.
///
/// ```
/// use kernova::prelude::*;
///
/// #[kernel]
/// fn negate<T: Float>(values: &mut [T]) {
///     values[global_id()] = -values[global_id()];
/// }
///
/// assert!(kernova::cuda_source!(negate::<f32>).contains("__global__"));
/// assert!(kernova::wgsl_source!(negate::<f16>).contains("@compute"));
/// ```
#[macro_export]
macro_rules! cuda_source {
    ($($kernel:tt)+) => { $crate::__private::describe! { { $crate } Cuda $($kernel)+ } };
}

/// The WGSL of an entry point or a graph, as a constant `&'static str`.
///
/// It is used as [`cuda_source!`](crate::cuda_source) is.
#[macro_export]
macro_rules! wgsl_source {
    ($($kernel:tt)+) => { $crate::__private::describe! { { $crate } Wgsl $($kernel)+ } };
}

/// How a graph was fused, as a constant `&'static str`.
///
/// It lists the temporary tensors and the stages, each of which is one kernel. It also says why each
/// stage could not join the one before.
///
/// ```
/// use kernova::prelude::*;
///
/// graph! {
///     fn scaled_sum(x: f32[N], y: f32[N]) -> f32[N] {
///         0.5 * (x + y)
///     }
/// }
///
/// assert!(kernova::plan!(scaled_sum).starts_with("scaled_sum: 1 stage, no temporaries"));
/// ```
#[macro_export]
macro_rules! plan {
    ($($graph:tt)+) => { $crate::__private::describe! { { $crate } Plan $($graph)+ } };
}
