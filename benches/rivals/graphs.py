"""The suite's graphs: their inputs, and how a user of PyTorch would write each. `suite/src/graphs.rs` has Kernova's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional

F64, BF16 = 1, 2


@dataclass(frozen=True)
class Typed:
    """An input that is not of `f32`. Any kind above `BF16` is the bound of some ids."""

    kind: int
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Graph:
    title: str
    name: str
    inputs: list[tuple[int, ...] | Typed]

    def numbers(self) -> tuple[int, ...]:
        typed = [each if isinstance(each, Typed) else Typed(0, each) for each in self.inputs]
        return tuple(number for each in typed for number in (each.kind, len(each.shape), *each.shape))


GRAPHS = (
    Graph("Matmul", "matmul", [(1024, 1024)] * 2),
    Graph("Matmul in `f64`", "matmul_f64", [Typed(F64, (768, 768))] * 2),
    Graph("Matmul in `bf16`", "matmul_bf16", [Typed(BF16, (256, 256))] * 2),
    Graph("Tall matmul", "matmul", [(16384, 64), (64, 64)]),
    Graph("Many 12 × 12 matmuls", "batched", [(10_000, 12, 12)] * 2),
    Graph("Many 4 × 4 matmuls", "batched", [(100_000, 4, 4)] * 2),
    Graph("Batched matmul of rows", "batched_rows", [(64, 128, 64)] * 2),
    Graph("Matrix times vector, short rows", "matrix_vector", [(32768, 576), (576,)]),
    Graph("Matrix times vector, long rows", "matrix_vector", [(1024, 16384), (16384,)]),
    Graph("Vector times matrix", "vector_matrix", [(4096,), (4096, 4096)]),
    Graph("Dense + GELU", "dense_gelu", [(256, 768), (3072, 768), (3072,)]),
    Graph("2 of 8 experts", "experts", [(256, 256), (8, 512, 256), (256, 2), Typed(8, (256, 2))]),
    Graph("Covariance", "covariance", [(4000, 300)]),
    Graph("AᵀAx", "atax", [(3000, 3500), (3500,)]),
    Graph("Squared distances", "squared_distances", [(1000, 64), (800, 64)]),
    Graph("Manhattan distances", "manhattan", [(1000, 48), (800, 48)]),
    Graph("Nearest centre", "nearest", [(50_000, 16), (32, 16)]),
    Graph("Min-plus product", "shortest_paths", [(400, 400)] * 2),
    Graph("Gravity", "gravity", [(2000, 3), (2000,)]),
    Graph("Column sums", "column_sums", [(8192, 1000)]),
    Graph("Group norm", "group_norm", [(8, 32, 8, 3136), (32, 8), (32, 8)]),
    Graph("Log-sum-exp", "log_sum_exp", [(4096, 1000)]),
    Graph("Softmax over channels", "channel_softmax", [(8, 21, 16384)]),
    Graph("Cosine similarity", "cosine", [(20_000, 256)] * 2),
    Graph("Running sums", "running_sums", [(2048, 2048)]),
    Graph("KL divergence", "divergence", [(2048, 1000)] * 2),
    Graph("Cross entropy's gradient", "cross_entropy_gradient", [(512, 8000), Typed(8000, (512,))]),
    Graph("Layer norm's gradients", "layer_norm_gradients", [(4096, 768), (768,), (768,), (4096, 768)]),
    Graph("Embedding bag", "embedding_bag", [(50_000, 128), Typed(50_000, (2048, 32))]),
    Graph("Embedding + positions", "embedding", [(30_000, 384), (512, 384), Typed(30_000, (16, 512))]),
    Graph("Embedding's gradient", "embedding_gradient", [(10_000, 256), (8192, 256), Typed(10_000, (8192,))]),
    Graph("Rotary embedding", "rotary", [(32, 1024, 128), (1024, 128), (1024, 128)]),
    Graph("Upsampling", "upsample", [(64, 128, 128)]),
    Graph("To channels-last, 3 channels", "swap_last", [(16, 3, 50176)]),
    Graph("From channels-last, 3 channels", "swap_last", [(16, 50176, 3)]),
    Graph("Splitting heads", "split_heads", [(8, 512, 12, 64)]),
    Graph("Conv2d 7 × 7 of 3 channels", "first_layer", [(4, 3, 224, 224), (64, 3, 7, 7)]),
    Graph("Depthwise 3 × 3", "depthwise", [(4, 96, 56, 56), (96, 1, 3, 3)]),
    Graph("Depthwise 7 × 7", "depthwise", [(4, 384, 14, 14), (384, 1, 7, 7)]),
    Graph("Strided conv2d's gradients", "strided_gradients", [(4, 128, 28, 28), (4, 64, 56, 56), (128, 64, 3, 3)]),
    Graph("Conv2d, channels-last", "channels_last", [(4, 58, 58, 64), (3, 3, 64, 64)]),
    Graph("Conv1d + ReLU", "conv1d", [(8, 64, 2000), (96, 64, 5)]),
    Graph("Average pooling", "average_pool", [(512, 112, 112)]),
    Graph("2-D Jacobi", "jacobi", [(2000, 2000)]),
    Graph("3-D heat", "heat", [(160, 160, 160)]),
    Graph("Attention", "attention", [(8, 512, 64)] * 3),
    Graph("Attention of one query", "attention", [(32, 1, 128), (32, 1024, 128), (32, 1024, 128)]),
    Graph("Attention's gradients", "attention_gradients", [(8, 512, 64)] * 4),
    Graph("Mish", "mish", [(2_000_000,)]),
    Graph("Arc distance", "arc_distance", [(1_000_000,)] * 4),
    Graph("LSTM cell", "lstm_cell", [(512, 4, 1024), (512, 1024)]),
)


def experts(x: Any, weights: Any, gates: Any, ids: Any) -> Any:
    """Each expert takes its own rows."""
    result = x.new_zeros(len(x), weights.shape[1])
    for expert, weight in enumerate(weights):
        rows, picks = torch.where(ids == expert)
        result.index_add_(0, rows, x[rows] @ weight.T * gates[rows, picks, None])
    return result


def gravity(position: Any, mass: Any) -> Any:
    towards = position[None] - position[:, None]
    squared = (towards * towards).sum(-1) + 0.01
    return (towards * (mass / (squared * squared.sqrt()))[..., None]).sum(1)


def gradients(function: Callable[..., Any], *wanted: int) -> Callable[..., Any]:
    """The last input is the upstream gradient."""
    return lambda *inputs: torch.func.grad(lambda *own: (function(*own) * inputs[-1]).sum(), wanted)(*inputs[:-1])


def attention(q: Any, k: Any, v: Any) -> Any:
    return functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]


def heat(a: Any) -> Any:
    around = a[1:-1, 1:-1, :-2] + a[1:-1, 1:-1, 2:] + a[1:-1, :-2, 1:-1] + a[1:-1, 2:, 1:-1]
    return 0.25 * a[1:-1, 1:-1, 1:-1] + 0.125 * (around + a[:-2, 1:-1, 1:-1] + a[2:, 1:-1, 1:-1])


def arc_distance(a: Any, b: Any, c: Any, d: Any) -> Any:
    half = ((c - a) / 2).sin() ** 2 + a.cos() * c.cos() * ((d - b) / 2).sin() ** 2
    return 2 * torch.atan2(half.sqrt(), (1 - half).sqrt())


def lstm_cell(gates: Any, cell: Any) -> Any:
    entering, keeping, new, leaving = gates.unbind(1)
    following = keeping.sigmoid() * cell + entering.sigmoid() * new.tanh()
    return leaving.sigmoid() * following.tanh(), following


def rotary(x: Any, cos: Any, sin: Any) -> Any:
    low, high = x.chunk(2, -1)
    return x * cos + torch.cat([-high, low], -1) * sin


def channels_last(x: Any, weight: Any) -> Any:
    return functional.conv2d(x.permute(0, 3, 1, 2), weight.permute(3, 2, 0, 1)).permute(0, 2, 3, 1).contiguous()


def strided_gradients(grad: Any, x: Any, weight: Any) -> Any:
    options = [2, 2], [weight.shape[3] // 2] * 2, [1, 1], False, [0, 0], 1
    return torch.ops.aten.convolution_backward(grad, x, weight, [len(weight)], *options, [True] * 3)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["matmul", "matmul_f64", "matmul_bf16", "batched", "matrix_vector", "vector_matrix"], torch.matmul),
    **{each.__name__: each for each in (experts, gravity, attention, heat, arc_distance, lstm_cell, rotary)},
    **{each.__name__: each for each in (channels_last, strided_gradients)},
    "batched_rows": lambda a, b: a @ b.mT,
    "dense_gelu": lambda x, weight, bias: functional.gelu(functional.linear(x, weight, bias)),
    "covariance": lambda x: torch.cov(x.T),
    "atax": lambda a, x: (a @ x) @ a,
    "squared_distances": lambda a, b: ((a[:, None] - b) ** 2).sum(-1),
    "manhattan": lambda a, b: (a[:, None] - b).abs().sum(-1),
    "nearest": lambda points, centres: ((points[:, None] - centres) ** 2).sum(-1).amin(1),
    "shortest_paths": lambda a, b: (a[:, :, None] + b).amin(1),
    "column_sums": lambda x: x.sum(0),
    "group_norm": lambda x, weight, bias: functional.group_norm(
        x.flatten(1, 2), len(weight), weight.flatten(), bias.flatten()
    ),
    "log_sum_exp": lambda x: x.logsumexp(1),
    "channel_softmax": lambda x: x.softmax(1),
    "cosine": lambda a, b: (a * b).sum(1) / ((a * a).sum(1) * (b * b).sum(1)).sqrt(),
    "running_sums": lambda x: x.cumsum(1),
    "divergence": lambda a, b: functional.kl_div(
        b.log_softmax(1), a.log_softmax(1), reduction="batchmean", log_target=True
    ),
    "cross_entropy_gradient": lambda logits, labels: torch.func.grad(functional.cross_entropy)(logits, labels),
    "layer_norm_gradients": gradients(
        lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias), 0, 1
    ),
    "embedding_bag": lambda table, ids: functional.embedding_bag(ids, table, mode="sum"),
    "embedding": lambda table, positions, ids: functional.embedding(ids, table) + positions,
    "embedding_gradient": lambda table, upstream, ids: torch.zeros_like(table).index_add_(0, ids, upstream),
    "upsample": lambda x: functional.interpolate(x[None], scale_factor=2),
    "swap_last": lambda x: x.mT.contiguous(),
    "split_heads": lambda x: x.transpose(1, 2).contiguous(),
    "first_layer": lambda x, weight: functional.conv2d(x, weight, stride=2, padding=weight.shape[3] // 2),
    "depthwise": lambda x, weight: functional.conv2d(x, weight, padding=weight.shape[3] // 2, groups=len(weight)),
    "conv1d": lambda x, weight: functional.conv1d(x, weight).relu(),
    "average_pool": lambda x: functional.avg_pool2d(x, 2),
    "jacobi": lambda a: 0.2 * (a[1:-1, :-2] + a[1:-1, 1:-1] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1]),
    "attention_gradients": gradients(attention, 0, 1, 2),
    "mish": functional.mish,
}
