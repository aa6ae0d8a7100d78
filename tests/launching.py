"""run_unlearn.py under the real launchers."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "run_unlearn.py"


def deepspeed(launcher_flags, flags, cwd, timeout=300, script=SCRIPT):
    _run("deepspeed", ["--master_port", _free_port(), *launcher_flags, script, *flags], cwd, timeout)


def accelerate(flags, cwd):
    """--multi_gpu is how accelerate starts several processes without MPI, on CPUs too."""
    launch = ["launch", "--multi_gpu", "--num_processes", 2, "--main_process_port", _free_port()]
    _run("accelerate", [*launch, SCRIPT, *flags], cwd, 300)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _run(program, arguments, cwd, timeout):
    command = [Path(sys.executable).with_name(program), *arguments]
    with subprocess.Popen(
        [str(part) for part in command],
        cwd=cwd,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as launcher:
        try:
            output, _ = launcher.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            # Hung ranks would outlive the launcher.
            os.killpg(launcher.pid, signal.SIGKILL)
            output, _ = launcher.communicate()
    # The rank that fails first takes the others with it, and their tracebacks come last.
    causes = [line for line in output.splitlines() if "Error: " in line]
    assert launcher.returncode == 0, "\n".join([output[-6000:], *causes[:5]])
