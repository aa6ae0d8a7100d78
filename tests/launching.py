"""run_unlearn.py under the real deepspeed launcher."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "run_unlearn.py"


def deepspeed(launcher_flags, flags, cwd, timeout=300):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("deepspeed"), "--master_port", port, *launcher_flags, SCRIPT, *flags]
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
            raise
    assert launcher.returncode == 0, output[-6000:]
