//! The layers of `nn` that slide no window, and their backwards, against PyTorch.

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::{nn, ops};

use crate::devices::devices;
use crate::fixture::{Case, on_every_device};

on_every_device! {
    simple_activations [f64],
    gelus [f64],
    softmaxes,
    row_norms [bf16, f64],
    batch_norm_for_inference,
    batch_norm_for_training [f64],
    linear,
    embedding [f16],
    causal_attention [f64],
    losses [f16, f64],
    mlp,
}

const EPS: f64 = 1e-5;

fn check_unary<T: Float>(
    device: &Device,
    name: &str,
    forward: impl Fn(&Tensor<T>) -> Result<Tensor<T>>,
    backward: impl Fn(&Tensor<T>, &Tensor<T>) -> Result<Tensor<T>>,
) -> Result<()> {
    let case = Case::new(device, name);
    case.check("out", &forward(&case.get("0"))?)?;
    case.check("d0", &backward(&case.get("grad"), &case.get("0"))?)
}

fn simple_activations<T: Float>(device: &Device) -> Result<()> {
    check_unary::<T>(device, "relu", nn::relu, nn::relu_backward)?;
    check_unary::<T>(device, "leaky_relu", |x| nn::leaky_relu(x, 0.01), |g, x| nn::leaky_relu_backward(g, x, 0.01))?;
    check_unary::<T>(device, "sigmoid", nn::sigmoid, nn::sigmoid_backward)?;
    check_unary::<T>(device, "tanh", nn::tanh, nn::tanh_backward)?;
    check_unary::<T>(device, "silu", nn::silu, nn::silu_backward)
}

fn gelus<T: Float>(device: &Device) -> Result<()> {
    check_unary::<T>(device, "gelu", nn::gelu, nn::gelu_backward)?;
    check_unary::<T>(device, "gelu_tanh", nn::gelu_tanh, nn::gelu_tanh_backward)
}

fn softmaxes<T: Float>(device: &Device) -> Result<()> {
    check_unary::<T>(device, "softmax", nn::softmax, nn::softmax_backward)?;
    check_unary::<T>(device, "log_softmax", nn::log_softmax, nn::log_softmax_backward)
}

fn row_norms<T: Float>(device: &Device) -> Result<()> {
    let case = Case::<T>::new(device, "layer_norm");
    let [x, weight, bias] = case.arguments();
    case.check("out", &nn::layer_norm(&x, &weight, &bias, EPS)?)?;
    case.check_gradients(<[_; 3]>::from(nn::layer_norm_backward(&case.get("grad"), &x, &weight, EPS)?))?;

    let case = Case::<T>::new(device, "rms_norm");
    let [x, weight] = case.arguments();
    case.check("out", &nn::rms_norm(&x, &weight, EPS)?)?;
    case.check_gradients(<[_; 2]>::from(nn::rms_norm_backward(&case.get("grad"), &x, &weight, EPS)?))
}

fn batch_norm_for_inference<T: Float>(device: &Device) -> Result<()> {
    let case = Case::<T>::new(device, "batch_norm");
    let ([x, weight, bias], mean, var) = (case.arguments(), case.get("mean"), case.get("var"));
    case.check("out", &nn::batch_norm(&x, &mean, &var, &weight, &bias, EPS)?)?;
    case.check_gradients(<[_; 3]>::from(nn::batch_norm_backward(&case.get("grad"), &x, &mean, &var, &weight, EPS)?))
}

fn batch_norm_for_training<T: Float>(device: &Device) -> Result<()> {
    for name in ["batch_norm_train", "batch_norm_rows"] {
        let case = Case::<T>::new(device, name);
        let ([x, weight, bias], mut mean, mut var) = (case.arguments(), case.get("mean"), case.get("var"));
        case.check("out", &nn::batch_norm_train(&x, &mut mean, &mut var, &weight, &bias, 0.1, EPS)?)?;
        case.check("new_mean", &mean)?;
        case.check("new_var", &var)?;
        case.check_gradients(<[_; 3]>::from(nn::batch_norm_train_backward(&case.get("grad"), &x, &weight, EPS)?))?;
    }
    Ok(())
}

fn linear<T: Float>(device: &Device) -> Result<()> {
    let case = Case::<T>::new(device, "linear");
    let [x, weight, bias] = case.arguments();
    case.check("out", &nn::linear(&x, &weight, &bias)?)?;
    case.check_gradients(<[_; 3]>::from(nn::linear_backward(&case.get("grad"), &x, &weight)?))?;

    let case = Case::<T>::new(device, "linear_no_bias");
    case.check("out", &nn::linear_no_bias(&case.get("0"), &case.get("1"))?)
}

fn embedding<T: Float>(device: &Device) -> Result<()> {
    let case = Case::<T>::new(device, "embedding");
    let (ids, weight) = (case.ids("0"), case.get("1"));
    case.check("out", &nn::embedding(&ids, &weight)?)?;
    case.check("d1", &nn::embedding_backward(&case.get("grad"), &ids, &weight)?)
}

fn causal_attention<T: Float>(device: &Device) -> Result<()> {
    for name in ["attention", "attention_cached"] {
        let case = Case::<T>::new(device, name);
        let [query, key, value] = case.arguments();
        case.check("out", &nn::causal_attention(&query, &key, &value)?)?;
        case.check_gradients(<[_; 3]>::from(nn::causal_attention_backward(&case.get("grad"), &query, &key, &value)?))?;
    }
    Ok(())
}

fn losses<T: Float>(device: &Device) -> Result<()> {
    let grad = |name| Case::<f32>::new(device, name).get("grad");
    let case = Case::<T>::new(device, "mse_loss");
    let [x, target] = case.arguments();
    case.check("out", &nn::mse_loss(&x, &target)?)?;
    case.check("d0", &nn::mse_loss_backward(&grad("mse_loss"), &x, &target)?)?;

    let case = Case::<T>::new(device, "cross_entropy");
    let (logits, target) = (case.get("0"), case.ids("1"));
    case.check("out", &nn::cross_entropy(&logits, &target)?)?;
    case.check("d0", &nn::cross_entropy_backward(&grad("cross_entropy"), &logits, &target)?)
}

fn mlp<T: Float>(device: &Device) -> Result<()> {
    let case = Case::<T>::new(device, "mlp");
    let [x, parameters @ ..] = case.arguments::<7>();
    let mlp = nn::Mlp::from_parameters(parameters.into())?;
    case.check("out", &mlp.forward(&x)?)?;
    let (grad_x, grads) = mlp.backward(&case.get("grad"), &mlp.trace(&x)?)?;
    assert_eq!(grads.len(), 6);
    case.check_gradients([grad_x].into_iter().chain(grads))
}

#[test]
fn a_new_mlp_has_the_shapes_and_spread_of_linear_layers() -> Result<()> {
    for device in devices() {
        let mlp = nn::Mlp::<f32>::new(&device, &[100, 4, 2], &mut ops::Generator::new(3))?;
        let shapes: Vec<_> = mlp.parameters().iter().map(Tensor::shape).collect();
        assert_eq!(shapes, [&[4, 100][..], &[4], &[2, 4], &[2]]);
        let weights = mlp.parameters()[0].to_vec()?;
        assert!(weights.iter().all(|weight| weight.abs() <= 0.1));
        assert!(weights.iter().any(|&weight| weight > 0.09) && weights.iter().any(|&weight| weight < -0.09));
    }
    Ok(())
}
