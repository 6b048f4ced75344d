"""The ways of docs/installing.md to get Tenon into a project outside the checkout."""

import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LOCAL = ["-DTENON_URL=unused", "-DTENON_TAG=unused", f"-DFETCHCONTENT_SOURCE_DIR_TENON={ROOT}"]


def call(*command, cwd, **more):
    done = subprocess.run(command, cwd=cwd, capture_output=True, check=False, **more)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout.decode()


def assert_classifies(program):
    model = program.parent / "model.onnx"
    call(sys.executable, ROOT / "core/onnx/tests/classifier.py", model, cwd="/")
    image = struct.pack("8f", *range(8))
    assert call(program, model, cwd="/", input=image) == "class 1, score 20\n"


def configure_app(folder, *options):
    app = shutil.copytree(Path(__file__).parent / "app", folder / "my app")
    call("cmake", "-Bbuild", "-GNinja", f"-DEXAMPLES={ROOT}/docs/examples", *options, cwd=app)
    return app / "build"


def build_and_run_app(build):
    call("ninja", cwd=build)
    call(build / "headers-c", cwd="/")
    call(build / "headers-cpp", cwd="/")
    for backend in ("cpu", "interp"):
        assert call(build / "layer", backend, cwd="/") == "y = 4.5 0\n"
    assert_classifies(build / "classify")


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    config = Path(os.environ["TENON_BUILD"]) / "CPackConfig.cmake"
    call("cpack", "--config", config, "-B", folder, cwd=folder)
    (made,) = folder.glob("tenon_*.deb")
    return made


def test_the_deb_depends_on_what_its_files_need(deb):
    depends = call("dpkg-deb", "--field", deb, "Depends", cwd="/")
    names = {each.split()[0] for each in depends.split(",")}
    assert {"libc6", "libcjson1", "libxxhash0", "libprotobuf-c1", "libdlpack-dev"} <= names
    assert not any(peer in depends for peer in ("blas", "fftw", "cmocka", "tenon"))


def test_the_unpacked_deb_serves_an_app_and_sweeps(deb, tmp_path):
    call("dpkg-deb", "--extract", deb, "root", cwd=tmp_path)
    root = tmp_path / "root"
    assert "[libtenon.so.0]" in call("readelf", "-d", "usr/lib/libtenon.so", cwd=root)
    # As on Debian, where CMake can come upon the package through /lib.
    (root / "lib").symlink_to("usr/lib")
    build_and_run_app(configure_app(tmp_path, f"-DTenon_DIR={root}/lib/cmake/Tenon"))
    env = os.environ | {"PKG_CONFIG_PATH": f"{root}/usr/lib/pkgconfig"}
    flags = call("pkg-config", "--cflags", "--libs", "tenon-onnx", cwd="/", env=env).split()
    example = root / "usr/share/doc/tenon/docs/examples/classify.c"
    call("cc", example, *flags, f"-Wl,-rpath,{root}/usr/lib", cwd=tmp_path)
    assert_classifies(tmp_path / "a.out")
    sweep = ["--backend=cpu", "--sample=0.05", "grids/edge.json"]
    output = call(root / "usr/bin/sweep-runner", *sweep, cwd=tmp_path)
    assert f"{root}/usr/share/tenon/grids/edge.json" in output
    assert output.endswith(" passed, 0 failed, 0 skipped\n")


def test_a_debug_build_has_optimized_kernels(tmp_path):
    build = configure_app(tmp_path, *LOCAL, "-DCMAKE_BUILD_TYPE=Debug")
    commands = call("ninja", "-t", "commands", cwd=build).splitlines()
    optimized = {each.split("/")[-1]: " -O3 " in each for each in commands}
    assert optimized["gemm_tile.c"] and not optimized["compile.c"]


def test_a_parent_project_keeps_its_own_settings(tmp_path):
    build = configure_app(tmp_path, *LOCAL)
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (build / "CMakeCache.txt").read_text()
    assert not {"compile_commands.json", "CPackConfig.cmake"} & set(os.listdir(build))
    assert json.loads(call("ctest", "--show-only=json-v1", cwd=build))["tests"] == []
    installer = (build / "_deps/tenon-build/cmake_install.cmake").read_text()
    assert "include(" not in installer and "file(INSTALL" not in installer
    commands = call("ninja", "-t", "commands", cwd=build).splitlines()
    (own,) = (each for each in commands if each.endswith("examples/layer.c"))
    assert not any(flag in own for flag in (" -W", " -O", " -f", " -D", " -std"))
    assert all(" -O3 " in each for each in commands if each.endswith("kernels/gemm_tile.c"))
    assert any("libtenon-cpu.so" in each for each in commands)
    assert not any("tenon-sweeps" in each for each in commands)


@pytest.mark.skipif("TENON_SLOW" not in os.environ, reason="builds Tenon again")
def test_a_fetched_clone_serves_an_app(tmp_path):
    commit = call("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    build = configure_app(tmp_path, f"-DTENON_URL=file://{ROOT}", f"-DTENON_TAG={commit}")
    build_and_run_app(build)
    assert not list(build.glob("**/sweep-runner"))
    call("cmake", "--install", ".", "--prefix", tmp_path / "prefix", cwd=build)
    assert [each.name for each in (tmp_path / "prefix").rglob("*")] == ["bin", "layer"]
