"""The part of CUDA's runtime and driver APIs that CuPy calls, under CUDA's own names.

CuPy reaches CUDA through the function pointers that cuda.bindings exports, and ``install`` replaces those.
Each function here takes machine words, and returns a status or None for success. An exception becomes the
error that a GPU gives for a failed kernel, with the exception's text.
"""

import collections
import ctypes
import inspect
import itertools
import sys
from ctypes import c_int, c_size_t

import numpy as np
from cuda.bindings import cydriver, cyruntime, runtime
from cuda.bindings.runtime import cudaDeviceAttr as Attribute
from cuda.bindings.runtime import cudaError_t as Status
from cuda.bindings.runtime import cudaMemcpyKind as Direction

from .launch import Kernel
from .machine import machine

_ATTRIBUTES = {
    Attribute.cudaDevAttrComputeCapabilityMajor: 9,
    Attribute.cudaDevAttrComputeCapabilityMinor: 0,
    Attribute.cudaDevAttrMaxThreadsPerBlock: 1024,
    Attribute.cudaDevAttrMultiProcessorCount: 132,
    Attribute.cudaDevAttrWarpSize: 32,
}
_new_handle = itertools.count(3).__next__
_objects = {}  # modules, kernels and events, by handle
_blocks = {}  # memory from cudaMalloc and cudaHostAlloc, by address: its device (None for the host) and bytes
_held = collections.Counter()  # their bytes, by device
_texts = {
    Status.cudaErrorInsufficientDriver: b"CUDA driver version is insufficient for CUDA runtime version",
    Status.cudaErrorNoDevice: b"no CUDA-capable device is detected",
}


def _give(address, value, c_type=c_size_t):
    c_type.from_address(address).value = value


def _give_handle(address, item=None):
    _objects[handle := _new_handle()] = item
    _give(address, handle)


def _int(word):
    """Only the low half of the word is set for a 32-bit argument."""
    return c_int(word).value


def _free_bytes():
    return machine.memory.capacity - _held[machine.current.device]


def _allocate(result, size, device):
    block = np.empty(size + 512, np.uint8)
    block = block[-block.ctypes.data % 512 :][:size]
    _blocks[block.ctypes.data] = device, block
    _held[device] += size
    _give(result, block.ctypes.data)


class Api:
    # Devices

    def cudaGetDeviceCount(result):
        _give(result, machine.n_devices, c_int)
        if machine.driver_version < 13000:
            return Status.cudaErrorInsufficientDriver
        return None if machine.n_devices else Status.cudaErrorNoDevice

    def cudaGetDevice(result):
        _give(result, machine.current.device, c_int)

    def cudaSetDevice(device):
        if _int(device) not in (0, 1):
            return Status.cudaErrorInvalidDevice
        machine.current.device = _int(device)

    def cudaDriverGetVersion(result):
        _give(result, machine.driver_version, c_int)

    def cudaRuntimeGetVersion(result):
        _give(result, 13000, c_int)

    def cudaDeviceGetAttribute(result, attribute, device):
        _give(result, _ATTRIBUTES.get(_int(attribute), 0), c_int)

    def cudaGetDeviceProperties(result, device):
        card = runtime.cudaDeviceProp(_ptr=result)
        card.name = f"Emulated GPU {_int(device)}".encode().ljust(256, b"\0")
        card.major, card.minor, card.warpSize, card.totalGlobalMem = 9, 0, 32, machine.memory.capacity

    def cudaDeviceCanAccessPeer(result, device, peer):
        _give(result, 0, c_int)

    def cuCtxGetCurrent(result):
        _give(result, 1 + machine.current.device)

    # Memory

    def cudaMemGetInfo(free, total):
        _give(free, max(_free_bytes(), 0))
        _give(total, machine.memory.capacity)

    def cudaMalloc(result, size):
        if size > _free_bytes() - machine.memory.hidden:
            return Status.cudaErrorMemoryAllocation
        _allocate(result, size, machine.current.device)

    def cudaHostAlloc(result, size, flags):
        _allocate(result, size, None)

    def cudaFree(address):
        machine.finish_device()
        device, block = _blocks.pop(address, (None, ()))  # CuPy frees the null pointer to start CUDA
        _held[device] -= len(block)

    cudaFreeHost = cudaFree

    def cudaPointerGetAttributes(result, address):
        found = runtime.cudaPointerAttributes(_ptr=result)
        found.type, found.device = runtime.cudaMemoryType.cudaMemoryTypeUnregistered, -2
        for start, (device, block) in list(_blocks.items()):
            if device is not None and start <= address < start + len(block):
                found.type, found.device = runtime.cudaMemoryType.cudaMemoryTypeDevice, device
                found.devicePointer = address

    def cudaMemcpyAsync(target, source, size, direction, stream):
        machine.counts.calls += 1
        if _int(direction) == Direction.cudaMemcpyHostToDevice:
            source = ctypes.string_at(source, size)  # CUDA stages it, so the caller may free it at once
        if _int(direction) == Direction.cudaMemcpyDeviceToHost:
            machine.counts.bytes_to_host += size
        machine.submit(stream, lambda: ctypes.memmove(target, source, size))

    def cudaMemcpy(target, source, size, direction):
        Api.cudaMemcpyAsync(target, source, size, direction, 0)
        Api.cudaStreamSynchronize(0)

    def cudaMemcpyPeerAsync(target, target_device, source, source_device, size, stream):
        Api.cudaMemcpyAsync(target, source, size, Direction.cudaMemcpyDeviceToDevice, stream)

    def cudaMemsetAsync(target, value, size, stream):
        machine.counts.calls += 1
        machine.submit(stream, lambda: ctypes.memset(target, _int(value), size))

    # Streams and events. An event stands for the stream that recorded it.

    def cudaStreamCreateWithPriority(result, flags, priority):
        _give_handle(result)

    def cudaEventCreateWithFlags(result, flags):
        _give_handle(result)

    def cudaStreamIsCapturing(stream, result):
        _give(result, 0, c_int)

    def cudaStreamSynchronize(stream):
        machine.counts.waits += 1
        machine.finish(machine.queue(stream))

    def cudaDeviceSynchronize():
        machine.counts.waits += 1
        machine.finish_device()

    def cudaEventRecord(event, stream):
        _objects[event] = machine.queue(stream)

    def cudaEventQuery(event):
        return Status.cudaErrorNotReady if _objects[event] else None

    def cudaStreamWaitEvent(stream, event, flags):
        machine.finish(_objects[event])

    def cudaStreamDestroy(handle):
        del _objects[handle]

    cudaEventDestroy = cuModuleUnload = cudaStreamDestroy

    # Kernels

    def cuModuleLoadData(result, ptx):
        _give_handle(result, ctypes.string_at(ptx).decode())

    def cuModuleGetFunction(result, module, name):
        _give_handle(result, Kernel(_objects[module], ctypes.string_at(name).decode()))

    def cuLaunchKernel(kernel, gx, gy, gz, bx, by, bz, shared_bytes, stream, parameters, extra):
        grid, block = [_int(gx), _int(gy), _int(gz)], [_int(bx), _int(by), _int(bz)]
        machine.submit(stream, _objects[kernel].prepare(grid, block, _int(shared_bytes), parameters))

    # Errors. The runtime's functions return the text's address in place of a status.

    def cudaGetLastError():
        pass

    def cudaGetErrorName(status):
        return _address_of(Status(_int(status)).name.encode())

    def cudaGetErrorString(status):
        return _address_of(_texts.get(_int(status), b""))

    def cuGetErrorName(status, result):
        _give(result, Api.cudaGetErrorName(status))

    def cuGetErrorString(status, result):
        _give(result, Api.cudaGetErrorString(status))


def _address_of(text):
    return ctypes.cast(_objects.setdefault(text, text), ctypes.c_void_p).value


def _c_function(function, is_finalizing=sys.is_finalizing):
    def guarded(*words):
        if is_finalizing():  # CuPy frees its last objects after Python has emptied this module
            return 0
        try:
            return function(*words) or 0
        except BaseException as error:
            _texts[Status.cudaErrorLaunchFailure] = f"{type(error).__name__}: {error}".encode()
            return Status.cudaErrorLaunchFailure

    n_arguments = len(inspect.signature(function).parameters)
    pointer = ctypes.CFUNCTYPE(c_size_t, *[c_size_t] * n_arguments)(guarded)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(pointer))  # CuPy calls it until the process ends
    return pointer


def install():
    """CuPy copies the pointers when it is imported, so this must come first."""
    for name, function in inspect.getmembers(Api, inspect.isfunction):
        exported = (cyruntime if name.startswith("cuda") else cydriver).__pyx_capi__[name]
        ctypes.pythonapi.PyCapsule_SetPointer(ctypes.py_object(exported), _c_function(function))
