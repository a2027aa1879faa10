"""The `llama` fixture: a real llama-server with a small real model, fetched on first use."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

from tests.llama import convert
from tests.support.waiting import wait_until

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOW = 8192
CACHE = Path(os.environ.get("LLAMA_TEST_CACHE") or Path.home() / ".cache/craze-llama").absolute()


def server_program():
    program = CACHE / "llama.cpp/bin/llama-server"
    if on_path := shutil.which("llama-server"):
        return on_path
    if not program.exists():
        if not shutil.which("micromamba"):
            pytest.fail("put llama-server on the PATH, or micromamba to install it", pytrace=False)
        create = ["micromamba", "create", "-y", "-q", "-p", program.parents[1], "-c", "conda-forge"]
        subprocess.run([*create, "llama.cpp=*=cpu*"], check=True)
    return program


def model_file():
    model, tools = CACHE / "model.gguf", CACHE / "converter"
    if not model.exists():
        python, partial = tools / "bin/python", model.with_suffix(".partial")
        subprocess.run([sys.executable, "-m", "venv", tools], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *convert.PACKAGES], check=True)
        subprocess.run([python, convert.__file__, MODEL, partial], check=True)
        partial.replace(model)
    return model


@pytest.fixture(scope="session")
def llama_url(tmp_path_factory):
    """Session-wide, so it runs before HOME is replaced: the installers need the user's own."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [server_program(), "--model", model_file(), "--host", "127.0.0.1", "--port", port]
    command += ["--ctx-size", WINDOW, "--parallel", 1, "--temp", 0, "--jinja"]
    url, log = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("llama") / "log"

    def is_up():
        assert server.poll() is None, log.read_text()
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{url}/health", trust_env=False).is_success

    with (
        log.open("w") as output,
        subprocess.Popen(list(map(str, command)), stdout=output, stderr=output) as server,
    ):
        try:
            wait_until(is_up, "llama-server to load its model", within=300)
            yield url
        finally:
            server.kill()


@pytest.fixture
def llama(world, llama_url):
    """Points the shipped `llamacpp` provider at it, in the test's world."""
    (native := world.craze_home / "native").mkdir(parents=True)
    (native / "providers.toml").write_text(f'providers.llamacpp.base_url = "{llama_url}/v1"\n')
