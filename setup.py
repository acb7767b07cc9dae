"""Build the compiled modules. PPFDT_BUILD=checked turns bounds checks on; =asan adds ASan too."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SANITIZE = ["-fsanitize=address", "-fno-omit-frame-pointer"]
FLAGS = {
    "release": ["-O3", "-g0"],
    "oldest": ["-O3", "-g0"],  # the same, in a folder of its own, for an old Cython's C code
    "checked": ["-O1", "-g0"],
    "asan": ["-O1", "-g", *SANITIZE],
}
# Python's own -fwrapv would keep the compiler from simplifying the indices of loops.
ARITHMETIC = ["-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]

KERNELS = "ppfdt._kernels.simd"
SHARED = "ppfdt._kernels.cyutility"  # Cython's support code, compiled once for all modules

build = os.environ.get("PPFDT_BUILD", "release")
if build not in FLAGS:
    raise SystemExit(f"PPFDT_BUILD must be one of {', '.join(FLAGS)}, not {build!r}")
is_checked = build in ("checked", "asan")


def extension(name: str, sources: list[str]) -> Extension:
    is_kernels = name == KERNELS
    # Only the kernels may fuse a * b + c into one rounding. So the rest, which includes the
    # paper's method, rounds alike on every processor.
    fusing = "-ffp-contract=fast" if is_kernels else "-ffp-contract=off"
    headers = [path.as_posix() for path in Path("ppfdt").rglob("simd_*.h")]
    return Extension(
        name,
        sources,
        include_dirs=["ppfdt/_kernels", "ppfdt/_tree"],
        extra_compile_args=[*FLAGS[build], *ARITHMETIC, fusing, "-Wno-psabi"],
        extra_link_args=list(SANITIZE) if build == "asan" else [],
        depends=headers if is_kernels else [],
    )


def mingw_flags() -> list[str]:
    """Give the flags that a compiler for Windows needs beyond the usual."""
    compiler = os.environ.get("CC", "gcc")
    if "\\" in compiler:
        raise SystemExit("Write CC with forward slashes. Setuptools drops backslashes.")
    if not shutil.which(compiler):
        raise SystemExit(
            f"There is no {compiler} on the PATH. On Windows, ppfdt is built with MinGW-w64's GCC, "
            "because Microsoft's compiler lacks the vector extensions. See the README."
        )
    flags = ["-DMS_WIN64=", "-DNDEBUG"]  # Python defines these only for Microsoft's compiler
    version = subprocess.run([compiler, "--version"], capture_output=True, check=True).stdout
    if b"clang" not in version:
        # GCC saves AVX registers on Windows' stack as if that were aligned (its bug 54412).
        flags.append("-Wa,-muse-unaligned-vector-move")
    return flags


class Build(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = os.cpu_count()
        if sys.platform == "win32":
            self.compiler = "mingw32"

    def run(self) -> None:
        if self.compiler == "mingw32":
            flags = mingw_flags()
            for module in self.extensions:
                module.extra_compile_args = [*module.extra_compile_args, *flags]
                module.extra_link_args = ["-static"]  # so that users need none of MinGW's DLLs
        super().run()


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
            "boundscheck": is_checked,
            "initializedcheck": is_checked,
            "show_performance_hints": False,
            "auto_pickle": False,
            "wraparound": False,
            "cdivision": True,
        },
    ),
    cmdclass={"build_ext": Build},
    options={"build": {"build_base": f"build/{build}"}},
)
