#!/usr/bin/env python3
"""Serves the two models with ONNX Runtime, after exporting them from PyTorch.

Usage: onnx_runtime.py GPT2_FOLDER RESNET_FOLDER
"""

import io
import sys
from collections.abc import Callable
from typing import Any

import numpy
import onnxruntime
import timm
import torch
from serving import numbers, serve
from transformers import AutoModelForCausalLM, DynamicCache


def export(module: Any, inputs: dict[str, Any], growing: dict[str, list[int]]) -> Any:
    """`growing` has the axes of each input whose lengths may change."""
    file, axes = io.BytesIO(), {name: {axis: f"{name}_{axis}" for axis in own} for name, own in growing.items()}
    torch.onnx.export(module, tuple(inputs.values()), file, input_names=list(inputs), dynamic_axes=axes, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(file.getvalue(), options)


def resnet(batch: int, side: int) -> Callable[[], Any]:
    model, x = timm.create_model(f"local-dir:{sys.argv[2]}", pretrained=True).eval(), numbers(1, batch, 3, side, side)
    session = export(model, {"x": torch.from_numpy(x)}, {})
    return lambda: session.run(None, {"x": x})[0]


def gpt2(prompt: int, tokens: int) -> Callable[[], Any]:
    model = AutoModelForCausalLM.from_pretrained(sys.argv[1], attn_implementation="eager").eval()
    heads, names = model.config.n_head, [f"cache{at}" for at in range(2 * model.config.n_layer)]

    def step(ids: Any, positions: Any, mask: Any, *cached: Any) -> Any:
        cache = DynamicCache()
        for layer in range(len(cached) // 2):
            cache.update(cached[2 * layer], cached[2 * layer + 1], layer)
        hidden = model.transformer(ids, past_key_values=cache, position_ids=positions, attention_mask=mask)[0]
        return model.lm_head(hidden[:, -1]), *(each for layer in cache.layers for each in (layer.keys, layer.values))

    def inputs(ids: Any, cached: list[Any]) -> dict[str, Any]:
        end = cached[0].shape[2] + ids.shape[1]
        positions = numpy.arange(end - ids.shape[1], end)
        mask = numpy.where(numpy.arange(end) > positions[:, None], -1e30, 0).astype(numpy.float32)
        return {
            "ids": ids,
            "positions": positions[None],
            "mask": mask[None, None],
            **dict(zip(names, cached, strict=True)),
        }

    def zeros(length: int) -> list[Any]:
        return [numpy.zeros((1, heads, length, model.config.n_embd // heads), numpy.float32) for _ in names]

    first, module = numpy.arange(1000, 1000 + prompt)[None], torch.nn.Sequential(model)
    module.forward = step
    example = {name: torch.from_numpy(each) for name, each in inputs(first, zeros(3)).items()}
    session = export(module, example, {"ids": [1], "positions": [1], "mask": [2, 3], **{n: [2] for n in names}})

    def generate() -> Any:
        ids, cached = first, zeros(0)
        for _ in range(tokens):
            logits, *cached = session.run(None, inputs(ids, cached))
            ids = logits.argmax(-1)[None]
        return logits

    return generate


def prepare(name: str, sizes: list[int]) -> Callable[[], Any] | None:
    models = {"gpt2": gpt2, "resnet": resnet}
    return models[name](*sizes) if name in models else None


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    serve(prepare, numpy.ravel, lambda: None)
