"""Builds the C library from the directory above, and puts it and its modules in the package."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

TOP = Path(__file__).resolve().parent.parent


def configure(directory):
    directory.mkdir(parents=True, exist_ok=True)
    if not (TOP / "configure").exists():
        subprocess.run(["autoreconf", "-i"], cwd=TOP, check=True)
    options = ["-q", "--prefix=/usr", "--sysconfdir=/etc"]
    subprocess.run([TOP / "configure", *options], cwd=directory, check=True)
    return directory


class BuildWithLibrary(build_ext):
    def build_extension(self, extension):
        temporary = Path(self.build_temp).resolve()
        # A tree that is built already saves compiling the library again.
        tree = os.environ.get("WEFT_BUILD_DIR") or configure(temporary / "weft")
        stage = temporary / "stage"
        shutil.rmtree(stage, ignore_errors=True)
        make = ["make", "-s", f"-j{os.cpu_count()}", "-C", tree, f"DESTDIR={stage}"]
        for target in "install-libLTLIBRARIES", "install-moduleLTLIBRARIES":
            subprocess.run([*make, target], check=True)

        # The library finds its modules in the directory "weft" beside it.
        installed = next(stage.rglob("libweft.so")).parent
        bundled = Path(self.get_ext_fullpath(extension.name)).parent / "lib"
        (bundled / "weft").mkdir(parents=True, exist_ok=True)
        shutil.copy(min(installed.glob("libweft.so.*")), bundled)
        for module in installed.glob("weft/*.so"):
            shutil.copy(module, bundled / "weft")
        extension.library_dirs.append(str(installed))
        super().build_extension(extension)


core = Extension(
    "weft._core",
    ["src/weft/_core.pyx"],
    include_dirs=["src/weft", str(TOP / "framework/include")],
    depends=["src/weft/sink.h"],
    libraries=["weft"],
    extra_link_args=["-Wl,-rpath,$ORIGIN/lib"],
)

setup(
    version=re.search(r"AC_INIT\(\[Weft\], \[(.*?)\]", (TOP / "configure.ac").read_text())[1],
    ext_modules=cythonize([core], build_dir="build", include_path=["src/weft"]),
    cmdclass={"build_ext": BuildWithLibrary},
)
