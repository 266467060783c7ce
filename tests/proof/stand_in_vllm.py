"""A few lines with the shape of vLLM's internals, and a server. A fixture installs them as `vllm`.

STAND_IN_FAULT chooses a way to go wrong. The server writes what it was given to STAND_IN_RECORD.
"""

import argparse
import contextlib
import http.server
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

FAULT = os.environ.get("STAND_IN_FAULT")
UsageContext = SimpleNamespace(OPENAI_API_SERVER="server")


class FlexibleArgumentParser(argparse.ArgumentParser):
    pass


def main():
    parser = FlexibleArgumentParser(prog="vllm")
    parser.add_argument("serve")
    parser.add_argument("model_tag")
    for flag in ("--host", "--load-format", "--api-key", "--speculative-config", "--dtype"):
        parser.add_argument(flag)
    for flag in ("--port", "--tensor-parallel-size", "--pipeline-parallel-size"):
        parser.add_argument(flag, type=int, default=1)
    parser.add_argument("--cpu-offload-gb", type=float)
    parser.add_argument("--trust-remote-code", action="store_true")
    serve(parser.parse_args())


def serve(args):
    config = json.loads(Path(args.model_tag, "config.json").read_text())
    worker = subprocess.Popen(["sleep", "600"], start_new_session=True)
    seen = {**vars(args), "layers": config["num_hidden_layers"], "env": dict(os.environ)}
    Path(os.environ["STAND_IN_RECORD"]).write_text(json.dumps({**seen, "worker": worker.pid}))
    if FAULT == "import":
        raise ModuleNotFoundError("No module named 'xformers'")
    if FAULT == "memory":
        raise ValueError("No available memory for the cache blocks.")
    if FAULT == "hang":
        time.sleep(600)
    http.server.HTTPServer((args.host, args.port), Handler).serve_forever()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(b'{"data": [{"id": "served"}]}')

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if FAULT == "late" and body["ignore_eos"] and body["max_tokens"] > 10:
            print("Traceback (most recent call last):\nTypeError: a draft's guess", file=sys.stderr)
            return self.do_GET(500)
        if FAULT == "kernel":
            print("Traceback (most recent call last):", file=sys.stderr)
            print("RuntimeError: CUDA error: invalid device function", file=sys.stderr)
        return self.do_GET(
            {"kernel": 500, "request": 400}.get(FAULT, 200 if body["model"] == "served" else 404)
        )


class AsyncEngineArgs:
    def __init__(self, args):
        self.args = args

    @classmethod
    def from_cli_args(cls, args):
        return cls(args)

    def create_engine_config(self, usage_context):
        import torch

        args = self.args
        tp, pp = args.tensor_parallel_size, args.pipeline_parallel_size
        if tp * pp > torch.cuda.device_count():
            raise ValueError("World size is larger than the number of available GPUs")
        if Path(args.model, "configuration_deepseek.py").exists() != args.trust_remote_code:
            raise ValueError("the model's code is there only if it is trusted")
        dtype = getattr(torch, args.dtype or "float16")
        model = SimpleNamespace(model=args.model, dtype=dtype, prefix="model")
        draft = SimpleNamespace(**{**vars(model), "prefix": "mtp"})
        return SimpleNamespace(
            model_config=model,
            load_config=SimpleNamespace(load_format=args.load_format or "auto"),
            parallel_config=SimpleNamespace(
                tensor_parallel_size=tp, pipeline_parallel_size=pp, world_size=tp * pp
            ),
            speculative_config=args.speculative_config
            and SimpleNamespace(method="mtp", draft_model_config=draft),
            compilation_config=SimpleNamespace(),
            device_config=SimpleNamespace(),
        )


class Platform:
    @classmethod
    def check_if_supports_dtype(cls, dtype):
        import torch

        if dtype == torch.bfloat16 and torch.cuda.get_device_capability() < (8, 0):
            raise ValueError(
                "Bfloat16 is only supported on GPUs with compute capability of at least 8.0."
            )
        if dtype == torch.float64:
            raise NotImplementedError
        if dtype == torch.float32:
            torch.ops._C.some_kernel()


class GroupCoordinator:
    def __init__(self, local_rank, use_device_communicator):
        assert not use_device_communicator


def init_world_group(ranks, local_rank, backend):
    return GroupCoordinator(local_rank, use_device_communicator=True)


def initialize_model_parallel(tensor_model_parallel_size):
    import torch

    torch.distributed.new_group(list(range(tensor_model_parallel_size)), backend="nccl")


def destroy_model_parallel():
    pass


def initialize_model(vllm_config, model_config):
    """A model of one weight."""
    import torch

    hidden = json.loads(Path(model_config.model, "config.json").read_text())["hidden_size"]
    model = torch.nn.Module()
    model.weight = torch.nn.Parameter(torch.empty(hidden, device="cuda"), requires_grad=False)
    return model


class Loader:
    def load_weights(self, model, model_config):
        from safetensors import safe_open

        tensors = {}
        for path in Path(model_config.model).glob("*.safetensors"):
            with safe_open(path, "pt") as file:
                names = file.keys()
                tensors.update({name: file.get_tensor(name) for name in names})
        model.weight.copy_(tensors[f"{model_config.prefix}.norm.weight"])
        if "a.layer" in tensors:
            model.data.copy_(tensors["a.layer"])
        if "needs.values" in tensors:
            tensors["needs.values"].tolist()


def get_model_loader(load_config):
    return Loader()


_WORLD = None
current_platform = Platform()
set_current_vllm_config = set_default_torch_dtype = contextlib.nullcontext
