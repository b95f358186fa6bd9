"""Runs every test and benchmark on the GPU within ten minutes, and writes the results to a file."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import psutil

from fastbody.devices import describe_device, resolve_device
from fastbody.errors import FastbodyError

MOST_SECONDS = 580.0
# The stages that need no peer come first.
STAGES = (
    "stream fitting training features commands composition rendering large-and-close posing "
    "measuring descriptors synth start-up pytorch3d kaolin"
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-results.md"))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=MOST_SECONDS, help="for everything")
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    try:
        device = resolve_device(options.device)
    except FastbodyError as error:
        parser.error(str(error))

    jobs = {"tests": ["pytest", "-q", "-k", f"{device.type} and not sm_90"]}
    for stage in STAGES.split():
        jobs[stage] = ["bench", stage, "--device", str(device), "--peer-n", "2048"]
    jobs["commands"] += "--n", "2400"
    failed = []
    with options.out.open("w") as file:
        print(f"# fastbody on {describe_device(device)}", file=file, flush=True)
        for name, arguments in jobs.items():
            started = time.monotonic()
            passed, text = _run(arguments, deadline - started)
            failed += [name] * (not passed)
            title = f"{name}: {'done' if passed else 'FAILED'}, {time.monotonic() - started:.0f} s"
            print(f"\n## {title}\n\n{text}", file=file, flush=True)
            print(title, file=sys.stderr)
    print(f"Wrote {options.out}." + f" Failed: {', '.join(failed)}." * bool(failed))
    sys.exit(bool(failed))


def _run(arguments: list[str], seconds: float) -> tuple[bool, str]:
    """Whether a module ran well in the time left, and its output."""
    if seconds <= 0:
        return False, "No time was left."
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with psutil.Popen([sys.executable, "-m", *arguments], text=True, **pipes) as process:
        try:
            output, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            for member in (*process.children(recursive=True), process):
                member.kill()
            return False, "It ran out of time."
    if process.returncode:
        return False, f"```\n{output[-8000:]}\n{errors[-4000:]}\n```"
    return True, output


if __name__ == "__main__":
    main()
