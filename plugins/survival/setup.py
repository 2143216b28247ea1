from pathlib import Path

import forestkit
from Cython.Build import cythonize
from setuptools import Extension, setup

kernel = Extension(
    "forestkit_survival._kernel",
    ["forestkit_survival/_kernel.pyx"],
    include_dirs=[forestkit.get_include()],
    # A fused multiply-add rounds differently, so contraction would tie the model to the machine.
    extra_compile_args=["-O3", "-g0", "-ffp-contract=off"],
)
# Cython does not find the declarations of an editable forestkit by itself.
declarations = str(Path(forestkit.__file__).parents[1])
setup(ext_modules=cythonize([kernel], build_dir="build", include_path=[declarations]))
