//! Checks gradients against finite differences.

use crate::launch::invalid;
use crate::{Float, Parameters, Result};

const NAME: &str = "check_gradients";
/// How many elements of each tensor are moved.
const SAMPLES: usize = 64;

/// Compares `gradients` with the slopes of `loss`, for use in tests. The error names the worst element.
///
/// It moves up to 64 elements of each tensor of `parameters` both ways, one at a time, and leaves them as they were.
/// A slope may be off by `tolerance` times the largest slope of its tensor, and by the rounding of the loss. About `1e-2`
/// suits `f32`, and `1e-6` suits `f64`. Keep the parameters away from kinks, such as that of `max`.
///
/// ```
/// use kernova::prelude::*;
///
/// graph! {
///     fn energy(x: f32[N]) -> (f32[], f32[N]) {
///         let energy = x.sin().powi(2).sum();
///         (energy, energy.grad(x))
///     }
/// }
///
/// let mut x = Tensor::from_slice(&Device::cpu(), &[0.3, -1.2], [2])?;
/// let gradient = energy(&x)?.1;
/// kernova::check_gradients(&mut x, &gradient, 1e-2, |x| Ok(energy(x)?.0.item()?.into()))?;
/// # kernova::Result::<()>::Ok(())
/// ```
pub fn check_gradients<T: Float, P: Parameters<T> + ?Sized>(
    parameters: &mut P,
    gradients: &(impl Parameters<T> + ?Sized),
    tolerance: f64,
    mut loss: impl FnMut(&P) -> Result<f64>,
) -> Result<()> {
    let halves = std::iter::successors(Some(1.0f64), |half| Some(half / 2.0));
    let epsilon = halves.take_while(|&half| T::from_f64(1.0 + half).to_f64() > 1.0).last().unwrap_or(f64::EPSILON);
    let gradients = gradients.tensors();
    let shapes = |tensors: &[&crate::Tensor<T>]| Vec::from_iter(tensors.iter().map(|tensor| tensor.shape().to_vec()));
    let (own, given) = (shapes(&parameters.tensors()), shapes(&gradients));
    if own != given {
        return Err(invalid(NAME, format!("the parameters have the shapes {own:?}, but the gradients {given:?}")));
    }
    for (position, gradient) in gradients.into_iter().enumerate() {
        let (mut values, gradient) = (parameters.tensors()[position].to_vec()?, gradient.to_vec()?);
        let mut found = Vec::new();
        // The jitter keeps the samples from all lying in one column.
        let (len, count) = (values.len(), values.len().min(SAMPLES));
        for index in (0..count).map(|sample| sample * len / count + sample % (len / count)) {
            let middle = values[index];
            let step = epsilon.cbrt() * middle.to_f64().abs().max(1.0);
            let [low, high] = [-step, step].map(|by| T::from_f64(middle.to_f64() + by));
            let [below, above] = [low, high].map(|moved| {
                values[index] = moved;
                parameters.tensors_mut()[position].copy_from_slice(&values).and_then(|()| loss(parameters))
            });
            values[index] = middle;
            parameters.tensors_mut()[position].copy_from_slice(&values)?;
            let (below, above, width) = (below?, above?, high.to_f64() - low.to_f64());
            found.push((index, (above - below) / width, 4.0 * epsilon * above.abs().max(below.abs()) / width));
        }
        let largest = found.iter().map(|found| found.1.abs()).fold(0.0, f64::max);
        let excess = |&(index, slope, rounding): &(usize, f64, f64)| ((gradient[index].to_f64() - slope).abs() - rounding).clamp(0.0, f64::MAX).abs();
        let worst = found.iter().max_by(|a, b| excess(a).total_cmp(&excess(b)));
        if let Some(&(index, slope, _)) = worst.filter(|worst| excess(worst) > tolerance * largest || excess(worst).is_nan()) {
            let given = gradient[index].to_f64();
            return Err(invalid(NAME, format!("element {index} of tensor {position} has the gradient {given}, but finite differences give {slope}")));
        }
    }
    Ok(())
}
