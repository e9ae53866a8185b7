"""A fake of a torch CUDA tensor, for tests of input."""


class FakeTensor:
    """Holds a CuPy array, and shares it as torch does."""

    def __init__(self, array, requires_grad=False):
        self._array, self.requires_grad = array, requires_grad
        self.shape, self.ndim = array.shape, array.ndim

    def __len__(self):
        return len(self._array)

    def detach(self):
        return FakeTensor(self._array)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("can't convert a cuda tensor to numpy")

    @property
    def __cuda_array_interface__(self):
        if self.requires_grad:
            raise RuntimeError("Can't get __cuda_array_interface__ on a tensor that requires grad")
        interface = self._array.__cuda_array_interface__
        return {key: interface[key] for key in ("typestr", "shape", "strides", "data")} | {"version": 2}

    def __dlpack__(self, **options):
        if self.requires_grad:
            raise BufferError("Can't export tensors that require gradient, use tensor.detach()")
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()
