//! Graphs of the kinds in KernelBench and NPBench, written as a user would. `suite.py` has each in PyTorch.

use kernova::prelude::*;
use kernova_kernels::nn;

graph! {
    pub fn matmul<T: Float>(a: T[M, K], b: T[K, N]) -> T[M, N] {
        (a * b).sum(K)
    }

    pub fn batched(a: f32[B, M, K], b: f32[B, K, N]) -> f32[B, M, N] {
        (a * b).sum(K)
    }

    pub fn batched_rows(a: f32[B, M, K], b: f32[B, N, K]) -> f32[B, M, N] {
        (a * b).sum(K)
    }

    pub fn matrix_vector(a: f32[M, K], x: f32[K]) -> f32[M] {
        (a * x).sum(K)
    }

    pub fn vector_matrix(x: f32[K], a: f32[K, N]) -> f32[N] {
        (a * x).sum(K)
    }

    pub fn dense_gelu(x: f32[B, In], w: f32[Out, In], bias: f32[Out]) -> f32[B, Out] {
        nn::gelu((x * w).sum(In) + bias)
    }

    pub fn experts(x: f32[T, In], w: f32[E, Out, In], gates: f32[T, Pick], ids: u32[T, Pick]) -> f32[T, Out] {
        let each: f32[T, Pick, Out] = (w.gather(E, ids) * x).sum(In);
        (each * gates).sum(Pick)
    }

    pub fn covariance(x: f32[N, I]) -> f32[I, J] {
        let centred = x - x.mean(N);
        (centred * centred.rename(I, J)).sum(N) / (N.len() - 1) as f32
    }

    pub fn atax(a: f32[M, N], x: f32[N]) -> f32[N] {
        (a * (a * x).sum(N)).sum(M)
    }

    pub fn squared_distances(a: f32[I, D], b: f32[J, D]) -> f32[I, J] {
        let difference = a.broadcast(J) - b;
        (difference * difference).sum(D)
    }

    pub fn manhattan(a: f32[I, D], b: f32[J, D]) -> f32[I, J] {
        (a.broadcast(J) - b).abs().sum(D)
    }

    pub fn nearest(points: f32[N, D], centres: f32[C, D]) -> f32[N] {
        (points.broadcast(C) - centres).powi(2).sum(D).amin(C)
    }

    pub fn shortest_paths(a: f32[I, K], b: f32[K, J]) -> f32[I, J] {
        (a.broadcast(J) + b).amin(K)
    }

    pub fn gravity(position: f32[I, Xyz = 3], mass: f32[J]) -> f32[I, Xyz] {
        let towards = -(position.broadcast(J) - position.rename(I, J));
        let squared = (towards * towards).sum(Xyz) + 0.01;
        (towards * (mass / (squared * squared.sqrt()))).sum(J)
    }

    pub fn column_sums(x: f32[Rows, D]) -> f32[D] {
        x.sum(Rows)
    }

    pub fn group_norm(x: f32[N, G, C, P], weight: f32[G, C], bias: f32[G, C]) -> f32[N, G, C, P] {
        (x - x.mean(C, P)) / (x.var(C, P) + 1e-5).sqrt() * weight + bias
    }

    pub fn log_sum_exp(x: f32[Rows, D]) -> f32[Rows] {
        let greatest = x.amax(D);
        (x - greatest).exp().sum(D).ln() + greatest
    }

    pub fn channel_softmax(x: f32[N, C, P]) -> f32[N, C, P] {
        x.softmax(C)
    }

    pub fn cosine(a: f32[N, D], b: f32[N, D]) -> f32[N] {
        (a * b).sum(D) / ((a * a).sum(D) * (b * b).sum(D)).sqrt()
    }

    pub fn running_sums(x: f32[Rows, D]) -> f32[Rows, D] {
        x.cumsum(D)
    }

    pub fn divergence(a: f32[N, D], b: f32[N, D]) -> f32[] {
        let (p, q) = (a.log_softmax(D), b.log_softmax(D));
        (p.exp() * (p - q)).sum(D).mean()
    }

    pub fn cross_entropy_gradient(logits: f32[B, V], labels: u32[B]) -> f32[B, V] {
        (-logits.log_softmax(V).gather(V, labels).mean()).grad(logits)
    }

    pub fn layer_norm_gradients(x: f32[B, D], w: f32[D], bias: f32[D], upstream: f32[B, D]) -> (f32[B, D], f32[D]) {
        let loss = (nn::layer_norm(x, w, bias, 1e-5) * upstream).sum();
        (loss.grad(x), loss.grad(w))
    }

    pub fn embedding_bag(table: f32[V, D], ids: u32[B, L]) -> f32[B, D] {
        table.gather(V, ids).sum(L)
    }

    pub fn embedding(table: f32[V, D], positions: f32[T, D], ids: u32[B, T]) -> f32[B, T, D] {
        table.gather(V, ids) + positions
    }

    pub fn embedding_gradient(table: f32[V, D], upstream: f32[T, D], ids: u32[T]) -> f32[V, D] {
        (table.gather(V, ids) * upstream).sum().grad(table)
    }

    pub fn rotary(x: f32[H, T, D], cos: f32[T, D], sin: f32[T, D]) -> f32[H, T, D] {
        let other = x.gather(D, (D.index() + D.len() / 2) % D.len());
        x * cos + if D.index() < D.len() / 2 { -other } else { other } * sin
    }

    pub fn upsample(x: f32[C, H, W]) -> f32[C, Y, X] {
        let Y = dim(2 * H.len());
        let X = dim(2 * W.len());
        x.gather(H, Y.index() / 2).gather(W, X.index() / 2)
    }

    pub fn swap_last(x: f32[N, I, J]) -> f32[N, J, I] {
        x
    }

    pub fn split_heads(x: f32[B, T, H, D]) -> f32[B, H, T, D] {
        x
    }

    pub fn channels_last(x: f32[N, H, W, In], w: f32[KH, KW, In, Out]) -> f32[N, Y, X, Out] {
        let Y = dim(H.len() - KH.len() + 1);
        let X = dim(W.len() - KW.len() + 1);
        (x.gather(H, Y.index() + KH.index()).gather(W, X.index() + KW.index()) * w).sum(KH, KW, In)
    }

    pub fn conv1d(x: f32[B, In, N], w: f32[C, In, K]) -> f32[B, C, Out] {
        let Out = dim(N.len() - K.len() + 1);
        (x.gather(N, Out.index() + K.index()) * w).sum(In, K).max(0.0)
    }

    pub fn average_pool(x: f32[C, H, W]) -> f32[C, Y, X] {
        let KH = dim(2);
        let KW = dim(2);
        let Y = dim(H.len() / 2);
        let X = dim(W.len() / 2);
        x.gather(H, 2 * Y.index() + KH.index()).gather(W, 2 * X.index() + KW.index()).mean(KH, KW)
    }

    pub fn jacobi(a: f32[H, W]) -> f32[Y, X] {
        let Y = dim(H.len() - 2);
        let X = dim(W.len() - 2);
        let (rows, columns) = (a.gather(H, Y.index() + 1), a.gather(W, X.index() + 1));
        let along = rows.gather(W, X.index()) + rows.gather(W, X.index() + 1) + rows.gather(W, X.index() + 2);
        0.2 * (along + columns.gather(H, Y.index()) + columns.gather(H, Y.index() + 2))
    }

    pub fn heat(a: f32[D, H, W]) -> f32[Z, Y, X] {
        let Z = dim(D.len() - 2);
        let Y = dim(H.len() - 2);
        let X = dim(W.len() - 2);
        let (z, y, x) = (Z.index(), Y.index(), X.index());
        let (row, column) = (a.gather(D, z + 1).gather(H, y + 1), a.gather(D, z + 1).gather(W, x + 1));
        let pillar = a.gather(H, y + 1).gather(W, x + 1);
        let around = row.gather(W, x) + row.gather(W, x + 2) + column.gather(H, y) + column.gather(H, y + 2);
        0.25 * row.gather(W, x + 1) + 0.125 * (around + pillar.gather(D, z) + pillar.gather(D, z + 2))
    }

    pub fn attention(q: f32[H, Q, D], k: f32[H, K, D], v: f32[H, K, E]) -> f32[H, Q, E] {
        (((q * k).sum(D) / (D.len() as f32).sqrt()).softmax(K) * v).sum(K)
    }

    pub fn attention_gradients(
        q: f32[H, Q, D], k: f32[H, K, D], v: f32[H, K, E], upstream: f32[H, Q, E],
    ) -> (f32[H, Q, D], f32[H, K, D], f32[H, K, E]) {
        let loss = (attention(q, k, v) * upstream).sum();
        (loss.grad(q), loss.grad(k), loss.grad(v))
    }

    pub fn mish(x: f32[N]) -> f32[N] {
        x * x.exp().ln_1p().tanh()
    }

    pub fn arc_distance(a: f32[N], b: f32[N], c: f32[N], d: f32[N]) -> f32[N] {
        let half = ((c - a) / 2.0).sin().powi(2) + a.cos() * c.cos() * ((d - b) / 2.0).sin().powi(2);
        2.0 * half.sqrt().atan2((1.0 - half).sqrt())
    }

    pub fn lstm_cell(gates: f32[B, Gate = 4, D], cell: f32[B, D]) -> (f32[B, D], f32[B, D]) {
        let kept = nn::sigmoid(gates.gather(Gate, 1)) * cell;
        let next = kept + nn::sigmoid(gates.gather(Gate, 0)) * gates.gather(Gate, 2).tanh();
        (nn::sigmoid(gates.gather(Gate, 3)) * next.tanh(), next)
    }
}
