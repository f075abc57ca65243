//! Group normalisation.

use kernova::prelude::*;
use kernova::{AsView, Result};

use crate::shape::{blame, count, refuse, require_grad};

/// Gives each of `groups` runs of channels, in each sample, mean 0 and variance 1. It then scales and shifts each channel.
///
/// `x` is `[N, C, ..]`, and `weight` and `bias` are `[C]`. PyTorch's default `eps` is 1e-5. With a group for each
/// channel, this is instance normalisation.
pub fn group_norm<T: Float>(
    x: &(impl AsView<T> + ?Sized),
    groups: usize,
    weight: &(impl AsView<T> + ?Sized),
    bias: &(impl AsView<T> + ?Sized),
    eps: impl Into<f64>,
) -> Result<Tensor<T>> {
    const NAME: &str = "group_norm";
    let (x, weight, bias) = (x.as_view(), weight.as_view(), bias.as_view());
    let shape = grouped(NAME, &[("x", x.shape()), ("weight", weight.shape()), ("bias", bias.shape())], groups)?;
    let (weight, bias) = (weight.reshape(&shape[1..3])?, bias.reshape(&shape[1..3])?);
    normalize_groups(&x.clone().reshape(shape)?, &weight, &bias, eps).map_err(blame(NAME))?.reshape(x.shape())
}

/// The gradients of the input, weight and bias of [`group_norm`].
pub fn group_norm_backward<T: Float>(
    grad: &(impl AsView<T> + ?Sized),
    x: &(impl AsView<T> + ?Sized),
    groups: usize,
    weight: &(impl AsView<T> + ?Sized),
    eps: impl Into<f64>,
) -> Result<(Tensor<T>, Tensor<T>, Tensor<T>)> {
    const NAME: &str = "group_norm_backward";
    let (grad, x, weight) = (grad.as_view(), x.as_view(), weight.as_view());
    let shape = grouped(NAME, &[("x", x.shape()), ("weight", weight.shape())], groups)?;
    require_grad(NAME, grad.shape(), x.shape(), x.shape())?;
    let (grad, weight, channels) = (grad.reshape(shape)?, weight.reshape(&shape[1..3])?, [x.shape()[1]]);
    let (grad_x, grad_weight, grad_bias) =
        normalize_groups_backward(&grad, &x.clone().reshape(shape)?, &weight, eps).map_err(blame(NAME))?;
    Ok((grad_x.reshape(x.shape())?, grad_weight.reshape(channels)?, grad_bias.reshape(channels)?))
}

/// The first of the shapes as the graphs take it, if the others have a value for each of its channels.
fn grouped(operation: &'static str, shapes: &[(&str, &[usize])], groups: usize) -> Result<[usize; 4]> {
    let &[batch, channels, ref rest @ ..] = shapes[0].1 else {
        return refuse(operation, "expected [N, C, ..]", shapes);
    };
    if groups == 0 || !channels.is_multiple_of(groups) {
        return refuse(operation, &format!("{channels} channels do not split into {groups} groups"), shapes);
    } else if shapes[1..].iter().any(|parameter| parameter.1 != [channels]) {
        return refuse(operation, "each parameter needs one value for each channel", shapes);
    }
    Ok([batch, groups, channels / groups, count(rest)])
}

graph! {
    fn normalize_groups<T: Float>(x: T[N, G, C, L], weight: T[G, C], bias: T[G, C], eps: impl Into<f64>) -> T[N, G, C, L] {
        (x - x.mean(C, L)) * (x.var(C, L) + eps).sqrt().recip() * weight + bias
    }

    fn normalize_groups_backward<T: Float>(
        grad: T[N, G, C, L], x: T[N, G, C, L], weight: T[G, C], eps: impl Into<f64>,
    ) -> (T[N, G, C, L], T[G, C], T[G, C]) {
        let scale = (x.var(C, L) + eps).sqrt().recip();
        let (normal, weighted) = ((x - x.mean(C, L)) * scale, grad * weight);
        let grad_x = (weighted - weighted.mean(C, L) - normal * (weighted * normal).mean(C, L)) * scale;
        (grad_x, (grad * normal).sum(N, L), grad.sum(N, L))
    }
}
