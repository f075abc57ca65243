import sys
import threading
import time
import weakref

import numpy as np
import pytest
from kernova_swiglu import _native
from kernova_swiglu.numpy import swiglu, swiglu_backward


def numbers(shape, dtype=np.float64, seed=0):
    return (3 * np.random.default_rng(seed).standard_normal(shape)).astype(dtype)


def reference(gate, up):
    return gate / (1 + np.exp(-gate)) * up


LAYOUTS = {
    "dense": lambda x: x,
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-3],
    "broadcast": lambda x: np.broadcast_to(x[2], (4, 67)),
    "unaligned": lambda x: x.ravel()[1:],
    "no axes": lambda x: x[1, 2, ...],
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("dtype, tolerance", [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_values_and_gradients_are_right_in_any_layout(layout, dtype, tolerance):
    arrays = [layout(numbers((5, 67), dtype, seed)) for seed in range(3)]
    gate, up, grad = (array.astype(np.float64) for array in arrays)
    # A complex step differentiates without the cancellation of a difference.
    expected = reference(gate, up), reference(gate + 1e-30j, up).imag * 1e30 * grad, reference(gate, grad)
    for actual, wanted in zip((swiglu(*arrays[:2]), *swiglu_backward(*arrays)), expected, strict=True):
        assert (actual.dtype, actual.shape) == (dtype, gate.shape)
        np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance)


def test_large_arguments_do_not_overflow():
    gate, one = np.float32([-1e30, -200, 200, 1e30]), np.ones(4, np.float32)
    np.testing.assert_array_equal(swiglu(gate, one), np.float32([0, 0, 200, 1e30]))
    np.testing.assert_array_equal(swiglu_backward(gate, one, one)[0], [0, 0, 1, 1])


def test_a_result_keeps_its_memory_until_it_is_dropped():
    x = numbers(1000)
    first, second = swiglu(x, x), swiglu(x, -x)
    assert first.flags.writeable and not first.flags.owndata
    np.testing.assert_array_equal(first, -second)
    address = second.ctypes.data
    del second
    assert swiglu(x, x).ctypes.data == address


def test_inputs_are_let_go_after_a_call_and_after_an_error():
    x = numbers(3)
    alive = weakref.ref(x)
    result = swiglu(x, x)
    for wrong in (x[:2], x.astype(np.float32), None):
        with pytest.raises((ValueError, TypeError)):
            swiglu(x, wrong)
    del x
    assert alive() is None and result.shape == (3,)


@pytest.mark.parametrize(
    "gate, up, error, reason",
    [
        (numbers((2, 3)), numbers(6), ValueError, r"\[2, 3\] in `gate` but \[6\] in `up`"),
        (numbers(2), numbers(2, np.float32), ValueError, "holds `f32`, not `f64`"),
        (numbers(2, np.int32), numbers(2, np.int32), TypeError, "float32 or float64"),
        (np.zeros(17, np.uint8)[1:].view(np.float64), numbers(2), ValueError, "not a multiple"),
        (np.broadcast_to(1.0, (1 << 20, 1 << 20)), numbers(2), ValueError, "too large"),
        ([1.0], numbers(1), TypeError, "does not support DLPack"),
    ],
)
def test_wrong_arguments_raise(gate, up, error, reason):
    with pytest.raises(error, match=reason):
        swiglu(gate, up)


def test_a_result_is_taken_once():
    result = _native.forward(numbers(2), numbers(2))
    np.from_dlpack(result)
    with pytest.raises(BufferError, match="taken already"):
        np.from_dlpack(result)


def test_another_thread_runs_during_a_call():
    x, go, ran = numbers(1 << 20), threading.Event(), []
    thread = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    # The interpreter now changes threads only when one lets go of its lock.
    sys.setswitchinterval(1000)
    try:
        thread.start()
        go.set()
        end = time.monotonic() + 30
        while not ran and time.monotonic() < end:
            _native.forward(x, x)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        thread.join()
