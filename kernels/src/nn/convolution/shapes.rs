//! Checks the arguments of a convolution against each other, and finds the shape of its result.

use std::array::from_fn;

use kernova::Result;

use super::products::Convolution;
use super::{ConvOptions, ConvTransposeOptions, NAME};
use crate::nn::window::{Places, Window, axis_names, image_of};
use crate::shape::{count, refuse};

/// A convolution, and the shape of the layer's result.
type Layer<const N: usize> = (Convolution<N>, Vec<usize>);

pub(super) fn plain<const N: usize>(x: &[usize], weight: &[usize], options: ConvOptions<N>) -> Result<Layer<N>> {
    let ConvOptions { stride, padding, same_padding, dilation, groups } = options;
    explained(x, weight, || {
        let (Some((batch, channels, image)), Some((&[filters], inputs, size))) = (image_of(x), image_of(weight)) else {
            return Err(expected(N, "Out, In / groups"));
        };
        let outputs = per_group(filters, "output", groups)?;
        if inputs.checked_mul(groups) != Some(channels) {
            return Err(format!(
                "`x` has {channels} channels, but the weight reads {inputs} in each of {groups} groups"
            ));
        }
        let window = Window { size, stride, padding, dilation };
        let axes = match same_padding {
            false => window.slide(image, Places::Floor)?,
            true if (stride, padding) != ([1; N], [0; N]) => {
                return Err("`same_padding` allows no `stride` and no other `padding`".to_owned());
            }
            true => {
                Window { padding: from_fn(|at| window.reach(at) / 2), ..window }.slide(image, Places::Exactly(image))?
            }
        };
        let shape = [batch, &[filters], &axes.map(|axis| axis.places)[3 - N..]].concat();
        Ok((Convolution { batch: count(batch), groups, inputs, outputs, axes }, shape))
    })
}

/// The convolution is the one that goes from the result back to `x`.
pub(super) fn transposed<const N: usize>(
    x: &[usize],
    weight: &[usize],
    options: ConvTransposeOptions<N>,
) -> Result<Layer<N>> {
    let ConvTransposeOptions { stride, padding, output_padding, dilation, groups } = options;
    explained(x, weight, || {
        let (Some((batch, channels, places)), Some((&[filters], inputs, size))) = (image_of(x), image_of(weight))
        else {
            return Err(expected(N, "In, Out / groups"));
        };
        let outputs = per_group(filters, "input", groups)?;
        if filters != channels {
            return Err(format!("`x` has {channels} channels, but the weight reads {filters}"));
        }
        let window = Window { size, stride, padding, dilation };
        let image = from_fn(|at| {
            let last = places[at].saturating_sub(1).saturating_mul(stride[at]).saturating_add(window.reach(at));
            last.saturating_add(output_padding[at]).saturating_add(1).saturating_sub(padding[at].saturating_mul(2))
        });
        let axes = window.slide(image, Places::Exactly(places))?;
        if (0..N).any(|at| output_padding[at] >= stride[at].max(dilation[at])) {
            return Err(format!(
                "`output_padding` is {output_padding:?}, but must be less than the stride or the dilation"
            ));
        } else if image.contains(&0) {
            return Err(format!("padding {padding:?} leaves no output"));
        }
        let shape = [batch, &[groups.saturating_mul(inputs)], &image].concat();
        Ok((Convolution { batch: count(batch), groups, inputs, outputs, axes }, shape))
    })
}

fn explained<R>(x: &[usize], weight: &[usize], check: impl FnOnce() -> Result<R, String>) -> Result<R> {
    check().or_else(|reason| refuse(NAME, &reason, &[("x", x), ("weight", weight)]))
}

fn expected(rank: usize, channels: &str) -> String {
    let (image, kernel) = (axis_names(rank), ["K", "KH, KW", "KD, KH, KW"][rank - 1]);
    format!("expected `x` as [N, In, {image}] or [In, {image}], and `weight` as [{channels}, {kernel}]")
}

fn per_group(channels: usize, side: &str, groups: usize) -> Result<usize, String> {
    let each = channels.checked_div(groups).filter(|each| each * groups == channels);
    each.ok_or_else(|| format!("{channels} {side} channels do not split into {groups} groups"))
}
