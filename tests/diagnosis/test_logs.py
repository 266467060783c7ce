import io
import tracemalloc

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from gpudoctor.diagnosis.logs import explain, lines_of, read
from gpudoctor.diagnosis.logs.signatures import match, signatures
from tests.support.cases import CASES
from tests.support.score import listed

START = """\
(APIServer pid=1) INFO 10-02 08:00:01 [api_server.py:1839] vLLM API server version 0.11.0
(APIServer pid=1) INFO 10-02 08:00:01 [utils.py:233] non-default args: {'model_tag': 'org/m', \
'api_key': ['sesame99'], 'tensor_parallel_size': 3, 'hf_overrides': {'max_model_len': 7}}
WARNING 10-02 08:00:02 [x.py:1] Failed to import deep_gemm: ModuleNotFoundError: No module named 'd'
(Worker_TP0 pid=7) INFO 10-02 08:00:09 [gpu_model_runner.py:2602] Starting to load model org/m...
"""
WRAPPED = """\
(APIServer pid=1) Traceback (most recent call last):
(APIServer pid=1)     raise RuntimeError("Engine core initialization failed. "
(APIServer pid=1) RuntimeError: Engine core initialization failed. See root cause above.
"""
READY = "(APIServer pid=1) INFO:     Application startup complete.\n"


def worker(rank, text):
    who = f"\x1b[1;36m(Worker_TP{rank} pid={rank + 7})\x1b[0;0m"
    return f"{who} ERROR 10-02 08:00:10 [multiproc_executor.py:597] {text}\n"


def explained(log):
    (found,) = explain(log.splitlines())
    return found


@pytest.mark.parametrize("signature", signatures(), ids=lambda signature: signature.id)
def test_each_signature_is_reached_and_fills_its_blanks(signature):
    assert bool(signature.pattern) == bool(signature.example)
    hits = [match(line) for line in ([signature.example] if signature.example else signature.text)]
    own = [hit for hit in hits if hit.signature is signature]
    assert own
    assert "{" not in own[0].filled(signature.message + signature.fix)


def logged_cases():
    for file in sorted(CASES.rglob("*.yaml")):
        case = yaml.load(file.read_text(), yaml.CSafeLoader)
        if "error" in case and (causes := case.get("error_cause", case["expect"].get("cause"))):
            yield pytest.param(case["error"], listed(causes), id=file.stem)


@pytest.mark.parametrize(("error", "causes"), list(logged_cases()))
def test_reported_error_lines_get_their_cause(error, causes):
    found = explained(error)
    assert found.severity == "error"
    assert {found.cause, *found.candidates} & set(causes)


def test_the_first_real_cause_is_found_behind_the_wrappers():
    later = worker(1, "RuntimeError: NCCL error: remote process exited")
    found = explained(START + worker(0, "KeyError: 'lm_head.weight'") + later + WRAPPED)
    assert found.cause == "checkpoint-keys"
    assert found.evidence == ("log: KeyError: 'lm_head.weight'",)


def test_an_unknown_failure_shows_its_innermost_exception_through_interleaved_workers():
    lines = [
        worker(0, "    assert self.rings > 0"),
        worker(1, '  File "other.py", line 3, in wait'),
        worker(0, "           ^^^^^^^^^^^^^^"),
        worker(0, "AssertionError"),
        worker(1, "RuntimeError: NCCL error: remote process exited"),
    ]
    found = explained(START + "".join(lines) + WRAPPED)
    assert (found.cause, found.severity) == ("unknown", "error")
    assert "unknown" in found.message
    assert found.evidence == ("log: assert self.rings > 0", "log: AssertionError")


def test_a_wrapper_alone_asks_for_the_whole_log():
    assert "whole log" in explained(WRAPPED).fixes[0].text


@pytest.mark.parametrize(
    "prefix",
    [
        "[rank0]: ",
        "[2025-05-01 10:00:00 TP0] ",
        "vllm-1  | ",
        "2025-05-01T10:00:00.123456789Z stderr F ",
        "May  1 10:00:00 node vllm[412]: ",
        "(RayWorkerWrapper pid=5, ip=127.0.0.1) ERROR 05-01 10:00:00 worker_base.py:12] ",
    ],
)
def test_prefixes_are_left_out_of_the_quotation(prefix):
    assert explained(prefix + "OddError: boom").evidence == ("log: OddError: boom",)


def test_a_log_that_just_stops_names_the_phase():
    found = explained(START)
    assert found.undecided
    assert "loading weights" in found.message


def test_a_healthy_log_has_no_error_even_after_a_bad_request():
    request = "ERROR 10-02 08:05:00 [serving.py:1] ValueError: this prompt is too long\n"
    assert explained(START + READY + request).severity == "note"


def test_a_crash_that_a_restart_cured_is_no_error():
    crash = worker(0, "torch.OutOfMemoryError: CUDA out of memory.") + WRAPPED
    assert explained(START + crash + START + READY).severity == "note"
    assert explained(START + READY + START + crash).severity == "error"


def test_a_death_after_the_start_is_explained():
    death = (
        "ERROR EngineCore encountered a fatal error.\ntorch.OutOfMemoryError: CUDA out of memory"
    )
    assert "kv-too-small" in explained(START + READY + death).candidates


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ERROR: [Errno 98] error while attempting to bind: address already in use", "port-in-use"),
        ("AttributeError: '_IncludedRouter' object has no attribute 'path'", "package-version"),
        ("Initialization failed. warmup error: Traceback\nOddError: boom", "unknown"),
    ],
)
def test_a_server_that_said_it_was_ready_may_still_have_failed(line, cause):
    found = explained(START + READY + line)
    assert (found.severity, found.cause) == ("error", cause)


@pytest.mark.parametrize("then", [START, "ERROR EngineCore encountered a fatal error.\n"])
def test_a_bad_request_is_not_blamed_for_a_later_crash(then):
    request = "ERROR 10-02 08:05:00 [serving.py:1] ValueError: No adapter found for x\n"
    found = explained(START + READY + request + then + "OddError: boom")
    assert found.evidence == ("log: OddError: boom",)


def test_the_log_states_its_version_and_outer_arguments():
    stated = read(START.splitlines()).stated
    assert (stated.engine, stated.version) == ("vllm", "0.11.0")
    assert stated.values == {"--model-tag": "org/m", "--tensor-parallel-size": "3"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_saved_on_windows_reads_the_same(encoding):
    log = START + worker(0, "KeyError: 'lm_head.weight'")
    saved = io.BytesIO(log.replace("\n", "\r\n").encode(encoding))
    assert explain(lines_of(saved)) == (explained(log),)


def test_a_log_with_no_line_ends_is_not_held_in_memory():
    class Endless(io.RawIOBase):
        left = 64

        def read(self, size):
            self.left -= 1
            return b"x" * size if self.left else b""

    tracemalloc.start()
    longest = max(map(len, lines_of(Endless())))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert longest <= 32_768
    assert peak < 16 << 20


PIECES = [*START.split(), *WRAPPED.split(), "\n", "\x1b[", "\r", "\\", "non-default args: {", "("]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=12), max_size=60))
def test_any_bytes_give_one_finding_without_escapes(pieces):
    (found,) = explain(lines_of(io.BytesIO(b" ".join(pieces))))
    assert "\x1b" not in found.message + "".join(found.evidence)
