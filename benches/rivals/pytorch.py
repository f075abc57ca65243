#!/usr/bin/env python3
"""Serves PyTorch's side of the comparison, by the protocol of `protocol/src/lib.rs`.

Usage: pytorch.py eager|compiled DEVICE GPT2_FOLDER RESNET_FOLDER
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
from graphs import BF16, F64, FUNCTIONS
from serving import described, numbers, serve
from torch.nn import functional

Call = Callable[[], torch.Tensor]


class Side:
    def __init__(self, compiles: bool, device: str, gpt2_folder: str, resnet_folder: str) -> None:
        self.compiles, self.device = compiles, device
        self.gpt2_folder, self.resnet_folder = gpt2_folder, resnet_folder

    def input(self, seed: int, *shape: int) -> torch.Tensor:
        return torch.from_numpy(numbers(seed, *shape)).to(self.device)

    def typed(self, kind: int, values: Any) -> torch.Tensor:
        tensor = torch.from_numpy(values)
        if kind > BF16:
            return ((tensor.double() + 1) / 2 * kind).long().to(self.device)
        return tensor.to(self.device, {F64: torch.float64, BF16: torch.bfloat16}.get(kind, torch.float32))

    def bind(self, function: Callable[..., torch.Tensor], *arguments: torch.Tensor) -> Call:
        chosen = torch.compile(function, dynamic=False) if self.compiles else function
        return lambda: chosen(*arguments)

    def prepare(self, name: str, sizes: list[int]) -> Call | None:
        torch.compiler.reset()
        if name.startswith("suite/"):
            return self.bind(FUNCTIONS[name.removeprefix("suite/")], *(self.typed(*each) for each in described(sizes)))
        match name, sizes:
            case "copy", [length]:
                return self.bind(lambda y, x: y.copy_(x), self.input(2, length), self.input(1, length))
            case "saxpy", [length]:
                return self.bind(lambda y, x: y.add_(x, alpha=0.5), self.input(2, length), self.input(1, length))
            case "gelu", [_, width]:
                inputs = self.input(1, *sizes), self.input(2, width), self.input(3, *sizes)
                return self.bind(lambda x, bias, rest: functional.gelu(x + bias, approximate="tanh") + rest, *inputs)
            case "swiglu", [_, width]:
                inputs = self.input(1, *sizes), self.input(2, *sizes), self.input(3, width)
                return self.bind(
                    lambda g, up, w: functional.rms_norm(functional.silu(g) * up, [width], w, 1e-5), *inputs
                )
            case "softmax", _:
                return self.bind(lambda x: x.softmax(-1), self.input(1, *sizes))
            case "layer_norm", [_, width]:
                inputs = self.input(1, *sizes), self.input(2, width), self.input(3, width)
                return self.bind(lambda x, weight, bias: functional.layer_norm(x, [width], weight, bias), *inputs)
            case "transpose", _:
                return self.bind(lambda x: x.t().contiguous(), self.input(1, *sizes))
            case "matmul", [rows, depth, columns]:
                return self.bind(lambda a, b: a @ b, self.input(1, rows, depth), self.input(2, depth, columns))
            case "conv2d", [batch, ins, outs, side]:
                inputs = self.input(1, batch, ins, side, side), self.input(2, outs, ins, 3, 3), self.input(3, outs)
                return self.bind(lambda x, weight, bias: functional.conv2d(x, weight, bias, padding=1), *inputs)
            case "attention", _:
                inputs = self.input(1, 1, *sizes) * 0.25, self.input(2, 1, *sizes), self.input(3, 1, *sizes)
                return self.bind(
                    lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=True), *inputs
                )
            case "batch_norm", [_, channels, *_]:
                weight, bias, mean, variance = (self.input(seed, channels) for seed in range(2, 6))
                return self.bind(
                    lambda x: functional.batch_norm(x, mean, variance, weight, bias, True), self.input(1, *sizes)
                )
            case "convolution" | "convolution_gradients", _:
                return self.convolution(name != "convolution", *sizes)
            case "adamw" | "max_pooling" | "train" | "gpt2" | "resnet", _:
                call: Call = getattr(self, name)(*sizes)
                return call
        return None

    def convolution(self, goes_back: bool, *sizes: int) -> Call:
        batch, ins, outs, side, window, stride, groups = sizes
        x, weight = self.input(1, batch, ins, side, side), self.input(2, outs, ins // groups, window, window)
        options = [stride] * 2, [window // 2] * 2, [1, 1], False, [0, 0], groups
        forward = self.bind(lambda *inputs: torch.convolution(*inputs, *options), x, weight, self.input(3, outs))
        if not goes_back:
            return forward
        backward = torch.ops.aten.convolution_backward
        return self.bind(lambda *inputs: backward(*inputs, [outs], *options, [True] * 3)[0], forward(), x, weight)

    def max_pooling(self, batch: int, channels: int, side: int, window: int, stride: int) -> Call:
        options = [window] * 2, [stride] * 2, [(window - 1) // 2] * 2, [1, 1], False

        def both_ways(x: torch.Tensor) -> Any:
            greatest, places = torch.ops.aten.max_pool2d_with_indices(x, *options)
            return torch.ops.aten.max_pool2d_with_indices_backward(greatest, x, *options, places)

        return self.bind(both_ways, self.input(1, batch, channels, side, side))

    def adamw(self, length: int) -> Call:
        weights = self.input(1, length).requires_grad_()
        weights.grad = self.input(2, length)
        optimizer = torch.optim.AdamW([weights], lr=0.1, fused=not self.compiles)

        def step() -> torch.Tensor:
            optimizer.step()
            return weights

        return self.bind(step)

    def train(self, batch: int, inputs: int, hidden: int, outputs: int) -> Call:
        x, labels = self.input(1, batch, inputs), (torch.arange(batch) % outputs).to(self.device)
        shapes = (hidden, inputs), (hidden,), (outputs, hidden), (outputs,)
        weights = [self.input(2 + at, *shape) * 0.01 for at, shape in enumerate(shapes)]

        def loss_of(weights: list[torch.Tensor]) -> torch.Tensor:
            logits = functional.linear(functional.linear(x, *weights[:2]).relu(), *weights[2:])
            return functional.cross_entropy(logits, labels)

        # The compiler sees a whole step only in functional form, and eager mode is faster with its tape.
        def whole() -> torch.Tensor:
            grads, loss = torch.func.grad_and_value(loss_of)(weights)
            torch._foreach_add_(weights, grads, alpha=-1e-5)
            return loss

        def taped() -> torch.Tensor:
            with torch.enable_grad():
                loss = loss_of([weight.requires_grad_() for weight in weights])
            torch._foreach_add_(weights, torch.autograd.grad(loss, weights), alpha=-1e-5)
            return loss

        return self.bind(whole if self.compiles else taped)

    def gpt2(self, prompt: int, tokens: int) -> Call:
        from transformers import AutoModelForCausalLM

        model = AutoModelForCausalLM.from_pretrained(self.gpt2_folder).eval().to(self.device)
        forward = torch.compile(model.forward, dynamic=True) if self.compiles else model.forward

        # A bare loop is faster than `generate`.
        def generate() -> torch.Tensor:
            ids, cache = torch.arange(1000, 1000 + prompt, device=self.device)[None], None
            for _ in range(tokens):
                output = forward(ids, past_key_values=cache, use_cache=True, logits_to_keep=1)
                ids, cache = output.logits.argmax(-1), output.past_key_values
            return output.logits

        return generate

    def resnet(self, batch: int, side: int) -> Call:
        import timm

        model = timm.create_model(f"local-dir:{self.resnet_folder}", pretrained=True).eval().to(self.device)
        return self.bind(model, self.input(1, batch, 3, side, side))


def flatten(results: Any) -> Any:
    return torch.cat([each.flatten() for each in results]) if isinstance(results, tuple) else results.flatten()


def main() -> None:
    mode, device, gpt2_folder, resnet_folder = sys.argv[1:]
    torch.set_grad_enabled(False)
    # TensorFloat-32 would be a different computation.
    torch.backends.cudnn.allow_tf32 = False
    if mode == "compiled" and device == "cpu":
        from torch._inductor.cpu_vec_isa import pick_vec_isa

        if not pick_vec_isa():
            sys.exit("torch.compile would emit scalar code here; docs/reference/performance.md says how to set it up")
    side = Side(mode == "compiled", device, gpt2_folder, resnet_folder)
    serve(side.prepare, flatten, (lambda: None) if device == "cpu" else torch.accelerator.synchronize)


if __name__ == "__main__":
    main()
