"""Builds each hot module once per instruction set; `forestkit._native.isa` picks one at import.

FORESTKIT_BUILD_ISAS=avx2 builds fewer sets, and FORESTKIT_SANITIZE=1 adds the sanitizers.
"""

import os
import platform
from pathlib import Path

import Cython
import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

MODULES = sorted(Path("forestkit").rglob("*.pyx"))
HOT_MODULES = [path for path in MODULES if "# build: each instruction set" in path.read_text()]
PLAIN_MODULES = [path for path in MODULES if path not in HOT_MODULES]

AVX2 = ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
IS_X86 = platform.machine().lower() in {"x86_64", "amd64"}
ISA_FLAGS = {"baseline": [], "avx2": AVX2, "avx512": AVX512} if IS_X86 else {"baseline": []}

# A fused multiply-add rounds differently, so contraction would tie the model to the machine.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"]
FLAGS += ["-Wno-psabi", "-Wno-sign-compare"]
SANITIZERS = [
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
    "-fno-wrapv",
    "-O1",
    "-g",
]
EXTRA_FLAGS = SANITIZERS if os.environ.get("FORESTKIT_SANITIZE") else []

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
}
GENERATED = Path("build", f"cython-{Cython.__version__}-numpy-{np.__version__}")
HEADERS = [str(path) for path in Path("forestkit").rglob("*.h")]


def translate(modules: list[Path]) -> dict[str, str]:
    """Return the C file that Cython makes of each module."""
    sources = [str(module) for module in modules]
    extensions = cythonize(sources, build_dir=str(GENERATED), compiler_directives=DIRECTIVES)
    return {extension.name: extension.sources[0] for extension in extensions}


def extension(name: str, source: str, flags: list[str], depends: list[str]) -> Extension:
    return Extension(
        name,
        [source],
        depends=HEADERS + depends,
        include_dirs=[np.get_include(), "forestkit/include", "forestkit/_native"],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=FLAGS + flags + EXTRA_FLAGS,
        extra_link_args=EXTRA_FLAGS,
    )


def variant(name: str, source: str, isa: str) -> Extension:
    """Compile `source` for one instruction set, as the module `<name>_<isa>`."""
    stem = name.rpartition(".")[2]
    wrapper = Path(source).with_name(f"{stem}_{isa}.c")
    if not wrapper.exists():
        # Kernels are specialised by inlining them with constant arguments, so `inline` must bind.
        wrapper.write_text(
            "#define CYTHON_INLINE inline __attribute__((always_inline))\n"
            f"#define PyInit_{stem} PyInit_{stem}_{isa}\n"
            f'#include "{stem}.c"\n'
        )
    return extension(f"{name}_{isa}", str(wrapper), ISA_FLAGS[isa], [source])


isas = os.environ.get("FORESTKIT_BUILD_ISAS", ",".join(ISA_FLAGS)).split(",")
setup(
    ext_modules=[
        *(variant(*module, isa) for module in translate(HOT_MODULES).items() for isa in isas),
        *(extension(*module, [], []) for module in translate(PLAIN_MODULES).items()),
    ],
    options={"build_ext": {"parallel": os.cpu_count()}},
)
