"""The compile cache and the bundle, on a copy of `jit/` and `utils/` with small kernels added."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sapwood.jit import cache
from sapwood.jit.cache import MAX_UNUSED_SECONDS, SUFFIX, TARGET_FILE_NAME
from sapwood.jit.source_hashes import PACKAGE_DIRECTORY
from sapwood.jit.targets import PORTABLE_FEATURES, Target, get_target

MODULES = {
    "constants": "OFFSET = 100\n",
    "callee": """
from sapwood.constants import OFFSET
from sapwood.jit.decorators import routine

@routine
def add_offset(number):
    return number + OFFSET + 10
""",
    "caller": """
from sapwood.callee import add_offset
from sapwood.jit.decorators import kernel

@kernel
def compute(number):
    return add_offset(number) + 1

@kernel
def evaluate_criterion(criterion):
    return criterion.compute_gain()
""",
    "criterion": """
from typing import NamedTuple
from sapwood.jit.decorators import method

class Criterion(NamedTuple):
    scale: int = 1

    @method
    def compute_gain(self):
        return self.scale * 7
""",
}
CALL_KERNEL = """
from sapwood.caller import {name}
import sys
print({name}({argument}), int("numba" not in sys.modules))
"""
NOT_SOURCE = shutil.ignore_patterns("bundle", "__pycache__")
V3, V4 = (Target(*item) for item in PORTABLE_FEATURES.items())


class Installation:
    def __init__(self, directory):
        self.package = directory / "sapwood"
        self.cache_directory = directory / "cache"
        for name in ("jit", "utils"):
            shutil.copytree(PACKAGE_DIRECTORY / name, self.package / name, ignore=NOT_SOURCE)
        for name in ("__init__.py", "__init__.pyi"):
            shutil.copy(PACKAGE_DIRECTORY / name, self.package)
        for name, source in MODULES.items():
            (self.package / f"{name}.py").write_text(source)

    def edit_module(self, name, old, new):
        path = self.package / f"{name}.py"
        path.write_text(path.read_text().replace(old, new))

    def call_kernel(self, preamble="", argument=0, name="compute", **environment):
        """Return the kernel's result in a new process, and whether it came from the cache."""
        program = preamble + CALL_KERNEL.format(name=name, argument=argument)
        output = subprocess.check_output(
            [sys.executable, "-B", "-c", program],
            env=os.environ | {"SAPWOOD_CACHE_DIR": str(self.cache_directory)} | environment,
            cwd=self.package.parent,
        )
        result, hit_count = output.split()
        return float(result), int(hit_count) > 0

    def move_cache_to_bundle(self, target):
        directory = self.package / "jit" / "bundle" / target.cpu_name
        directory.parent.mkdir()
        shutil.move(self.cache_directory, directory)
        (directory / TARGET_FILE_NAME).write_text(json.dumps(target._asdict()))
        return directory

    def list_cache_files(self):
        return set(self.cache_directory.glob(f"*{SUFFIX}"))


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path)


def expire_file(path: Path):
    timestamp = time.time() - 2 * MAX_UNUSED_SECONDS
    os.utime(path, (timestamp, timestamp))


def test_editing_a_kernel_or_its_callee_invalidates_its_cache(installation):
    assert installation.call_kernel() == (111, False)
    assert installation.call_kernel() == (111, True)
    installation.edit_module("caller", "+ 1", "+ 2")
    assert installation.call_kernel() == (112, False)
    installation.edit_module("callee", "+ 10", "+ 20")
    assert installation.call_kernel() == (122, False)


@pytest.mark.slow
def test_editing_a_method_of_an_argument_invalidates_the_cache(installation):
    call = ("from sapwood.criterion import Criterion", "Criterion()", "evaluate_criterion")
    assert installation.call_kernel(*call) == (7, False)
    installation.edit_module("utils/threads", "256", "128")  # no kernel depends on utils/
    assert installation.call_kernel(*call) == (7, True)
    installation.edit_module("criterion", "* 7", "* 8")
    assert installation.call_kernel(*call) == (8, False)


@pytest.mark.parametrize("imported_module", ["caller", "constants"])
@pytest.mark.slow
def test_an_upgrade_after_import_does_not_cache_old_code_as_new(installation, imported_module):
    upgrade = f"""
import pathlib, sapwood.{imported_module}
pathlib.Path("sapwood/constants.py").write_text("OFFSET = 2000")
"""
    assert installation.call_kernel(upgrade) == (111, False)
    assert installation.call_kernel() == (2011, False)


@pytest.mark.slow
def test_only_unused_files_of_other_versions_are_evicted(installation):
    installation.call_kernel()
    (unused_file,) = installation.list_cache_files()
    recent_file = Path(shutil.copy(unused_file, unused_file.with_name(f"recent{SUFFIX}")))
    installation.edit_module("constants", "100", "200")
    installation.call_kernel()
    (current_file,) = installation.list_cache_files() - {unused_file, recent_file}
    unrelated_file = installation.cache_directory / "notes.txt"
    unrelated_file.touch()
    for path in (unused_file, current_file, unrelated_file):
        expire_file(path)
    assert installation.call_kernel(argument=0.5) == (211.5, False)
    assert not unused_file.exists()
    assert all(path.exists() for path in (recent_file, current_file, unrelated_file))
    assert installation.call_kernel() == (211, True)
    assert current_file.stat().st_mtime >= recent_file.stat().st_mtime


@pytest.mark.slow
def test_a_bundled_kernel_loads_from_any_path_until_it_is_stale_or_damaged(installation, tmp_path):
    installation.call_kernel()
    directory = installation.move_cache_to_bundle(get_target())
    (tmp_path / "moved").mkdir()
    moved = Installation(tmp_path / "moved")
    moved_directory = shutil.copytree(directory, moved.package / "jit/bundle/host")
    (bundled_file,) = moved_directory.glob(f"*{SUFFIX}")
    assert moved.call_kernel() == (111, True)
    assert not moved.cache_directory.exists()
    bundled_file.write_bytes(bundled_file.read_bytes()[:-1] + b"!")
    assert moved.call_kernel() == (111, False)
    other_numba = "import sapwood.jit.cache as cache; cache._hash_toolchain = lambda: 'other'"
    assert installation.call_kernel(other_numba) == (111, False)
    installation.edit_module("constants", "100", "200")
    assert installation.call_kernel() == (211, False)


@pytest.mark.skipif(not get_target().can_run(V3), reason="needs an x86-64-v3 processor")
@pytest.mark.slow
def test_a_portable_bundle_serves_only_processors_that_support_it(installation):
    installation.call_kernel(NUMBA_CPU_NAME=V3.cpu_name)
    installation.move_cache_to_bundle(V3)
    assert installation.call_kernel() == (111, True)
    assert installation.call_kernel(NUMBA_CPU_NAME="generic") == (111, False)


def test_the_supported_target_with_most_features_is_preferred(tmp_path, monkeypatch):
    zen = Target("znver3", f"{V3.features},+sha,-avx512f")
    for target in (V3, V4, zen):
        (tmp_path / target.cpu_name).mkdir()
        (tmp_path / target.cpu_name / TARGET_FILE_NAME).write_text(json.dumps(target._asdict()))
    monkeypatch.setattr(cache, "BUNDLE_DIRECTORY", tmp_path)

    def list_supported(host):
        monkeypatch.setattr(cache, "get_target", lambda: host)
        return [target for target, _ in cache.list_bundled_targets.__wrapped__()]

    assert list_supported(zen) == [zen, V3]
    assert list_supported(Target("icelake-server", f"{V4.features},+sha")) == [V4, V3]
    assert list_supported(Target("znver3", V3.features.replace("+avx2", "-avx2"))) == []
    assert list_supported(zen._replace(checks_bounds=True)) == []
