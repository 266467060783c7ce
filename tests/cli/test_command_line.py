import io
import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from gpudoctor.check import Options, check
from gpudoctor.cli import main
from gpudoctor.report import render

ROOT = Path(__file__).parents[2]
SMALL = "Qwen/Qwen2.5-7B-Instruct"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["gpudoctor", *map(str, words)])
        with pytest.raises(SystemExit) as exit:
            main()
        out, err = capsys.readouterr()
        return exit.value.code or 0, out, err

    return run


@pytest.fixture
def model(bench):
    return bench.model(SMALL)


@pytest.fixture
def on(bench):
    return ["--machine", bench.machine("RTX 4090:4")]


@pytest.mark.parametrize(
    ("command", "status"),
    [("vllm serve {} -tp 2", 0), ("vllm serve {} -tp 3", 1), ("ollama run {}", 3)],
)
def test_the_exit_status_is_the_verdict(run, on, model, command, status):
    assert run("check", *on, "--", *command.format(model).split())[0] == status
    assert run("check", *on, command.format(model))[0] == status


def test_json_fits_its_schema_and_equals_the_python_api(run, on, model):
    words = ["vllm", "serve", model, "-tp", "3"]
    _, out, _ = run("check", *on, "--format", "json", "--", *words)
    jsonschema.validate(json.loads(out), json.loads((ROOT / "schemas/report.json").read_text()))
    assert out == render(check(command=words, options=Options(machine=on[1:])), "json")
    assert json.loads(out)["schema"] == 1


def test_the_command_format_prints_only_the_command(run, on, model):
    status, out, err = run("check", *on, "--format", "command", f"vllm serve {model} -tp 3")
    assert (status, out) == (1, f"vllm serve {model} -tp 2\n")
    assert "attention heads" in err


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["check", "--machine", "absent.yaml"], "cannot read absent.yaml"),
        (["check", "--gpu", "H100 80GB HBM3", "--ignore", "paralel-heads"], "parallel-heads?"),
        (["check", "m", "--gpu", "T4", "--engine", "vlm"], "did you mean vllm?"),
        (["check", "m", "--gpu", "T4", "--engine", "vllm==new"], "not a release number"),
        (["check", "m", "--gpu", "T4", "--dtype", "int8"], "not a type"),
        (["check", "m", "--gpu", "T4", "--draft", "--strict"], "'--strict' is not a model's"),
        (["check", "--gpu", "T4", "--port", "80", "vllm", "serve", "m"], "after `--`"),
        (["check", "--gpu", "T4", "--rules", "absent"], "not a folder"),
        (["check", "--gpu", "T4", "--model-map", "/m"], "FROM=TO"),
        (["check", "--gpu", "T4", "--machine", "m.yaml"], "give one of them"),
        (["explain", "paralel-heads"], "parallel-heads?"),
    ],
)
def test_bad_usage_names_its_cause(run, words, said):
    status, out, err = run(*words)
    assert (status, out) == (2, "")
    assert said in err


@pytest.mark.parametrize("format", ["text", "json", "command", "github", "junit", "markdown"])
def test_no_format_shows_a_secret_or_an_escape(run, on, model, format):
    words = f"HF_TOKEN=sesame99 vllm serve {model} --api-key sesame98 -tp 3".split()
    _, out, err = run("check", *on, "--format", format, "--", *words, "--x\x1b[2J[bold]")
    assert "sesame9" not in out + err
    assert "\x1b" not in out + err


def test_a_printed_command_names_the_variable_of_a_secret(run, on, model):
    _, out, _ = run("check", *on, "--format", "command", f"HF_TOKEN=sesame99 vllm serve {model}")
    assert out == f'HF_TOKEN="$HF_TOKEN" vllm serve {model}\n'


def test_several_machines_give_a_table_and_the_worst_verdict(run, bench, model):
    files = [word for name in ("T4", "L40S") for word in ("--machine", bench.machine(name))]
    status, out, _ = run("check", *files, f"vllm serve {model}")
    assert status == 1
    assert out.splitlines()[-1].split() == ["launch", "✗", "weights-too-big", "✓", "pass"]
    report = json.loads(run("check", *files, "--format", "json", f"vllm serve {model}")[1])
    assert [each["verdict"] for each in report["launches"]] == ["fail", "pass"]


def test_standard_input_is_judged_on_every_machine(run, bench, model, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"vllm serve {model}".encode())))
    files = [word for name in ("L40S", "T4") for word in ("--machine", bench.machine(name))]
    report = json.loads(run("check", *files, "--format", "json", "--file", "-")[1])
    assert [each["verdict"] for each in report["launches"]] == ["pass", "fail"]


@pytest.mark.parametrize("format", ["text", "markdown"])
def test_launches_on_one_line_each_get_a_row(run, on, model, tmp_path, format):
    script = tmp_path / "serve.sh"
    script.write_text(f"vllm serve {model} -tp 3 & vllm serve {model} --port 9000")
    out = run("check", *on, "--format", format, "--file", script)[1]
    rows = [row for row in out.splitlines() if row.strip("| `").startswith("line 1")][-2:]
    assert [row.strip("| ").split()[-1] for row in rows] == ["parallel-shape", "pass"]


def test_a_report_is_utf_8_in_any_locale(on, model):
    words = [sys.executable, "-m", "gpudoctor", "check", *on, "--format", "junit", model]
    out = subprocess.check_output(words, env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert "✓ rules" in out.decode()


@pytest.mark.parametrize("before", ["conda run -n x", "uv run", "pip install vllm &&"])
def test_an_engine_in_another_environment_is_not_missing(model, before, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = check(command=f"{before} vllm serve {model}", options=Options(depth="rules"))
    assert "requirements-present" not in [found.rule for found in report.findings]


def test_a_depth_that_was_asked_for_and_cannot_run_is_unknown(run, on, model):
    assert run("check", *on, "--depth", "device", model)[0] == 3


SITE_RULE = """
- id: no-open-port
  cause: port-in-use
  severity: warning
  message: servers here listen on loopback
  when: {flag.--host: 0.0.0.0}
"""


def test_settings_supply_the_machine_and_a_sites_rules(run, on, model, tmp_path, monkeypatch):
    (tmp_path / "policy").mkdir()
    (tmp_path / "policy/site.yaml").write_text(SITE_RULE)
    (tmp_path / "pyproject.toml").write_text(
        f'[tool.gpudoctor]\nmachine = "{on[1]}"\nrules = ["policy"]\nstrict = true\n'
    )
    monkeypatch.chdir(tmp_path / "policy")
    command = f"vllm serve {model} --host 0.0.0.0"
    status, out, _ = run("check", command)
    assert (status, "warning[no-open-port]" in out) == (1, True)
    assert run("check", "--ignore", "no-open-port", command)[0] == 0
    assert run("check", "--gpu", "T4", "--ignore", "no-open-port", command)[0] == 1


def test_a_mapped_folder_counts_from_the_settings_file(run, on, model, tmp_path, monkeypatch):
    (tmp_path / "chat").symlink_to(model)
    (tmp_path / "deploy").mkdir()
    (tmp_path / "pyproject.toml").write_text('[tool.gpudoctor]\nmodel-map = {"/m" = "./chat"}')
    monkeypatch.chdir(tmp_path / "deploy")
    assert "error[parallel-heads]" in run("check", *on, "vllm serve /m -tp 3")[1]


def test_settings_that_are_not_there_stop_nothing(run, on, tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text('tool = "gpudoctor"')
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    assert run("check", *on)[0] == 0
    (tmp_path / "gone").rmdir()
    assert run("check", *on)[0] == 0


def test_a_misspelt_setting_gets_the_nearest(run, tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text("[tool.gpudoctor]\nmodel_map = {}\n")
    monkeypatch.chdir(tmp_path)
    assert "did you mean model-map?" in run("check")[2]


def test_explain_gives_the_fix_that_check_gives(run, on, model, tmp_path):
    (tmp_path / "log").write_text(
        "INFO 10-02 08:00:01 [api_server.py:1] vLLM API server version 0.19.1\n"
        f"INFO non-default args: {{'model_tag': '{model}', 'tensor_parallel_size': 3}}\n"
        "Value error, attention heads (28) must be divisible by tensor parallel size\n"
    )
    status, out, _ = run("explain", *on, "--format", "json", tmp_path / "log")
    checked = json.loads(run("check", *on, "--format", "json", f"vllm serve {model} -tp 3")[1])
    assert status == 1
    assert json.loads(out)["findings"][0]["fixes"] == checked["findings"][0]["fixes"]


def test_the_machine_decides_between_the_causes_of_one_line(run, bench, tmp_path):
    (tmp_path / "log").write_text("RuntimeError: No CUDA GPUs are available\n")
    card = {"vendor": "nvidia", "arch": "sm_80", "memory_mib": 81920, "mig": []}
    file = bench.machine("T4", gpus=[card])
    found = json.loads(run("explain", "--machine", file, "--format", "json", tmp_path / "log")[1])
    assert (found["findings"][0]["cause"], found["findings"][0]["candidates"]) == (
        "mig-no-instances",
        [],
    )


def test_rules_are_listed_and_each_has_a_page(run):
    listed = json.loads(run("rules", "--format", "json")[1])
    assert "parallel-heads" in [row["rule"] for row in listed]
    assert "Cause: `parallel-shape`" in run("explain", "parallel-heads")[1]
    assert "# parallel-heads" in run("explain", "log-heads")[1]


def test_a_snapshot_reads_back_to_the_same_findings(run, on, model, tmp_path):
    (tmp_path / "m.json").write_text(run("snapshot", *on, "--format", "json")[1])
    schema = json.loads((ROOT / "schemas/machine.json").read_text())
    jsonschema.validate(json.loads((tmp_path / "m.json").read_text()), schema)
    command = f"vllm serve {model} -tp 3"
    assert run("check", "--machine", tmp_path / "m.json", command) == run("check", *on, command)


def test_version(run):
    assert run("--version")[1].startswith("gpudoctor 0.")


def test_shell_completion_offers_the_commands():
    env = {"_GPUDOCTOR_COMPLETE": "complete_bash", "COMP_WORDS": "gpudoctor ch", "COMP_CWORD": "1"}
    script = Path(sys.executable).with_name("gpudoctor")
    done = subprocess.run([script], env=os.environ | env, capture_output=True, text=True)
    assert done.stdout.split() == ["check"]


def test_the_rules_depth_on_a_local_model_imports_neither_torch_nor_the_hub(model):
    words = [sys.executable, "-X", "importtime", "-m", "gpudoctor", "check", "--depth", "rules"]
    done = subprocess.run([*words, model], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "gpudoctor.model" in imported
    assert not imported & {"torch", "huggingface_hub"}
