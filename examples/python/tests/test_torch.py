import pytest
import torch
from kernova_swiglu.torch import swiglu

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]

LAYOUTS = {
    "dense": lambda a, b: (a, b),
    "transposed": lambda a, b: (a.T, b.T),
    "halves of one tensor": lambda a, b: (a + b).chunk(2, dim=1),
    "expanded": lambda a, b: (a, b[1].expand_as(a)),
    "one tensor twice": lambda a, b: (a * b,) * 2,
    "lazily negated": lambda a, b: (torch.complex(a, b).conj().imag, a),
    "no axes": lambda a, b: (a[1, 1], b[0, 1]),
}


def leaves(shape, dtype=torch.float64, device="cpu"):
    values = 3 * torch.randn((2, *shape), dtype=dtype, generator=torch.Generator().manual_seed(0))
    return tuple(half.to(device).clone().requires_grad_() for half in values)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_gradcheck(layout, device):
    assert torch.autograd.gradcheck(lambda a, b: swiglu(*layout(a, b)), leaves((3, 6), device=device))


def test_gradcheck_at_zero_where_the_sigmoid_changes_its_formula():
    gate = torch.tensor([0.0, -0.0], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(swiglu, (gate, leaves((2,))[0]))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_values_and_gradients_are_those_of_pytorch(layout, dtype, device):
    inputs = leaves((9, 134), dtype, device)

    def outcome(function):
        result = function(*layout(*inputs))
        return result, torch.autograd.grad(result.sum(), inputs)

    expected = outcome(lambda gate, up: torch.nn.functional.silu(gate) * up)
    torch.testing.assert_close(outcome(swiglu), expected, rtol=1e3 * torch.finfo(dtype).eps, atol=1e-4)


def test_it_runs_without_gradients():
    gate, up = leaves((4,))
    expected = (torch.nn.functional.silu(gate) * up).detach()
    with torch.inference_mode():
        torch.testing.assert_close(swiglu(gate, up), expected)
    result = swiglu(gate.detach(), up.detach())
    assert not result.requires_grad
    torch.testing.assert_close(result, expected)


def test_one_input_may_need_no_gradient():
    gate, up = leaves((4,))
    swiglu(gate.detach(), up).sum().backward()
    torch.testing.assert_close(up.grad, torch.nn.functional.silu(gate))


def test_a_second_derivative_is_refused():
    gate, up = leaves((4,))
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(swiglu(gate, up).sum(), gate, create_graph=True)


@pytest.mark.parametrize(
    "up, error, reason",
    [
        (torch.ones(3), ValueError, "in `gate` but"),
        (torch.ones(2, dtype=torch.bfloat16), ValueError, "holds `bf16`, not `f32`"),
        (torch.ones(2).to_sparse(), (BufferError, RuntimeError), "(?i)storage|sparse|layout"),
        (torch.ones(2, device="meta"), (BufferError, RuntimeError), "meta"),
    ],
)
def test_wrong_arguments_raise(up, error, reason):
    with pytest.raises(error, match=reason):
        swiglu(torch.ones(2), up)
