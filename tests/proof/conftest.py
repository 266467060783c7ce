import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from gpudoctor.machine.probing import relevant
from gpudoctor.machine.schema import Machine
from tests.support.cases import staged

HERE = Path(__file__).parent
MODULES = (
    "utils", "config", "platforms", "entrypoints", "engine.arg_utils", "usage.usage_lib",
    "distributed.parallel_state", "model_executor.model_loader", "model_executor.models.registry",
    "v1.worker",
)  # fmt: skip
T4 = {"vendor": "nvidia", "name": "Tesla T4", "arch": "sm_75", "memory_mib": 15360, "used_mib": 0}
# Records its arguments, and runs the entry point on the host with the variables that it was given.
DOCKER = """\
import json, os, sys
with open(os.environ["DOCKER_RECORD"], "a") as file:
    print(json.dumps(sys.argv[1:]), file=file)
if sys.argv[1] == "run":
    words = sys.argv[2:]
    os.environ.update(words[i + 1].split("=", 1) for i, word in enumerate(words) if word == "-e")
    at = words.index("--entrypoint")
    os.execvp(words[at + 1], [words[at + 1], *words[at + 3 :]])
"""


def write_program(path, source):
    path.write_text(f"#!{sys.executable}\n{source}")
    path.chmod(0o755)


class Engine:
    """A stand-in vLLM and Docker, and scenes that lead to them."""

    def __init__(self, root):
        self.root, self.site = root, root / "site"
        for module in MODULES:
            folder = self.site.joinpath("vllm", *module.split("."))
            folder.mkdir(parents=True)
            (folder / "__init__.py").write_text(
                "from vllm.all import *\nfrom vllm.all import _WORLD\n"
            )
        (self.site / "vllm/__init__.py").touch()
        shutil.copy(HERE / "stand_in_vllm.py", self.site / "vllm/all.py")
        about = self.site / "vllm-0.35.0.dist-info"
        about.mkdir()
        (about / "METADATA").write_text("Name: vllm\nVersion: 0.35.0\n")
        (about / "entry_points.txt").write_text("[console_scripts]\nvllm = vllm.all:main\n")
        (root / "bin").mkdir()
        write_program(root / "bin/vllm", "from vllm.all import main\nmain()\n")
        write_program(root / "bin/docker", DOCKER)
        self.env = {
            "PYTHONPATH": str(self.site),
            "PATH": f"{root}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "STAND_IN_RECORD": str(root / "record.json"),
            "DOCKER_RECORD": str(root / "docker.jsonl"),
        }
        self._scenes = 0

    def case(self, command, **model):
        return {
            "machine": {"gpus": [{**T4, "count": 4}], "packages": {"vllm": "0.35.0"}},
            "model": {"zoo": "Qwen/Qwen2.5-0.5B-Instruct", **model},
            "command": command,
        }

    def place(self):
        self._scenes += 1
        return self.root / f"scene-{self._scenes}"

    def scene(self, command, **model):
        with staged(self.case(command, **model), self.place()) as scene:
            return scene

    def live(self, command, machine=None, **model):
        scene = self.scene(command, **model)
        values = {**dict(scene.machine), "env": relevant(os.environ), **(machine or {})}
        return replace(scene, machine=Machine(**values), live=True)

    @property
    def record(self):
        return json.loads((self.root / "record.json").read_text())

    @property
    def docker_calls(self):
        return [json.loads(line) for line in (self.root / "docker.jsonl").read_text().splitlines()]


@pytest.fixture
def engine(tmp_path, monkeypatch):
    made = Engine(tmp_path)
    for name, value in made.env.items():
        monkeypatch.setenv(name, value)
    return made


@pytest.fixture(scope="module")
def lasting_engine(tmp_path_factory):
    made = Engine(tmp_path_factory.mktemp("engine"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in made.env.items():
            patch.setenv(name, value)
        yield made
