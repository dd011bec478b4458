"""Compiles each module that imports `cython`. All else about the build is in pyproject.toml.

With PRMKB_CHECKED=1 the loops check their indexes, which is slower.
"""

import hashlib
import multiprocessing
import os
import shutil
import sys
from pathlib import Path

import Cython
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

TYPES = Path("kb/base/typings")
CHECKED = os.environ.get("PRMKB_CHECKED") == "1"
KEPT = Path("build", "checked" if CHECKED else "compiled")
if sys.platform == "win32":
    LOOP_FLAGS, SUPPORT_FLAGS = ["/O2"], ["/O1"]
else:
    # Fused multiply-adds would make the last digit, and with it a tie or a plan, depend on the processor.
    # What Cython calls small code runs once, when a module is imported, and so needs no optimising.
    FLAGS = ["-g0", "-ffp-contract=off", '-DCYTHON_SMALL_CODE=__attribute__((optimize("O0")))']
    LOOP_FLAGS, SUPPORT_FLAGS = ["-O3", *FLAGS], ["-O1", *FLAGS]
# Most of the generated C handles Python objects, once for each call. These macros leave out its shortcuts,
# which take long to compile and do nothing for a loop over arrays.
PLAIN_OBJECTS: list[tuple[str, str | None]] = [
    ("CYTHON_FAST_THREAD_STATE", "0"),
    ("CYTHON_UNPACK_METHODS", "0"),
    ("CYTHON_USE_DICT_VERSIONS", "0"),
    ("CYTHON_USE_PYLONG_INTERNALS", "0"),
    ("PRMKB_RELEASE_BY_CALL", None),  # see buffers.pxd
]
DIRECTIVES = {
    "auto_pickle": False,
    "binding": False,
    "boundscheck": CHECKED,
    "cdivision": True,
    "infer_types": True,
    "initializedcheck": CHECKED,
    "language_level": 3,
    "legacy_implicit_noexcept": True,  # a loop that allocates says so with @exceptval
    "wraparound": False,
}
SHARED = "prmkb.base._cython"
"""Cython's support code, which all the modules share."""
NO_COMPILER = """
prmkb could not compile its inner loops: {}
An install from source needs a C compiler and Python's headers:
  Debian, Ubuntu  apt install gcc python3-dev
  Fedora          dnf install gcc python3-devel
  macOS           xcode-select --install
  Windows         Microsoft's C++ Build Tools
"""


class Build(build_ext):
    """Keeps each binary under a hash of its source, so that an edit compiles only what it changes."""

    def build_extensions(self) -> None:
        self.parallel = os.cpu_count()  # an editable install would lose this if it were given to `setup`
        super().build_extensions()

    def build_extension(self, ext: Extension) -> None:
        target = Path(self.get_ext_fullpath(ext.name))
        source = (
            Path(ext.sources[0]).read_bytes() + repr([ext.extra_compile_args, ext.define_macros]).encode()
        )
        kept = KEPT / f"{hashlib.sha256(source).hexdigest()[:16]}-{target.name}"
        target.parent.mkdir(parents=True, exist_ok=True)
        if kept.exists():
            shutil.copy(kept, target)
            return
        target.unlink(missing_ok=True)
        try:
            super().build_extension(ext)
        except (CCompilerError, ExecError, PlatformError) as error:
            sys.exit(NO_COMPILER.format(error))
        shutil.copy(target, kept)


def extension(path: Path) -> Extension:
    """A module that never releases the GIL loops over Python objects, and so keeps the shortcuts for them."""
    return Extension(
        ".".join(["prmkb", *path.with_suffix("").parts[1:]]),
        [path.as_posix()],
        define_macros=PLAIN_OBJECTS if b"nogil" in path.read_bytes() else [],
        extra_compile_args=LOOP_FLAGS,
    )


def extensions() -> list[Extension]:
    """Translate the modules to C. The longest come first, so that all cores finish at about the same time."""
    sources = [path for path in sorted(Path("kb").rglob("*.py")) if b"\nfrom cython" in path.read_bytes()]
    sources.sort(key=lambda path: path.stat().st_size, reverse=True)
    # A worker that is not forked would run this file again.
    can_fork = multiprocessing.get_start_method() == "fork"
    return cythonize(
        [Extension(SHARED, [], extra_compile_args=SUPPORT_FLAGS), *map(extension, sources)],
        build_dir=str(KEPT / Cython.__version__),
        include_path=[str(TYPES)],
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED,
        nthreads=(os.cpu_count() or 0) if can_fork else 0,
    )


setup(ext_modules=extensions(), cmdclass={"build_ext": Build})
