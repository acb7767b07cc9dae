"""Build the compiled modules. PPFDT_BUILD=checked turns bounds checks on; =asan adds ASan too."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SANITIZE = ["-fsanitize=address", "-fno-omit-frame-pointer"]
# Python's own -fwrapv would keep the compiler from simplifying the indices of loops.
ARITHMETIC = ["-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
FLAGS = {"release": ["-O3", "-g0"], "checked": ["-O1", "-g0"], "asan": ["-O1", "-g", *SANITIZE]}

build = os.environ.get("PPFDT_BUILD", "release")
if build not in FLAGS:
    raise SystemExit(f"PPFDT_BUILD must be one of {', '.join(FLAGS)}, not {build!r}")

SHARED = "ppfdt._kernels.cyutility"  # Cython's support code, compiled once for all modules


def extension(name: str, sources: list[str]) -> Extension:
    return Extension(
        name,
        sources,
        include_dirs=["ppfdt/_kernels", "ppfdt/_tree"],
        extra_compile_args=[*FLAGS[build], *ARITHMETIC, "-Wno-psabi"],
        extra_link_args=SANITIZE if build == "asan" else [],
        depends=[path.as_posix() for path in Path("ppfdt").rglob("simd_*.h") if "simd" in name],
    )


class ParallelBuild(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = os.cpu_count()


modules = [
    extension(".".join(source.with_suffix("").parts), [source.as_posix()])
    for source in sorted(Path("ppfdt").rglob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        [*modules, extension(SHARED, [])],
        build_dir=f"build/{build}/c",
        shared_utility_qualified_name=SHARED,
        compiler_directives={
            "language_level": 3,
            "boundscheck": build != "release",
            "initializedcheck": build != "release",
            "show_performance_hints": False,
            "auto_pickle": False,
            "wraparound": False,
            "cdivision": True,
        },
    ),
    cmdclass={"build_ext": ParallelBuild},
    options={"build": {"build_base": f"build/{build}"}},
)
