"""Builds the kernel. A plugin that is all NumPy needs neither this file nor MANIFEST.in."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

try:
    import forestkit
except ModuleNotFoundError as error:
    raise SystemExit("Install forestkit first, and give pip --no-build-isolation.") from error

kernel = Extension(
    "forestkit_template._kernel",
    ["src/forestkit_template/_kernel.pyx"],
    include_dirs=[forestkit.get_include()],
    # A fused multiply-add rounds differently, so contraction would tie the model to the machine.
    extra_compile_args=["-O3", "-ffp-contract=off"],
)
# Cython does not find kernel.pxd by itself where forestkit is an editable install.
packages = Path(forestkit.__file__).parents[1]
setup(ext_modules=cythonize([kernel], build_dir="build", include_path=[str(packages)]))
