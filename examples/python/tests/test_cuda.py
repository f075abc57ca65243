"""CUDA memory through DLPack, with only the driver. `tests/with-devices` provides an emulated one."""

import ctypes
import os
from ctypes import byref, c_int32, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest
from kernova_swiglu import _native

CUDA, NON_BLOCKING = 2, 1


class Header(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

    _fields_ = [("before", c_uint64 * 4), ("data", c_uint64), ("device_type", c_int32), ("device_id", c_int32)]


def header(capsule):
    pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    return Header.from_address(pointer(capsule, b"dltensor_versioned"))


def call(name, *arguments):
    assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0, name


def create(name, argument):
    handle = c_void_p()
    call(name, byref(handle), argument)
    return handle


@pytest.fixture
def stream():
    try:
        call("cuInit", 0)
    except (OSError, AssertionError):
        if os.environ.get("KERNOVA_REQUIRE_DEVICES") == "1":
            raise
        pytest.skip("there is no CUDA device")
    call("cuCtxSetCurrent", create("cuDevicePrimaryCtxRetain", 0))
    return create("cuStreamCreate", NON_BLOCKING)


class OnCuda:
    """A producer whose upload is still queued on its own stream."""

    def __init__(self, array, stream):
        self.array, self.memory = array, create("cuMemAlloc_v2", c_size_t(array.nbytes))
        call("cuMemcpyHtoDAsync_v2", self.memory, c_void_p(array.ctypes.data), c_size_t(array.nbytes), stream)
        self.uploaded = create("cuEventCreate", 0)
        call("cuEventRecord", self.uploaded, stream)

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, *, stream, max_version):
        call("cuStreamWaitEvent", c_void_p(stream), self.uploaded, 0)
        capsule = self.array.__dlpack__(max_version=max_version)
        header(capsule).data, header(capsule).device_type = self.memory.value, CUDA
        return capsule


def test_the_graph_runs_between_the_producers_stream_and_the_consumers(stream):
    gate, up = np.random.default_rng(0).standard_normal((2, 100), dtype=np.float32)
    result = _native.forward(OnCuda(gate, stream), OnCuda(up, stream))
    assert result.__dlpack_device__() == (CUDA, 0)
    capsule, values = result.__dlpack__(stream=stream.value, max_version=(1, 0)), np.empty_like(gate)
    call("cuMemcpyDtoHAsync_v2", c_void_p(values.ctypes.data), c_uint64(header(capsule).data), c_size_t(400), stream)
    call("cuStreamSynchronize", stream)
    np.testing.assert_allclose(values, gate / (1 + np.exp(-gate)) * up, rtol=1e-5)


def test_arguments_on_two_devices_raise(stream):
    ones = np.ones(2, np.float32)
    with pytest.raises(ValueError, match="on the CPU, not on cuda:0"):
        _native.forward(OnCuda(ones, stream), ones)
