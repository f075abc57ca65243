//! The losses with PyTorch's options. As in [`loss`](super::loss), a backward's `grad` is an `f32`. It has the loss's shape.

use kernova::prelude::*;
use kernova::{AsView, Result, View};

use super::{IGNORE_INDEX, mse_loss, mse_loss_backward};
use crate::count::as_float;
use crate::ops::{sum, transpose};
use crate::options::{options, require};
use crate::shape::{blame, count, refuse, require_grad};

/// What a loss makes of its terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reduction {
    /// It returns each of them.
    None,
    /// Their mean, with shape `[]`.
    #[default]
    Mean,
    /// Their sum, with shape `[]`.
    Sum,
}

options! {
    /// The options of [`cross_entropy_with`] and [`soft_cross_entropy`].
    CrossEntropyOptions {
        /// With classes as targets, the mean is weighted by their weights.
        reduction: Reduction = Reduction::Mean,
        /// The class whose rows do not count. It means nothing if the targets are probabilities.
        ignore_index: u32 = IGNORE_INDEX,
        /// The share of each target that is spread evenly over all classes.
        label_smoothing: f64 = 0.0,
    }
}

/// [`mse_loss`] with any reduction.
pub fn mse_loss_with<T: Float>(
    x: &(impl AsView<T> + ?Sized),
    target: &(impl AsView<T> + ?Sized),
    reduction: Reduction,
) -> Result<Tensor<T>> {
    let loss = match reduction {
        Reduction::None => squared_errors(x, target),
        Reduction::Mean => mse_loss(x, target),
        Reduction::Sum => squared_errors(x, target).and_then(|errors| sum(&errors)),
    };
    loss.map_err(blame("mse_loss_with"))
}

/// The gradient of the input of [`mse_loss_with`]. `grad` has the shape of the loss.
pub fn mse_loss_with_backward<T: Float>(
    grad: &(impl AsView<f32> + ?Sized),
    x: &(impl AsView<T> + ?Sized),
    target: &(impl AsView<T> + ?Sized),
    reduction: Reduction,
) -> Result<Tensor<T>> {
    const NAME: &str = "mse_loss_with_backward";
    let (grad, x) = (grad.as_view(), x.as_view());
    require_grad(NAME, grad.shape(), reduction.shape_of(x.shape()), x.shape())?;
    let grad_x = match reduction {
        Reduction::Mean => mse_loss_backward(&grad, &x, target),
        _ => squared_errors_backward(&grad.clone().reshape([grad.len()])?, &x, target),
    };
    grad_x.map_err(blame(NAME))
}

/// [`cross_entropy`](super::cross_entropy) with options, and with a weight for each class.
///
/// `logits` is `[N, Classes, ..]` and `target` is `[N, ..]`, or they are `[Classes]` and `[]`.
///
/// ```
/// use kernova::prelude::*;
/// use kernova_kernels::nn::{CrossEntropyOptions, Reduction, cross_entropy_with};
///
/// let device = Device::cpu();
/// let (logits, weight) = (Tensor::<f32>::zeros(&device, [2, 4])?, Tensor::full(&device, [4], 0.5)?);
/// let options = CrossEntropyOptions::default().reduction(Reduction::None).ignore_index(0).label_smoothing(0.1);
/// let losses = cross_entropy_with(&logits, &[0, 3], Some(&weight), options)?.to_vec()?;
/// assert!(losses[0] == 0.0 && (losses[1] - 0.5 * 4f32.ln()).abs() < 1e-6);
/// # kernova::Result::<()>::Ok(())
/// ```
pub fn cross_entropy_with<T: Float>(
    logits: &(impl AsView<T> + ?Sized),
    target: &(impl AsView<u32> + ?Sized),
    weight: Option<&Tensor<T>>,
    options: CrossEntropyOptions,
) -> Result<Tensor<T>> {
    run(None, logits.as_view(), Target::Classes(target.as_view()), weight, options).map_err(blame("cross_entropy_with"))
}

/// The gradient of the logits of [`cross_entropy_with`]. `grad` has the shape of the loss.
pub fn cross_entropy_with_backward<T: Float>(
    grad: &(impl AsView<f32> + ?Sized),
    logits: &(impl AsView<T> + ?Sized),
    target: &(impl AsView<u32> + ?Sized),
    weight: Option<&Tensor<T>>,
    options: CrossEntropyOptions,
) -> Result<Tensor<T>> {
    run(Some(grad.as_view()), logits.as_view(), Target::Classes(target.as_view()), weight, options)
        .map_err(blame("cross_entropy_with_backward"))
}

/// [`cross_entropy_with`] for a target that has the probability of each class, in the shape of `logits`.
pub fn soft_cross_entropy<T: Float>(
    logits: &(impl AsView<T> + ?Sized),
    target: &(impl AsView<T> + ?Sized),
    weight: Option<&Tensor<T>>,
    options: CrossEntropyOptions,
) -> Result<Tensor<T>> {
    run(None, logits.as_view(), Target::Probabilities(target.as_view()), weight, options)
        .map_err(blame("soft_cross_entropy"))
}

/// The gradient of the logits of [`soft_cross_entropy`]. `grad` has the shape of the loss.
pub fn soft_cross_entropy_backward<T: Float>(
    grad: &(impl AsView<f32> + ?Sized),
    logits: &(impl AsView<T> + ?Sized),
    target: &(impl AsView<T> + ?Sized),
    weight: Option<&Tensor<T>>,
    options: CrossEntropyOptions,
) -> Result<Tensor<T>> {
    run(Some(grad.as_view()), logits.as_view(), Target::Probabilities(target.as_view()), weight, options)
        .map_err(blame("soft_cross_entropy_backward"))
}

impl Reduction {
    fn shape_of(self, terms: &[usize]) -> &[usize] {
        if self == Reduction::None { terms } else { &[] }
    }
}

enum Target<'a, T> {
    Classes(View<'a, u32>),
    Probabilities(View<'a, T>),
}

/// The cross entropy, or with `grad` its backward.
fn run<T: Float>(
    grad: Option<View<f32>>,
    logits: View<T>,
    target: Target<T>,
    weight: Option<&Tensor<T>>,
    CrossEntropyOptions { reduction, ignore_index, label_smoothing: smoothing }: CrossEntropyOptions,
) -> Result<Tensor<T>> {
    const NAME: &str = "cross_entropy";
    require(NAME, "label_smoothing", smoothing, (0.0..=1.0).contains(&smoothing), "from 0 to 1")?;
    let (shape, device) = (logits.shape(), logits.device());
    let (batch, rest) = shape.split_at(usize::from(shape.len() > 1));
    let Some((&classes, image)) = rest.split_first() else {
        return refuse(NAME, "the logits need an axis of classes", &[("logits", shape)]);
    };
    let (terms, [batch, pixels]) = ([batch, image].concat(), [batch, image].map(count));
    let rows = count(&terms);
    let classes_last =
        |x: &View<T>| (pixels != 1).then(|| transpose(&x.clone().reshape([batch, classes, pixels])?, 1, 2)).transpose();

    // The graphs take both kinds of target, of which one is empty.
    let (no_ids, no_probabilities) = (Tensor::zeros(device, [0])?, Tensor::zeros(device, [0, classes])?);
    let moved_target;
    let (ids, probabilities) = match target {
        Target::Classes(ids) if ids.shape() == terms => (ids.reshape([rows])?, no_probabilities.as_view()),
        Target::Probabilities(target) if target.shape() == shape => {
            moved_target = classes_last(&target)?;
            (no_ids.as_view(), moved_target.as_ref().map_or(target, AsView::as_view).reshape([rows, classes])?)
        }
        Target::Classes(ids) => {
            return refuse(
                NAME,
                &format!("the target must have the shape {terms:?}"),
                &[("logits", shape), ("target", ids.shape())],
            );
        }
        Target::Probabilities(target) => {
            return refuse(NAME, "the shapes must be the same", &[("logits", shape), ("target", target.shape())]);
        }
    };
    let ones = weight.is_none().then(|| Tensor::full(device, [classes], T::ONE)).transpose()?;
    let weight = weight.or(ones.as_ref()).expect("there is a weight, or else there are ones");
    if weight.shape() != [classes] {
        return refuse(
            NAME,
            "the weight needs one value for each class",
            &[("logits", shape), ("weight", weight.shape())],
        );
    }

    let (moved_logits, is_mean) = (classes_last(&logits)?, reduction == Reduction::Mean);
    let logits = moved_logits.as_ref().map_or(logits.clone(), AsView::as_view).reshape([rows, classes])?;
    let Some(grad) = grad else {
        let (each, all) = weighted_entropy(&logits, &ids, &probabilities, weight, ignore_index, smoothing, is_mean)?;
        return if reduction == Reduction::None { each.reshape(terms) } else { Ok(all) };
    };
    require_grad(NAME, grad.shape(), reduction.shape_of(&terms), shape)?;
    let grad = grad.clone().reshape([grad.len()])?;
    let by_rows =
        weighted_entropy_backward(&grad, &logits, &ids, &probabilities, weight, ignore_index, smoothing, is_mean)?;
    let by_classes = if pixels == 1 { by_rows } else { transpose(&by_rows.reshape([batch, pixels, classes])?, 1, 2)? };
    by_classes.reshape(shape)
}

/// In a graph this stays an `f32` for halves, where `as T` would round a loss scale to infinity.
#[kernel]
fn widen<T: Float>(grad: f32) -> T {
    T::from_f32(grad)
}

// A backward's `grad` has a value for each term, or one for all.
graph! {
    fn squared_errors<T: Float>(x: T[..], target: T[..]) -> T[..] {
        (x - target) * (x - target)
    }

    fn squared_errors_backward<T: Float>(grad: f32[Grads], x: T[..], target: T[..]) -> T[..] {
        2.0 * (x - target) * widen::<T>(grad.gather(Grads, (..).index().min(Grads.len() - 1)))
    }

    /// The weighted share of each class in each row's target, and the weight of the row in a mean.
    #[launcher(none)]
    fn shares<T: Float>(
        logits: T[N, C], ids: u32[Ids], probabilities: T[Soft, C], weight: T[C], ignore_index: u32, smoothing: impl Into<f64>,
    ) -> (T[N, C], T[N]) {
        let is_soft = Soft.len() > 0;
        let id = if is_soft { 0 } else { ids.gather(Ids, N.index()) };
        let counts = is_soft | (id != ignore_index);
        let chance = if is_soft { probabilities.gather(Soft, N.index()) } else { (id == C.index()) as u32 as T };
        let share = (chance - chance * smoothing + smoothing / as_float::<T>(C.len())) * weight;
        (if counts { share } else { 0.0 }, if is_soft { 1.0 } else if counts { weight.gather(C, id) } else { 0.0 })
    }

    fn weighted_entropy<T: Float>(
        logits: T[N, C], ids: u32[Ids], probabilities: T[Soft, C], weight: T[C],
        ignore_index: u32, smoothing: impl Into<f64>, is_mean: bool,
    ) -> (T[N], T[]) {
        let (share, row_weight) = shares(logits, ids, probabilities, weight, ignore_index, smoothing);
        let (logarithms, all_weights) = (logits.log_softmax(C), row_weight.sum(N));
        // A class without a share may have a logit of `-inf`.
        let losses = (if share == 0.0 { 0.0 } else { -share * logarithms }).sum(C);
        (losses, losses.sum(N) / if is_mean { all_weights } else { 1.0 })
    }

    fn weighted_entropy_backward<T: Float>(
        grad: f32[Grads], logits: T[N, C], ids: u32[Ids], probabilities: T[Soft, C], weight: T[C],
        ignore_index: u32, smoothing: impl Into<f64>, is_mean: bool,
    ) -> T[N, C] {
        let (share, row_weight) = shares(logits, ids, probabilities, weight, ignore_index, smoothing);
        let (chances, all_shares, all_weights) = (logits.softmax(C), share.sum(C), row_weight.sum(N));
        let scale = widen::<T>(grad.gather(Grads, N.index().min(Grads.len() - 1))) / if is_mean { all_weights } else { 1.0 };
        if all_shares == 0.0 && share == 0.0 { 0.0 } else { (chances * all_shares - share) * scale }
    }
}
