"""Private installations of Salt that a test may change while a minion runs from them."""

import compileall
import importlib.util
import os
import py_compile
import re
import shutil
import site
import sys
import sysconfig
import venv
from pathlib import Path

import saltext_lifecycle
from lab.daemon import BIN, write

_PACKAGE = Path(saltext_lifecycle.__file__).parent


def lay_down_extension(folder, version=saltext_lifecycle.__version__):
    """Put the files there as pip does."""
    package = shutil.copytree(_PACKAGE, folder / _PACKAGE.name)
    source = (package / "__init__.py").read_text()
    write(package / "__init__.py", source.replace(saltext_lifecycle.__version__, version))
    compileall.compile_dir(package, quiet=1)
    info = folder / f"saltext_lifecycle-{version}.dist-info"
    write(info / "METADATA", f"Name: saltext-lifecycle\nVersion: {version}\n")
    write(info / "entry_points.txt", "[salt.loader]\nsaltext_lifecycle = saltext_lifecycle\n")
    record = write(info / "RECORD", "")
    files = [path for path in (*package.rglob("*"), *info.iterdir()) if path.is_file()]
    write(record, "".join(f"{path.relative_to(folder)},,\n" for path in files))


class Installation:
    """A virtualenv with links to this one's libraries, and at first without the extension."""

    def __init__(self, root):
        self._make_python(root)
        self.root, self.bin = root, root / "bin"
        self.site = next(root.glob("lib/python3.*/site-packages"))
        for entry in Path(site.getsitepackages()[0]).iterdir():
            if "saltext" not in entry.name and entry.name != "__pycache__":
                (self.site / entry.name).symlink_to(entry)
        self.extensions = self.site
        for script in ("salt-minion", "salt-call", "salt-master", "salt-run", "salt-key"):
            self._add_script(self.bin / script)

    def _add_script(self, path):
        python = self.bin / "python"
        # As pip writes it where a path will not do for a first line.
        wrapper = f"#!/bin/sh\n'''exec' \"{python}\" \"$0\" \"$@\"\n' '''"
        body = (BIN / path.name).read_text().partition("\n")[2]
        write(path, f"{wrapper if ' ' in str(python) else f'#!{python}'}\n{body}").chmod(0o755)

    def _make_python(self, root):
        venv.create(root, symlinks=True)

    def add_extension(self, version=saltext_lifecycle.__version__):
        self.remove_extension()
        lay_down_extension(self.site, version)
        return self

    def edit_salt(self, pattern, replacement):
        """Make this a release in which Salt has renamed something, everywhere that it uses it."""
        package = self.site / "salt"
        original = package.readlink()
        package.unlink()
        shutil.copytree(original, package, copy_function=os.symlink)
        changed = []
        for path in package.rglob("*.py"):
            text, count = re.subn(pattern.encode(), replacement.encode(), path.read_bytes())
            if count:
                path.unlink()
                path.write_bytes(text)
                Path(importlib.util.cache_from_source(path)).unlink(missing_ok=True)
                changed.append(py_compile.compile(path))
        assert changed, f"Salt has no {pattern}"
        return self

    def remove_extension(self):
        for folder in self.site.glob("saltext_lifecycle*"):
            shutil.rmtree(folder)


class Onedir(Installation):
    """Stands in for Salt's own packages, as far as the real `salt-pip` can tell."""

    def __init__(self, root):
        super().__init__(root)
        self.extensions = root / "extras-{}.{}".format(*sys.version_info)
        self.extensions.mkdir()
        relenv = f"import pathlib, sys; sys.RELENV = pathlib.Path({str(root)!r})"
        write(self.site / "onedir.pth", f"{relenv}\n{self.extensions}\n")
        self._add_script(root / "salt-pip")


class Standalone(Installation):
    """With an interpreter and a standard library of its own, as Salt's packages have."""

    def _make_python(self, root):
        stdlib = Path(sysconfig.get_path("stdlib"))
        library = root / "lib" / stdlib.name
        (library / "site-packages").mkdir(parents=True)
        for entry in stdlib.iterdir():
            if entry.name != "site-packages":
                (library / entry.name).symlink_to(entry)
        (root / "lib/python3").mkdir()
        (root / "lib/python3/dist-packages").symlink_to(library / "site-packages")  # For Debian's.
        (root / "bin").mkdir()
        shutil.copy(sys.executable, root / "bin/python")
