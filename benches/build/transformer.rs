//! One transformer block, and the gradients of its input and of all its weights.

#[expect(dead_code, reason = "only the other programs take ids")]
mod timing;

use kernova::prelude::*;
use timing::{numbers, time};

graph! {
    #[launcher(none)]
    fn layer_norm(x: f32[B, T, C], weight: f32[C]) -> f32[B, T, C] {
        (x - x.mean(C)) / (x.var(C) + 1e-5).sqrt() * weight
    }

    fn block(
        x: f32[B, T, C], norm1: f32[C], wq: f32[H, D, C], wk: f32[H, D, C], wv: f32[H, E, C], wo: f32[C, H, E],
        norm2: f32[C], up: f32[F, C], down: f32[C, F],
    ) -> f32[B, T, C] {
        let h = layer_norm(x, norm1);
        let q: f32[B, H, T, D] = (h * wq).sum(C);
        let k: f32[B, H, S, D] = (h * wk).sum(C).rename(T, S);
        let v: f32[B, H, S, E] = (h * wv).sum(C).rename(T, S);
        let scores = (q * k).sum(D) * 0.125;
        let masked = if S.index() <= T.index() { scores } else { f32::NEG_INFINITY };
        let mixed = (masked.softmax(S) * v).sum(S);
        let x = x + (mixed * wo).sum(H, E);
        let h = (layer_norm(x, norm2) * up).sum(C);
        let h = 0.5 * h * (1.0 + (0.797_884_6 * (h + 0.044_715 * h * h * h)).tanh());
        x + (h * down).sum(F)
    }

    fn block_backward(
        grad: f32[B, T, C],
        x: f32[B, T, C], norm1: f32[C], wq: f32[H, D, C], wk: f32[H, D, C], wv: f32[H, E, C], wo: f32[C, H, E],
        norm2: f32[C], up: f32[F, C], down: f32[C, F],
    ) -> (f32[B, T, C], f32[C], f32[H, D, C], f32[H, D, C], f32[H, E, C], f32[C, H, E], f32[C], f32[F, C], f32[C, F]) {
        let loss = (block(x, norm1, wq, wk, wv, wo, norm2, up, down) * grad).sum();
        (
            loss.grad(x), loss.grad(norm1), loss.grad(wq), loss.grad(wk), loss.grad(wv), loss.grad(wo),
            loss.grad(norm2), loss.grad(up), loss.grad(down),
        )
    }
}

fn main() -> kernova::Result<()> {
    let (x, norm) = (numbers(&[2, 256, 256])?, numbers(&[256])?);
    let (w, wo) = (numbers(&[4, 64, 256])?, numbers(&[256, 4, 64])?);
    let (up, down) = (numbers(&[1024, 256])?, numbers(&[256, 1024])?);
    time("block", &|| block(&x, &norm, &w, &w, &w, &wo, &norm, &up, &down))?;
    time("block_backward", &|| Ok(block_backward(&x, &x, &norm, &w, &w, &w, &wo, &norm, &up, &down)?.0))
}
