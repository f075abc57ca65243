#!/usr/bin/env python3
"""Compares the model examples with PyTorch, on the device that KERNOVA_DEVICE picks.

Usage: tools/compare_models.py gpt2|llama|resnet EXECUTABLE [--model FOLDER] [--short]
       (needs `pip install torch torchvision transformers timm`)
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy
import torch

PROMPTS = ("The capital of France is", "Once upon a time, in a small village by the sea,", "def fibonacci(n):")
TOLERANCE = 1e-3


def run(executable: str, model: str, *arguments: str) -> torch.Tensor:
    """The logits that an example computes."""
    with tempfile.TemporaryDirectory() as folder:
        logits = Path(folder) / "logits"
        subprocess.run([executable, "--model", model, "--logits", logits, *arguments], check=True)
        return torch.from_numpy(numpy.fromfile(logits, dtype="<f4"))


def report(name: str, ours: torch.Tensor, theirs: torch.Tensor, tolerance: float = TOLERANCE) -> bool:
    ours = ours.reshape(theirs.shape)
    difference, agree = float((ours - theirs).abs().max()), bool(ours.argmax(-1).equal(theirs.argmax(-1)))
    print(f"{name}: {len(ours)} choices {'agree' if agree else 'DIFFER'}, logits within {difference:.1e}", flush=True)
    return agree and difference <= tolerance


def gpt2(executable: str, model: str, short: bool) -> bool:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer, network = AutoTokenizer.from_pretrained(model), AutoModelForCausalLM.from_pretrained(model)
    prompts, tokens = (("Hello",), 2) if short else (PROMPTS, 32)
    results = []
    for prompt in prompts:
        options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
        output = network.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=tokens, **options)
        ours = run(executable, model, "--tokens", str(tokens), prompt)
        results.append(report(repr(prompt), ours, torch.cat(output.logits)))
    return all(results)


def llama(executable: str, model: str, short: bool) -> bool:
    """The reference computes in float32. Ours must be closer to it than `transformers` is when it computes in bfloat16."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    exact, rounded = (AutoModelForCausalLM.from_pretrained(model, dtype=it) for it in (torch.float32, torch.bfloat16))
    prompts, tokens = (("Hello",), 2) if short else (PROMPTS, 32)
    results = []
    for prompt in prompts:
        chat = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
        output = exact.generate(**chat, max_new_tokens=tokens, **options)
        theirs = torch.cat(output.logits)
        tolerance = float((rounded(output.sequences[:, :-1]).logits[0, -len(theirs) :] - theirs).abs().max())
        ours = run(executable, model, "--temperature", "0", "--tokens", str(tokens), prompt)
        results.append(report(f"{prompt!r}, where bfloat16 is within {tolerance:.1e}", ours, theirs, tolerance))
    return all(results)


def resnet(executable: str, model: str) -> bool:
    import timm
    from PIL import Image

    network = timm.create_model(f"local-dir:{model}" if Path(model).is_dir() else f"hf-hub:{model}", pretrained=True)
    config = timm.data.resolve_model_data_config(network)
    # Libraries round differently when they scale a picture, and one of this size needs no scaling.
    side = int(config["input_size"][-1] / config["crop_pct"])
    picture = Image.effect_mandelbrot((side, side), (-2, -1.5, 1, 1.5), 30)
    picture = Image.merge("RGB", (picture, picture.rotate(90), Image.radial_gradient("L").resize(picture.size)))
    theirs = network.eval()(timm.data.create_transform(**config)(picture)[None])
    with tempfile.NamedTemporaryFile(suffix=".png") as file:
        picture.save(file.name)
        return report("a fractal", run(executable, model, file.name), theirs)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("example", choices=["gpt2", "llama", "resnet"])
    parser.add_argument("executable")
    parser.add_argument("--model", help="a folder, or a repository on the Hugging Face Hub")
    parser.add_argument("--short", action="store_true", help="generate two tokens, for a slow device")
    given = parser.parse_args()
    torch.set_grad_enabled(False)
    if given.example == "gpt2":
        passed = gpt2(given.executable, given.model or "distilbert/distilgpt2", given.short)
    elif given.example == "llama":
        passed = llama(given.executable, given.model or "HuggingFaceTB/SmolLM2-135M-Instruct", given.short)
    else:
        passed = resnet(given.executable, given.model or "timm/resnet18.a1_in1k")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
