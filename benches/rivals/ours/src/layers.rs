//! The layers that only `compare.py --more` times.

use kernova::prelude::*;
use kernova_kernels::nn::{self, Conv2dOptions, MaxPool2dOptions};
use protocol::{Result, numbers};

use crate::Call;

/// Gives nothing for a name that it does not know, or the wrong number of sizes.
pub fn layer(device: &Device, name: &str, sizes: &[usize]) -> Result<Option<Call>> {
    let input = |seed, shape: &[usize]| Tensor::from_slice(device, &numbers(shape.iter().product(), seed), shape);
    let mut make: Box<dyn FnMut() -> kernova::Result<Tensor<f32>>> = match (name, sizes) {
        ("convolution" | "convolution_gradients", &[batch, inputs, outputs, side, window, stride, groups]) => {
            let options = Conv2dOptions::default().stride([stride; 2]).padding([window / 2; 2]).groups(groups);
            let (x, bias) = (input(1, &[batch, inputs, side, side])?, input(3, &[outputs])?);
            let weight = input(2, &[outputs, inputs / groups, window, window])?;
            let grad = nn::conv2d(&x, &weight, Some(&bias), options)?;
            match name {
                "convolution" => Box::new(move || nn::conv2d(&x, &weight, Some(&bias), options)),
                _ => Box::new(move || nn::conv2d_backward(&grad, &x, &weight, options).map(|all| all.0)),
            }
        }
        ("max_pooling", &[batch, channels, side, window, stride]) => {
            let options = MaxPool2dOptions::default().stride(Some([stride; 2])).padding([(window - 1) / 2; 2]);
            let x = input(1, &[batch, channels, side, side])?;
            Box::new(move || {
                nn::max_pool2d_backward(&nn::max_pool2d(&x, [window; 2], options)?, &x, [window; 2], options)
            })
        }
        ("batch_norm", &[_, channels, ..]) => {
            let (x, weight, bias) = (input(1, sizes)?, input(2, &[channels])?, input(3, &[channels])?);
            let (mut mean, mut variance) = (input(4, &[channels])?, input(5, &[channels])?);
            Box::new(move || nn::batch_norm_train(&x, &mut mean, &mut variance, &weight, &bias, 0.1, 1e-5))
        }
        _ => return Ok(None),
    };
    Ok(Some(Box::new(move |result| {
        // The old result goes back to the pool first, as it does in a model.
        *result = Tensor::zeros(&result.device().clone(), [0])?;
        Ok(make().map(|new| *result = new)?)
    })))
}
