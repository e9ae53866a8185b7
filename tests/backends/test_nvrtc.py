"""NVIDIA's own compiler builds every kernel variant, with no GPU."""

import importlib
import os
import re

import pytest

from gputree.backends.cuda import kernels

# In CI a missing compiler is a failure, not a skip.
cupy = importlib.import_module("cupy") if os.environ.get("CI") else pytest.importorskip("cupy")
nvrtc = cupy.cuda.nvrtc


def compiler_report(code, variants, architecture):
    program = nvrtc.createProgram(code, "kernel.cu", [], [])
    try:
        for variant in variants:
            nvrtc.addNameExpression(program, variant)
        try:
            # CuPy appends -ftz=true to the product's options.
            nvrtc.compileProgram(
                program, [*kernels.OPTIONS, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v"]
            )
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program))
        assert nvrtc.getCUBIN(program)
        return nvrtc.getProgramLog(program), nvrtc.getPTX(program)
    finally:
        nvrtc.destroyProgram(program)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("name", kernels.VARIANTS)
def test_every_variant_compiles_with_no_spills_and_no_fused_multiply_add(name, architecture):
    report, ptx = compiler_report(kernels.source(name), kernels.VARIANTS[name], architecture)
    spills = re.findall(r"(\d+) bytes spill stores, (\d+) bytes spill loads", report)
    assert spills == [("0", "0")] * len(kernels.VARIANTS[name])
    assert not re.search(rb"fma\.\w+\.f64", ptx)  # float32 only screens, and never reaches a model


def test_every_kernel_file_is_compiled():
    assert {path.name for path in kernels.FOLDER.glob("*.cu")} == set(kernels.VARIANTS)
