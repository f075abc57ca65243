"""SwiGLU on PyTorch's tensors of float32 or float64, with its gradient."""

import torch
from torch.autograd.function import FunctionCtx

from . import _native


def swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    """`silu(gate) * up`, for tensors of one shape, type and device."""
    return SwiGLU.apply(gate, up)


class SwiGLU(torch.autograd.Function):  # type: ignore[misc]
    """The backward pass computes the sigmoid again, so only the inputs are saved."""

    @staticmethod
    def forward(ctx: FunctionCtx, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(gate, up)
        return torch.from_dlpack(_native.forward(_plain(gate), _plain(up)))

    @staticmethod
    def backward(ctx: FunctionCtx, grad: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        if torch.is_grad_enabled():
            raise RuntimeError("swiglu has no second derivative, so it does not support create_graph=True")
        gate, up = ctx.saved_tensors
        of_gate, of_up = _native.backward(_plain(gate), _plain(up), _plain(grad))
        return torch.from_dlpack(of_gate), torch.from_dlpack(of_up)


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    """DLPack cannot say that a tensor needs a gradient, or that its negation has been put off."""
    return tensor.detach().resolve_neg()
