"""Hold gpudoctor against a real vLLM or SGLang.

    python -m scripts.trials --python DIR/bin/python [--only TEXT] [TRIAL...]

`scripts/install-engine` makes a DIR for the trials on a faked GPU, and `scripts/build-cpu-vllm`
one for the two that start a server. One engine runs at a time. Each trial lists what did not go as
expected, and ends with its counts, time and peak memory.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from gpudoctor import machine
from scripts.trials import commands, loading, serving
from scripts.trials.bench import Bench

FAKED = {
    "sound": loading.sound,
    "damaged": loading.damaged,
    "founding": loading.founding,
    "cut": loading.cut,
    "resolved": commands.resolved,
    "built": commands.built,
    "cases": commands.cases,
}
STARTED = {"served": serving.served, "started": serving.started}
TRIALS = FAKED | STARTED


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.trials",
        description=__doc__,
        epilog="\n".join(f"{name:10}{trial.__doc__}" for name, trial in TRIALS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--python", required=True, help="the engine's interpreter")
    parser.add_argument("--only", default="", help="only the items that this pattern finds")
    parser.add_argument(
        "trials", nargs="*", metavar="TRIAL", help="default: all that suit the build"
    )
    args = parser.parse_args()
    if unknown := set(args.trials) - set(TRIALS):
        parser.error(f"no trial is called {unknown.pop()}; there are {', '.join(TRIALS)}")
    disagreements = 0
    cpu_build = (machine.probe_stack(args.python).packages.get("vllm") or "").endswith("+cpu")
    for name in args.trials or (STARTED if cpu_build else FAKED):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["GPUDOCTOR_CACHE"] = folder  # no pass is taken from an earlier run
            bench = Bench(args.python, Path(folder), args.only)
            print(f"== {name}: {bench.engine} {bench.version}", flush=True)
            TRIALS[name](bench)
            disagreements += bench.finish()
    return int(disagreements > 0)


sys.exit(main())
