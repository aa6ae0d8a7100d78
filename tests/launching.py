"""run_unlearn.py under the real deepspeed launcher."""

import os
import socket
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "run_unlearn.py"


def deepspeed(launcher_flags, flags, cwd, timeout=420):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("deepspeed"), "--master_port", port, *launcher_flags, SCRIPT, *flags]
    done = subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
