"""A real Dask scheduler and workers, as processes on loopback, each with a folder and a key of its own."""

import json
import os
import subprocess
import sys
import time

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class DaskCluster:
    def __init__(self, folder):
        self._folder, self._processes = folder, []

    def __enter__(self):
        from distributed import Client

        note = self._folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", note)
        while not (note.exists() and note.read_text().endswith("}")):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.address = json.loads(note.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)
        return self

    def __exit__(self, *_):
        self.client.close()
        for process in self._processes:
            process.kill()
            process.wait()

    def have_workers(self, count):
        """Start as many as are lacking, and give their processes."""
        for _ in range(count - len(self._workers())):
            self._start("worker", self.address, "--no-nanny", "--nthreads", "2", "--memory-limit", "0")
        self.client.wait_for_workers(count, timeout=120)
        return self._workers()

    def _workers(self):
        return [process for process in self._processes[1:] if process.poll() is None]

    def _start(self, kind, *options):
        (home := self._folder / str(len(self._processes))).mkdir()
        key = f"sk-worker-{home.name}"
        environment = {**os.environ, "OPENAI_API_KEY": key, "TMPDIR": str(home), "OMP_NUM_THREADS": "1"}
        command = [sys.executable, "-m", "dask", kind, *options, *_LOOPBACK]
        with (home / "log").open("w") as log:
            process = subprocess.Popen(command, cwd=home, env=environment, stdout=log, stderr=log)
        process.key = key
        self._processes.append(process)
        return process
