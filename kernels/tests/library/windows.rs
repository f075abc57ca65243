//! Convolution and pooling, and their backwards, against PyTorch.

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::nn::{self, AvgPool2dOptions, Conv2dOptions, MaxPool2dOptions};

use crate::fixture::{Case, on_every_device};

on_every_device! {
    strided_convolution [f16],
    other_convolutions,
    max_pooling,
    average_pooling,
}

fn check_convolution<T: Float>(device: &Device, name: &str, options: Conv2dOptions) -> Result<()> {
    let case = Case::<T>::new(device, format!("conv2d_{name}"));
    let [x, weight, bias] = case.arguments();
    case.check("out", &nn::conv2d(&x, &weight, Some(&bias), options)?)?;
    case.check_gradients(<[_; 3]>::from(nn::conv2d_backward(&case.get("grad"), &x, &weight, options)?))
}

fn strided_convolution<T: Float>(device: &Device) -> Result<()> {
    check_convolution::<T>(device, "strided", Conv2dOptions::default().stride([2, 2]).padding([1, 1]))
}

fn other_convolutions<T: Float>(device: &Device) -> Result<()> {
    let plain = Conv2dOptions::default();
    let cases = [
        ("plain", plain),
        ("one_image", plain),
        ("uneven", plain.stride([3, 1]).padding([2, 1]).dilation([1, 2])),
        ("grouped", plain.padding([1, 0]).groups(2)),
        ("depthwise", plain.stride([2, 2]).padding([2, 2]).dilation([2, 2]).groups(3)),
        ("multiplied", plain.groups(2)),
    ];
    cases.into_iter().try_for_each(|(name, options)| check_convolution::<T>(device, name, options))
}

/// A change in how the windows' sizes are written can turn these into scatters or row reductions, which agree and are slow.
#[test]
fn the_gradient_of_an_input_is_a_matmul_or_a_stencil() -> Result<()> {
    let Some(device) = crate::devices::device("wgpu") else { return Ok(()) };
    let x = Tensor::<f32>::zeros(&device, [1, 16, 16, 16])?;
    for (groups, stride, schedule) in [(1, 1, "matmul"), (1, 2, "stencil"), (16, 1, "stencil")] {
        let (weight, profiler) = (Tensor::zeros(&device, [16, 16 / groups, 3, 3])?, device.start_profiler()?);
        let options = nn::ConvTranspose2dOptions::default().groups(groups).stride([stride; 2]).padding([1, 1]);
        nn::conv_transpose2d(&x, &weight, None, options)?;
        let profile = profiler.finish()?;
        let last = profile.launches().last().and_then(|launch| launch.schedule);
        assert!(last.is_some_and(|name| name.ends_with(schedule)), "{profile}");
    }
    Ok(())
}

fn max_pooling<T: Float>(device: &Device) -> Result<()> {
    let plain = MaxPool2dOptions::default();
    for (name, size, options) in [
        ("max_plain", [2, 2], plain),
        ("max_overlapping", [3, 3], plain.stride(Some([2, 2])).padding([1, 1])),
        ("max_uneven", [2, 3], plain.stride(Some([1, 2])).padding([0, 1]).dilation([3, 2])),
    ] {
        let case = Case::<T>::new(device, name);
        case.check("out", &nn::max_pool2d(&case.get("0"), size, options)?)?;
        case.check("d0", &nn::max_pool2d_backward(&case.get("grad"), &case.get("0"), size, options)?)?;
    }
    Ok(())
}

fn average_pooling<T: Float>(device: &Device) -> Result<()> {
    let plain = AvgPool2dOptions::default();
    for (name, size, options) in [
        ("avg_plain", [2, 2], plain),
        ("avg_overlapping", [3, 3], plain.stride(Some([2, 2])).padding([1, 1])),
        ("avg_uneven", [2, 3], plain.stride(Some([1, 2])).padding([1, 1]).count_include_pad(false)),
    ] {
        let case = Case::<T>::new(device, name);
        case.check("out", &nn::avg_pool2d(&case.get("0"), size, options)?)?;
        case.check("d0", &nn::avg_pool2d_backward(&case.get("grad"), &case.get("0"), size, options)?)?;
    }
    Ok(())
}
