import os
import subprocess
import sys
import time

from craze.store.host_logs import ROTATE_BYTES, log_path, sweep_logs
from craze.store.paths import cache_dir
from craze.store.registry import register_host

NOISY_THEN_CRASHING = r"""
import logging
from craze.store.host_logs import log_path
from craze.store.host_logs import start_logging
start_logging(log_path("host"))
for _ in range(100):
    logging.info("x" * 100_000)
logging.info("agent said \x1b[2Jhello")
raise RuntimeError("last words")
"""


def test_the_log_rotates_and_a_crash_lands_in_the_current_file():
    crashed = subprocess.run([sys.executable, "-c", NOISY_THEN_CRASHING], capture_output=True)
    current = log_path("host")
    assert crashed.stderr == b""
    assert "Z agent said hello\n" in current.read_text()
    assert current.read_text().endswith("RuntimeError: last words\n")
    assert sorted(path.name for path in current.parent.iterdir()) == ["host.log", "host.log.1"]
    for path in current.parent.iterdir():
        assert path.stat().st_size <= ROTATE_BYTES
        assert path.stat().st_mode & 0o777 == 0o600


def test_the_sweep_takes_only_the_logs_of_hosts_long_gone():
    gone, live, recent = "a" * 12, "b" * 12, "c" * 12
    swept = [f"{gone}.log", f"{gone}.log.1", f"{gone}.stop"]
    kept = [f"{gone}.pgids", f"{live}.log", f"{recent}.log.1", "hub-12345678.log"]
    folder, last_month = cache_dir("host-logs"), time.time() - 30 * 86400
    for name in swept + kept:
        (folder / name).touch()
        os.utime(folder / name, (last_month, last_month))
    (folder / f"{recent}.log").touch()
    with register_host(live):
        sweep_logs()
    assert {path.name for path in folder.iterdir()} == {*kept, f"{recent}.log"}
