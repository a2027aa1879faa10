import os
import subprocess
import sys
from pathlib import Path

import pytest

from craze.store.hub_record import read_hub_record
from craze.store.registry import live_hosts

NOBODY = 65534
GREET_AS = """
import os, socket, sys
os.setuid(int(sys.argv[1]))
client = socket.socket(socket.AF_UNIX)
try:
    client.connect(sys.argv[2])
    client.sendall(b'{"jsonrpc":"2.0","id":1,"method":"hello",'
                   b'"params":{"protocols":[1],"client":{"kind":"test"}}}\\n')
    print("welcome" if b'"result"' in (reply := client.recv(9999)) else reply or "closed")
except PermissionError:
    print("denied")
except ConnectionError:
    print("closed")
"""


def greet_as(uid, path):
    command = [sys.executable, "-IS", "-c", GREET_AS, str(uid), path]
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.strip()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become a second user")
@pytest.mark.long
def test_a_host_and_the_hub_refuse_another_user_even_with_their_files_open_to_all(world):
    assert world.run("craze", "new", "--provider", "demo").returncode == 0
    sockets = [live_hosts()[0].socket, read_hub_record().socket]
    if not (refused := [greet_as(NOBODY, path) for path in sockets])[0]:
        pytest.skip("this user namespace has no second user")
    assert refused == ["denied", "denied"]
    for path in (world.runtime_dir, Path(sockets[0]).parent, *map(Path, sockets)):
        path.chmod(0o777)
    assert [greet_as(NOBODY, path) for path in sockets] == ["closed", "closed"]
    assert [greet_as(0, path) for path in sockets] == ["welcome", "welcome"]
