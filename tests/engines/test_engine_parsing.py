import argparse
import contextlib
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpudoctor import engines
from gpudoctor.command import parse_command
from gpudoctor.command.edits import DropFlag, RenameFlag, SetFlag
from gpudoctor.core.spec import Spec
from gpudoctor.diagnosis.scene import Scene
from gpudoctor.engines import effective_dtype
from gpudoctor.engines.launch import Speculation
from gpudoctor.machine import plan
from gpudoctor.machine.schema import Stack

SGLANG = "python -m sglang.launch_server --model-path m"


def known(engine, release):
    return engines.facts(engine, Stack(packages={engine: release}))


def read(line, release="0.35.0", env=None, files=None):
    command = parse_command([line])
    return engines.parse(command, known(command.engine, release), env or {}, files or {})


def kinds(launch):
    return [mistake.kind for mistake in launch.mistakes]


@pytest.mark.parametrize(
    ("flags", "setting", "value"),
    [
        ("-tp 2", "tp", 2),
        ("-tp=2", "tp", 2),
        ("--tensor_parallel_size=2", "tp", 2),
        ("--tensor-parallel 2", "tp", 2),
        ("-tp 4 -tp 2", "tp", 2),
        ("-qawq", "quantization", "awq"),
        ("--max-model-len 32k", "context", 32000),
        ("--max-model-len 32K", "context", 32768),
        ("--max-model-len -1", "context", -1),
        ("--max-model-len auto", "context", -1),
        ("--dtype half", "dtype", "float16"),
        ("--dtype auto", "dtype", None),
        ("--load-format 1", "load_format", "1"),
        ("--enforce-eager --no-enforce-eager", "eager", False),
        ("--attention-config.backend flashinfer", "attention_backend", "FLASHINFER"),
        ("--hf-overrides.a.b 4 --hf-overrides.c x", "overrides", {"a": {"b": 4}, "c": "x"}),
        ("--runner pooling --convert classify", "task", "classify"),
        (
            """--lora-modules a=/x '{"name": "b", "path": "/y"}'""",
            "adapters",
            {"a": "/x", "b": "/y"},
        ),
    ],
)
def test_vllm_spellings(flags, setting, value):
    launch = read(f"vllm serve m {flags}")
    assert (getattr(launch, setting), launch.model, launch.mistakes) == (value, "m", ())


@pytest.mark.parametrize(
    ("line", "release", "expected"),
    [
        ("vllm serve m --max-model-len 32k", "0.7.3", ["value"]),
        ("vllm serve m --max 1", "0.7.3", ["ambiguous"]),
        ("vllm serve m --limit-mm-per-prompt image=2", "0.9.2", []),
        ("vllm serve m --limit-mm-per-prompt image=2", "0.10.0", ["value"]),
        ("vllm serve m --hf-overrides.a 1", "0.8.5", ["unknown"]),
        ("vllm serve m -O3", "0.8.5", []),
        ("vllm serve m -O3", "0.13.0", []),
        ("vllm serve m --disable-log-requests", "0.19.1", ["unknown"]),
        ("vllm serve m --disable-log-requests", "0.35.0", []),
        ("vllm serve m --trust-remote-code true", "0.11.0", ["stray"]),
        ("vllm serve m --trust-remote-code=true", "0.11.0", ["switch-value"]),
        ("vllm serve m --port", "0.11.0", ["no-value"]),
        ("vllm serve --model m", "0.11.0", ["model-flag"]),
        ("vllm serve --model m", "0.11.1", []),
        ("vllm serve --served-model-name chat m", "0.11.1", ["swallowed-model"]),
        ("python -m vllm.entrypoints.openai.api_server m", "0.9.2", ["positional-model"]),
        (f"{SGLANG} --enable_metrics", "0.5.9", ["unknown"]),
        (f"{SGLANG} --context-length 32K", "1.0.1", ["value"]),
        (f"{SGLANG} --disable-cuda-graph", "1.0.1", ["removed"]),
        ("sglang serve m", "1.0.1", []),
    ],
)
def test_what_each_release_refuses(line, release, expected):
    assert kinds(read(line, release)) == expected


def test_good_flags_are_read_past_bad_ones():
    launch = read("vllm serve m --bogus 1 --dtype bf16 -tp 2")
    assert (kinds(launch), launch.tp, launch.unknown) == (["unknown", "choice"], 2, {"--dtype"})


def test_a_hidden_value_is_unknown_and_no_mistake():
    launch = read('vllm serve m -tp "$GPUS" --enforce-eager $MORE')
    assert (launch.mistakes, launch.unknown) == ((), {"--tensor-parallel-size", "*"})


@pytest.mark.parametrize(
    ("args", "unknown"),
    [
        ("$MODEL", {"--model"}),
        ('"$@"', {"--model", "*"}),
        ("m --served-model-name $NAME", {"--served-model-name"}),
        ("m --served-model-name a $MORE", {"--served-model-name", "*"}),
    ],
)
def test_a_hidden_word_may_be_the_model_or_more_flags(args, unknown):
    assert read(f"vllm serve {args}").unknown == unknown


def test_defaults_are_the_releases():
    assert read("vllm serve m", "0.8.5").value("--gpu-memory-utilization") == 0.9
    assert read("vllm serve m", "0.8.5").value("--swap-space") == 4
    assert not read("vllm serve m").has("--swap-space")
    assert read(SGLANG, "0.4.6").port == 30000


def test_the_command_line_overrides_the_config_file():
    text = "model: m\ntensor_parallel_size: 4\nport: 1\nenforce-eager: true\nhf-overrides: {a: 1}\n"
    launch = read("vllm serve --config c.yaml --port 2", files={"c.yaml": text})
    assert (launch.model, launch.tp, launch.port, launch.eager) == ("m", 4, 2, True)
    assert launch.overrides == {"a": 1}


@pytest.mark.parametrize(
    ("text", "kind"), [("bogus: 1", "unknown"), ("[1]", "file"), ("a: [", "file")]
)
def test_a_bad_config_file_is_a_mistake(text, kind):
    assert kinds(read("vllm serve m --config c.yaml", files={"c.yaml": text})) == [kind]


def test_an_unread_config_file_is_unknown():
    launch = read("vllm serve --config c.yaml")
    assert (launch.model, launch.unknown) == (None, {"--config"})


def test_the_backend_variable_counts_while_the_release_reads_it():
    env = {"VLLM_ATTENTION_BACKEND": "FLASHINFER"}
    assert read("vllm serve m", "0.14.1", env).attention_backend == "FLASHINFER"
    assert read("vllm serve m", "0.15.0", env).attention_backend is None


def test_speculation_means_the_same_under_every_spelling():
    old = read("vllm serve m --speculative-model [ngram] --num-speculative-tokens 3", "0.7.3")
    new = read("vllm serve m --spec-method ngram --spec-tokens 3")
    other = read(f"{SGLANG} --speculative-algo NGRAM --speculative-num-draft-tokens 3", "0.5.9")
    for launch in (old, new, other):
        found = launch.speculation
        assert Speculation(found.method, found.model, found.tokens) == Speculation("ngram", None, 3)


def test_data_parallel_attention_takes_no_more_gpus():
    launch = read(f"{SGLANG} --tp 8 --dp 8 --enable-dp-attention", "0.5.9")
    assert (launch.tp, launch.dp, launch.value("--dp-size")) == (8, 1, 8)


@pytest.mark.parametrize(
    ("args", "change", "expected"),
    [
        ("m -tp 3 --port 1", SetFlag("--tensor-parallel-size", ("4",)), "m -tp 4 --port 1"),
        ("m --max_model_len=9", SetFlag("--max-model-len", ("8",)), "m --max_model_len=8"),
        ("m -tp 1 -tp 3", SetFlag("-tp", ("2",)), "m -tp 2"),
        ("m", SetFlag("--enforce-eager"), "m --enforce-eager"),
        ("m --no-enforce-eager", SetFlag("--enforce-eager"), "m --enforce-eager"),
        (
            "m -sc.method x -sc.model y",
            SetFlag("--speculative-config", ("{}",)),
            "m --speculative-config {}",
        ),
        (
            "m -ac.backend A -ac.b c",
            SetFlag("--attention-config.backend", ("B",)),
            "m -ac.backend B -ac.b c",
        ),
        ("m --port 1", SetFlag("--model", ("n",)), "n --port 1"),
        ("m --bogus a b --port 1", DropFlag("--bogus"), "m --port 1"),
        ("m -qawq --port 1", DropFlag("--quantization"), "m --port 1"),
        ("m --prot=1", RenameFlag("--prot", "--port"), "m --port=1"),
        ("--port 1 --model m", RenameFlag("--model", ""), "m --port 1"),
        ("m --port 1", RenameFlag("", "--model"), "--model m --port 1"),
    ],
)
def test_edits_leave_the_rest_as_typed(args, change, expected):
    assert engines.edit(args.split(), change, known("vllm", "0.35.0")) == tuple(expected.split())


@pytest.mark.parametrize(
    ("engine", "release"),
    [
        ("vllm", "0.4.3"),
        ("vllm", "0.35.0"),
        ("sglang", "0.4.0"),
        ("sglang", "1.0.1"),
        ("core", "1"),
    ],
)
def test_a_fresh_command_reads_back(engine, release):
    facts = known(engine, release)
    launch = engines.parse(parse_command(engines.fresh(facts, "a/b")), facts, {}, {})
    assert (launch.engine, launch.model, launch.mistakes) == (engine, "a/b", ())


def plain_argparse(facts):
    parser = argparse.ArgumentParser(add_help=False)
    for name, flag in facts.flags.items():
        takes = {"nargs": flag.get("nargs"), "choices": flag.get("choices")}
        takes["type"] = {"int": int, "float": float}.get(flag.get("type"))
        takes = {"action": "store_true"} if flag.get("nargs") == 0 else takes
        parser.add_argument(name, *flag.get("aliases", ()), **takes)
    return parser


OLD_SGLANG = known("sglang", "0.4.0")
ARGPARSE = plain_argparse(OLD_SGLANG)
WORDS = "--tp --tp=2 --dtype --dtype=half --d --lora-paths --trust --trust=1 -x half 2 -2 0.5 x"


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*WORDS.split(), "-a b"]), max_size=5))
def test_words_are_split_as_argparse_splits_them(words):
    command = parse_command([*SGLANG.split(), *words])
    launch = engines.parse(command, OLD_SGLANG, {}, {})
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            theirs = ARGPARSE.parse_args(command.args)
    except SystemExit:
        assert launch.mistakes
    else:
        assert not launch.mistakes
        assert launch.given.get("--tensor-parallel-size") == theirs.tensor_parallel_size
        assert launch.given.get("--lora-paths") == theirs.lora_paths


@pytest.mark.parametrize(
    ("gpu", "device", "stored", "used"),
    [
        ("H100", "cuda:0", "float32", "bfloat16"),
        ("H100", "cuda:0", "float16", "float16"),
        ("T4", "cuda:0", "bfloat16", "float16"),
        ("H100", "cpu", "bfloat16", "float32"),
    ],
)
def test_the_core_takes_the_type_that_suits_its_device(gpu, device, stored, used):
    command = parse_command([f"python -m gpudoctor.core.server m --device {device}"])
    scene = Scene(plan(gpu), command)
    sizes = {"hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 1, "vocab_size": 8}
    spec = Spec.from_config({"model_type": "llama", "torch_dtype": stored, **sizes})
    assert effective_dtype(scene.launch, spec, scene.view) == used
