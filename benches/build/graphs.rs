//! Twenty graphs of the kinds that users write.

mod timing;

use kernova::prelude::*;
use timing::{ids, numbers, time};

graph! {
    fn bias_gelu(x: f32[R, D], bias: f32[D]) -> f32[R, D] {
        let h = x + bias;
        0.5 * h * (1.0 + (0.797_884_6 * (h + 0.044_715 * h * h * h)).tanh())
    }

    fn transpose(x: f32[I, J]) -> f32[J, I] { x }

    fn column_sums(x: f32[R, D]) -> f32[D] { x.sum(R) }

    fn softmax(x: f32[R, D]) -> f32[R, D] { x.softmax(D) }

    fn layer_norm(x: f32[R, D], weight: f32[D], bias: f32[D]) -> f32[R, D] {
        (x - x.mean(D)) / (x.var(D) + 1e-5).sqrt() * weight + bias
    }

    fn rms_norm(x: f32[R, D], weight: f32[D]) -> f32[R, D] { x / ((x * x).mean(D) + 1e-5).sqrt() * weight }

    fn batch_norm(x: f32[N, C, H, W], weight: f32[C]) -> f32[N, C, H, W] {
        (x - x.mean(N, H, W)) / (x.var(N, H, W) + 1e-5).sqrt() * weight
    }

    fn running_sums(x: f32[R, D]) -> f32[R, D] { x.cumsum(D) }

    fn cross_entropy(logits: f32[R, V], labels: u32[R]) -> f32[] { -logits.log_softmax(V).gather(V, labels).mean() }

    fn embedding_bag(table: f32[V, D], ids: u32[B, L]) -> f32[B, D] { table.gather(V, ids).sum(L) }

    fn matmul(a: f32[M, K], b: f32[K, N]) -> f32[M, N] { (a * b).sum(K) }

    fn dense(x: f32[B, In], w: f32[Out, In], bias: f32[Out]) -> f32[B, Out] { ((x * w).sum(In) + bias).max(0.0) }

    fn batched_matmul(a: f32[B, M, K], b: f32[B, K, N]) -> f32[B, M, N] { (a * b).sum(K) }

    fn conv1d(x: f32[B, In, N], w: f32[C, In, K]) -> f32[B, C, Out] {
        let Out = dim(N.len() - K.len() + 1);
        (x.gather(N, Out.index() + K.index()) * w).sum(In, K)
    }

    fn conv2d(x: f32[B, In, H, W], w: f32[C, In, Y, X]) -> f32[B, C, Down, Across] {
        let Down = dim(H.len());
        let Across = dim(W.len());
        let (row, column) = (Down.index() + Y.index() - Y.len() / 2, Across.index() + X.index() - X.len() / 2);
        let windows = if row < H.len() && column < W.len() { x.gather(H, row).gather(W, column) } else { 0.0 };
        (windows * w).sum(In, Y, X)
    }

    fn max_pool(x: f32[B, C, H, W]) -> f32[B, C, Down, Across] {
        let Y = dim(3);
        let X = dim(3);
        let Down = dim((H.len() - 1) / 2);
        let Across = dim((W.len() - 1) / 2);
        x.gather(H, 2 * Down.index() + Y.index()).gather(W, 2 * Across.index() + X.index()).amax(Y, X)
    }

    fn attention(q: f32[H, Q, D], k: f32[H, K, D], v: f32[H, K, E]) -> f32[H, Q, E] {
        let scores = (q * k).sum(D) * 0.125;
        let masked = if K.index() <= Q.index() { scores } else { f32::NEG_INFINITY };
        (masked.softmax(K) * v).sum(K)
    }

    fn layer_norm_gradients(grad: f32[R, D], x: f32[R, D], weight: f32[D], bias: f32[D]) -> (f32[R, D], f32[D], f32[D]) {
        let loss = (layer_norm(x, weight, bias) * grad).sum();
        (loss.grad(x), loss.grad(weight), loss.grad(bias))
    }

    fn dense_gradients(grad: f32[B, Out], x: f32[B, In], w: f32[Out, In], bias: f32[Out]) -> (f32[B, In], f32[Out, In]) {
        let loss = (dense(x, w, bias) * grad).sum();
        (loss.grad(x), loss.grad(w))
    }

    fn conv1d_gradients(grad: f32[B, C, Out], x: f32[B, In, N], w: f32[C, In, K]) -> (f32[B, In, N], f32[C, In, K]) {
        let y: f32[B, C, Out] = conv1d(x, w);
        let loss = (y * grad).sum();
        (loss.grad(x), loss.grad(w))
    }
}

fn main() -> kernova::Result<()> {
    let (x, row, w) = (numbers(&[1024, 768])?, numbers(&[768])?, numbers(&[768, 768])?);
    let (images, channels, filters) = (numbers(&[4, 32, 56, 56])?, numbers(&[32])?, numbers(&[32, 32, 3, 3])?);
    let (signals, taps, filtered) = (numbers(&[4, 32, 2052])?, numbers(&[64, 32, 5])?, numbers(&[4, 64, 2048])?);
    let (heads, squares) = (numbers(&[8, 512, 64])?, numbers(&[16, 128, 128])?);
    let (labels, bags) = (ids(&[1024], 768)?, ids(&[512, 20], 1024)?);
    time("bias_gelu", &|| bias_gelu(&x, &row))?;
    time("transpose", &|| transpose(&x))?;
    time("column_sums", &|| column_sums(&x))?;
    time("softmax", &|| softmax(&x))?;
    time("layer_norm", &|| layer_norm(&x, &row, &row))?;
    time("rms_norm", &|| rms_norm(&x, &row))?;
    time("batch_norm", &|| batch_norm(&images, &channels))?;
    time("running_sums", &|| running_sums(&x))?;
    time("cross_entropy", &|| cross_entropy(&x, &labels))?;
    time("embedding_bag", &|| embedding_bag(&x, &bags))?;
    time("matmul", &|| matmul(&x, &w))?;
    time("dense", &|| dense(&x, &w, &row))?;
    time("batched_matmul", &|| batched_matmul(&squares, &squares))?;
    time("conv1d", &|| conv1d(&signals, &taps))?;
    time("conv2d", &|| conv2d(&images, &filters))?;
    time("max_pool", &|| max_pool(&images))?;
    time("attention", &|| attention(&heads, &heads, &heads))?;
    time("layer_norm_gradients", &|| Ok(layer_norm_gradients(&x, &x, &row, &row)?.0))?;
    time("dense_gradients", &|| Ok(dense_gradients(&x, &x, &w, &row)?.1))?;
    time("conv1d_gradients", &|| Ok(conv1d_gradients(&filtered, &signals, &taps)?.1))
}
