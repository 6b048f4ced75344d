"""The guide in docs/backends.md, on an installed tree that has been moved."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def call(*command, cwd, status=0, **env):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | env, capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    call("cmake", "--install", os.environ["TENON_BUILD"], "--prefix", "first", cwd=folder)
    return (folder / "first").rename(folder / "moved")


def test_the_template_passes_a_sweep_until_it_is_broken(prefix, tmp_path):
    mine = shutil.copytree(prefix / "share/tenon/template", tmp_path / "my backend")
    call("cmake", "-B", "build", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=mine)
    sweep = [prefix / "bin/sweep-runner", "--backend=template", "--filter=matmul*dtype=f32*"]
    sweep += ["--sample=0.3", "--no-shrink", "grids/batch_matmul.json", "grids/edge.json"]
    call("cmake", "--build", "build", cwd=mine)
    output = call(*sweep, cwd=mine, TENON_BACKEND_PATH=str(mine / "build"))
    assert output.endswith(" passed, 0 failed, 0 skipped\n")

    source = mine / "template.c"
    assert len(source.read_text().splitlines()) < 100
    source.write_text(source.read_text().replace("p < k;", "p < k / 4 * 4;"))
    call("cmake", "--build", "build", cwd=mine)
    call(*sweep, cwd=mine, status=1, TENON_BACKEND_PATH=str(mine / "build"))


def test_pkg_config_finds_the_moved_headers_and_library(prefix, tmp_path):
    where = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = call("pkg-config", "--cflags", "--libs", "tenon", cwd=tmp_path, **where).split()
    # A library that was built with sanitizers needs their runtime, which this link leaves out.
    flags.append("-Wl,--allow-shlib-undefined")
    call("cc", ROOT / "docs/examples/layer.c", *flags, cwd=tmp_path)
