import math
from pathlib import Path
from textwrap import dedent

import pytest

from gpudoctor.base.errors import InputError
from gpudoctor.command import render
from gpudoctor.command.command import HealthProbe
from gpudoctor.command.files import read_launches
from gpudoctor.machine.sandbox import GpuRequest


@pytest.fixture
def read(tmp_path):
    def read(name, text, **env):
        (tmp_path / name).write_text(dedent(text).lstrip("\n"))
        return read_launches(str(tmp_path / name), env)

    return read


def line_with(found, name):
    file, line = found.place_of(name)
    return Path(file).read_text().split("\n")[line - 1].strip()


def test_compose_lines_follow_anchors_folded_text_and_env_files(read, tmp_path):
    (tmp_path / "chat.env").write_text("# settings\n\nHF_HOME=/cache\n")
    (found,) = read(
        "compose.yaml",
        """
        x-base: &base
          image: vllm/vllm-openai:v0.11.0
          shm_size: 2gb
        services:
          web: {image: nginx, command: [--model, x]}
          chat:
            <<: *base
            env_file: chat.env
            environment:
              - A=1
            command: >
              --model m
              -tp 2
              --max_model_len=8
              --cpu-offload 4
        """,
    )
    assert (found.name, found.line) == ("chat", 6)
    assert {
        name: line_with(found, name)
        for name in ("--shm-size", "A", "HF_HOME", "--tensor-parallel-size", "--max-model-len",
                     "--cpu-offload-gb", "--model", "--dtype")
    } == {
        "--shm-size": "shm_size: 2gb", "A": "- A=1", "HF_HOME": "HF_HOME=/cache",
        "--tensor-parallel-size": "-tp 2", "--max-model-len": "--max_model_len=8",
        "--cpu-offload-gb": "--cpu-offload 4", "--model": "--model m", "--dtype": "chat:",
    }  # fmt: skip


def test_compose_leaves_an_unset_variable_unknown(read):
    (found,) = read(
        "compose.yaml",
        """
        services:
          chat:
            image: vllm/vllm-openai:${TAG}
            environment: {HF_TOKEN: "${HF_TOKEN:?give a token}", CUDA_VISIBLE_DEVICES: $CARDS}
            command: ${MODEL} --port ${PORT:-80} $MORE
        """,
    )
    command = found.command
    assert (command.args, command.unknown_args) == (("${MODEL}", "--port", "80", "${MORE}"), {0, 3})
    assert command.sandbox.unknown_env == {"HF_TOKEN", "CUDA_VISIBLE_DEVICES"}
    assert render(command).endswith('vllm/vllm-openai:"${TAG}" ${MODEL} --port 80 ${MORE}')


def test_compose_services_run_together_unless_profiles_part_them(read):
    found = read(
        "compose.yaml",
        """
        services:
          a: &a {image: vllm/vllm-openai, command: m}
          b: {<<: *a, deploy: {replicas: 2}}
          c: {<<: *a, profiles: [other]}
        """,
    )
    assert [each.name for each in found] == ["a", "b-1", "b-2", "c"]
    assert [each.group == found[0].group for each in found] == [True, True, True, False]


MANIFEST = """
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: settings}
    data:
      MODEL: org/m
    ---
    ---
    apiVersion: v1
    kind: Service
    metadata: {name: vllm}
    spec: {ports: [{port: 80}]}
    ---
    apiVersion: leaderworkerset.x-k8s.io/v1
    kind: LeaderWorkerSet
    metadata: {name: big}
    spec:
      leaderWorkerTemplate:
        size: 2
        workerTemplate:
          spec:
            volumes:
              - {name: shm, emptyDir: {medium: Memory, sizeLimit: 512Mi}}
              - {name: models, hostPath: {path: /srv}}
            containers:
              - name: server
                image: own
                envFrom: [{configMapRef: {name: settings}}]
                env:
                  - {name: TP, value: "2"}
                  - {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hub, key: token}}}
                command: [bash, -c]
                args:
                  - |
                    export NCCL_DEBUG=INFO
                    # was: --tensor-parallel-size 8
                    vllm serve $MODEL \\
                      --tensor-parallel-size $(TP) \\
                      --node-rank $(LWS_WORKER_INDEX)
                ports: [{name: http, containerPort: 8000}]
                resources:
                  limits:
                    memory: 20G
                    nvidia.com/mig-3g.40gb: 2
                volumeMounts:
                  - {name: shm, mountPath: /dev/shm}
                  - {name: models, mountPath: /m, subPath: a}
                livenessProbe: {httpGet: {port: http}, initialDelaySeconds: 5}
"""


def test_a_pod_template_inside_any_resource(read):
    (found,) = read("all.yaml", MANIFEST)
    command, sandbox = found.command, found.command.sandbox
    assert found.name == "LeaderWorkerSet/big/server"
    assert command.args[:3] == ("org/m", "--tensor-parallel-size", "2")
    assert command.unknown_args == {4}
    assert sandbox.gpus == GpuRequest("nvidia", 2, mig_profile="3g.40gb", scheduled=True)
    assert (sandbox.shm_mib, sandbox.nodes, sandbox.unknown_env) == (512, 2, {"HF_TOKEN"})
    assert sandbox.memory_limit_gib == 20e9 / 2**30
    assert sandbox.host_path("/m/x") == "/srv/a/x"
    assert command.source.pod.probes == (HealthProbe("liveness", 8000, 35),)
    assert command.source.pod.services == {"vllm"}
    assert line_with(found, "--tensor-parallel-size") == "--tensor-parallel-size $(TP) \\"
    assert line_with(found, "NCCL_DEBUG") == "export NCCL_DEBUG=INFO"
    assert line_with(found, "MODEL") == "MODEL: org/m"
    assert line_with(found, "--gpus") == "nvidia.com/mig-3g.40gb: 2"
    assert "sizeLimit" in line_with(found, "--shm-size")


@pytest.mark.parametrize(
    ("volume", "mib"), [("{}", 64), ("{name: shm, emptyDir: {medium: Memory}}", math.inf)]
)
def test_a_pods_shared_memory(read, volume, mib):
    mounts = "[{name: shm, mountPath: /dev/shm}]" if "shm" in volume else "[]"
    container = f"{{image: vllm/vllm-openai, args: [m], volumeMounts: {mounts}}}"
    (found,) = read(
        "p.yaml", f"kind: Pod\nspec: {{volumes: [{volume}], containers: [{container}]}}"
    )
    assert found.command.sandbox.shm_mib == mib
    assert render(found.command) == "vllm serve m"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_as_windows_saves_it_and_without_a_telling_name(tmp_path, encoding):
    (tmp_path / "out").write_text(dedent(MANIFEST), encoding=encoding, newline="\r\n")
    (found,) = read_launches(str(tmp_path / "out"), {})
    assert found.command.args[:3] == ("org/m", "--tensor-parallel-size", "2")


def test_a_batch_script(read, tmp_path):
    (found,) = read(
        "job.sbatch",
        f"""
        #!/bin/bash
        #SBATCH --job-name="a b"  # é
        #SBATCH --gres=gpu:4
        set -euo pipefail
        #SBATCH --mem=1G
        touch {tmp_path}/ran
        : "${{PORT:=8001}}"
        export NCCL_P2P_DISABLE=1
        unset CUDA_VISIBLE_DEVICES
        FLAGS=(
          --max-model-len 8192  # enough
        )
        cat <<END
        vllm serve not-this
        END
        main() {{
          srun vllm serve "$MODEL" --port $PORT \\
            "${{FLAGS[@]}}" --seed $RANDOM > "$(date).log" 2>&1
        }}
        MODEL=org/m
        main "$@"
        """,
    )
    command = found.command
    assert not (tmp_path / "ran").exists()
    assert found.line == 17
    assert command.args[:5] == ("org/m", "--port", "8001", "--max-model-len", "8192")
    assert command.unknown_args == {6}
    assert command.sandbox.env == {"NCCL_P2P_DISABLE": "1", "CUDA_VISIBLE_DEVICES": None}
    assert (command.sandbox.gpus.count, command.sandbox.memory_limit_gib) == (4, None)
    names = ("--gpus", "NCCL_P2P_DISABLE", "--max-model-len", "--port")
    assert [found.place_of(name)[1] for name in names] == [3, 8, 11, 17]


@pytest.mark.parametrize(
    ("setting", "known"),
    [
        ("N=1; N=2", True),
        ("N=1; if big; then N=2; fi", False),
        ("N=1; [ -e x ] && N=2", False),
        ("N=1; test -e x && N=2", False),
        ("N=1; case $1 in a) N=2;; esac", False),
        ("N=1; for N in 1 2; do :; done", False),
        ("N=1; read N", False),
        ("N=1; pick() { N=2; }; pick", False),
        ("N=1; ((N++))", False),
        ("N=1; source settings.sh", False),
        ("source settings.sh; N=2", True),
        ("N=1; nvidia-smi -L | grep -q H100 && N=2", False),
        ("N=1; (( M > 2 )) && export N=2", False),
        ("N=1; [ -e a ] && [ -e b ] || N=2", False),
        ("export M=1 && export N=2", True),
        ("N=1; let N=N+1", False),
        ("N=1; printf -v N %d 2", False),
        ("N=(1 3); N[0]=2", False),
        ('N=1; eval "$(python settings.py)"', False),
        ('N=2; eval "$(conda shell.bash hook)"', True),
        ("N=1; export $(xargs < .env)", False),
        ("source .env; N=${N:-1}", False),
        ("source helpers.sh; N=${N:-2}", True),
        ("N=${1:-2}", True),
        ("set -- 2; N=${1:-1}", False),
        ("N=$(nproc)", False),
        ("declare -i N=1+1", False),
        ("declare -i N=2", True),
        ("N=2; echo a | N=7", True),
        ("N={{ gpus | default(2) }}", False),
        ("N=1; N=$(\n# the card's\nnproc)", False),
    ],
)
def test_a_value_that_depends_on_the_run_is_unknown(read, setting, known):
    (found,) = read("run.sh", f"{setting}\nvllm serve m -tp $N\n")
    assert found.command.unknown_args == (set() if known else {2})
    assert not known or found.command.args[2] == "2"


def test_a_variable_that_is_no_longer_exported_does_not_reach_the_engine(read):
    (found,) = read("run.sh", "export A=1 B=2\nexport -n A\nvllm serve m\n")
    assert found.command.sandbox.env == {"B": "2"}


@pytest.mark.parametrize(
    "script",
    [
        "run() { vllm serve m -tp ${1:-1}; }\nrun 2",
        "run() { vllm serve m -tp $N; }\nN=2\nrun\nN=1",
        "N=1\nrun() { vllm serve m -tp $N; }\nN=2 run",
    ],
)
def test_what_differs_between_the_calls_of_a_function_is_unknown(read, script):
    (found,) = read("run.sh", script)
    assert found.command.unknown_args == {2}


@pytest.mark.parametrize(
    "script",
    [
        'C="vllm serve m"\nif a; then C="$C -x"; else C+=" -y"; fi\n[ b ] && C+=" -z"\n$C --port 1',
        'C=(vllm serve m)\n[ a ] && C+=(-x)\n[ b ] && C+=(-y)\n"${C[@]}" --port 1',
    ],
)
def test_a_command_that_branches_add_to_keeps_its_beginning(read, script):
    (found,) = read("run.sh", script)
    assert render(found.command) == "vllm serve m $C_REST --port 1"
    assert found.command.unknown_args == {1}


def test_lines_that_only_speak_of_a_launch_are_none(read):
    (found,) = read(
        "run.sh",
        """
        step "Starting vllm serve on port $PORT"
        docker exec old pkill -f "vllm serve"
        vllm serve --help | head
        docker run vllm/vllm-openai --version
        ssh box "vllm serve org/m" || die "vllm serve failed"
        """,
    )
    assert found.command.args == ("org/m",)


def test_earlier_lines_may_provide_the_model_and_the_engine(read):
    first, second = read("run.sh", "echo go\nvllm serve a\nconda activate x\nvllm serve b")
    assert (first.command.scripted, first.command.own_python) == (False, False)
    assert (second.command.scripted, second.command.own_python) == (True, True)


def pod(*keys):
    return "\n    ".join(["kind: Pod\nspec:\n  containers:\n  - image: vllm/vllm-openai", *keys])


@pytest.mark.parametrize(
    "text",
    [
        pod("args: [m, -tp, $(n)]", "env: [{name: n, valueFrom: {secretKeyRef: {key: n}}}]"),
        pod("args: [m, -tp, '{{inputs.parameters.n}}']"),
        pod("command: [sh, -c, 'vllm serve m -tp ${N:-1}']", "envFrom: [configMapRef: {name: c}]"),
        "services: {a: {image: i, env_file: x, command: [sh, -c, 'vllm serve m -tp $${N:-1}']}}",
    ],
)
def test_a_value_that_the_deployment_brings_is_unknown(read, text):
    (found,) = read("a.yaml", text)
    assert found.command.unknown_args == {2}


def test_a_pods_relative_paths_start_in_its_working_folder(read):
    keys = pod("args: [m]", "workingDir: /w", "volumeMounts: [{name: v, mountPath: /w}]")
    (found,) = read("a.yaml", keys + "\n  volumes: [{name: v, hostPath: {path: /srv}}]")
    assert found.command.sandbox.host_path("m") == "/srv/m"


def test_a_secret_that_a_snapshot_masked_is_not_taken_for_the_value(read):
    compose = "services: {a: {image: vllm/vllm-openai, environment: [HF_TOKEN=$HF_TOKEN]}}"
    for name, text in (("a.yaml", compose), ("a.sh", "HF_TOKEN=$HF_TOKEN vllm serve m")):
        (found,) = read(name, text, HF_TOKEN="***")
        assert (found.command.sandbox.env, found.command.sandbox.unknown_env) == ({}, {"HF_TOKEN"})


def test_only_launches_that_overlap_share_a_group(read):
    a, b, c, d, e = read(
        "run.sh",
        """
        vllm serve a > log &
        docker run -d vllm/vllm-openai b
        pkill -f vllm
        vllm serve c
        vllm serve d
        if x; then vllm serve e; fi
        """,
    )
    assert a.group == b.group
    assert len({b.group, c.group, d.group}) == 3
    assert e.group is None


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 60))
SERVICE = "services:\n  a:\n    image: vllm/vllm-openai\n    "


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", BOMB, "aliases expand past the limit"),
        ("a.yaml", "a: " + "[" * 200 + "]" * 200, "deeper than the limit"),
        ("a.yaml", "kind: Pod\n{{- if .Values.x }}\n", "not valid YAML.*helm template"),
        ("a.yaml", SERVICE.replace("  ", "\t"), "indented with tabs"),
        ("a.yaml", SERVICE.replace(": ", ":\u00a0") + "\n    ipc: host", "no-break space"),
        ("a.yaml", SERVICE + "extends: a", "circle"),
        ("a.yaml", SERVICE + "extends: {file: none.yaml, service: a}", "cannot read"),
        ("a.yaml", SERVICE + "command: m 'x", "line 4: `command` cannot be split"),
        ("a.yaml", SERVICE + "command: [--x, {a: 1}]", "line 4: each item of `command`"),
        ("a.yaml", SERVICE + "command: ${A:-x", "never closed"),
        ("a.sh", 'echo\nvllm serve "m\n', "a.sh, line 2: a double quote is never closed"),
        ("a.bin", "\0\1", "not a text file"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_file_that_cannot_be_read_is_refused_by_name(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text)
