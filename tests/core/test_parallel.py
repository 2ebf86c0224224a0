import os
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from edgewear import parallel
from edgewear.errors import InputError


@pytest.fixture
def eager(monkeypatch):
    """Workers start at once, however little there is to do."""
    monkeypatch.setenv("EDGEWEAR_WORKERS", "2")
    monkeypatch.setattr(parallel, "WORTH_S", 0)


def sharing(folder, in_worker):
    """Work in which the caller holds its first job until a worker has begun one."""
    caller = os.getpid()

    def work(job):
        if os.getpid() != caller:
            (folder / "begun").touch()
            return in_worker(job)
        while not (folder / "begun").exists():
            time.sleep(0.02)
        return job, caller

    return work


def children():
    return [each for each in psutil.Process().children() if "popen_loky" in " ".join(each.cmdline())]


def test_workers_share_the_jobs_and_results_keep_their_order(eager, tmp_path):
    results = parallel.run(sharing(tmp_path, lambda job: (job, os.getpid())), range(300), "jobs")
    assert [job for job, _ in results] == list(range(300))
    assert len({pid for _, pid in results}) == 2
    assert not children()


def test_small_jobs_start_no_process(monkeypatch):
    monkeypatch.setenv("EDGEWEAR_WORKERS", "2")
    monkeypatch.setattr(parallel, "WORTH_S", 1e6)
    assert parallel.run(lambda _: len(children()), range(3), "jobs") == [0, 0, 0]
    assert parallel.run(str, [], "jobs") == []


def test_a_job_does_not_start_workers_of_its_own(monkeypatch):
    def outer(_):
        monkeypatch.setattr(parallel, "_locally", None)
        return parallel.run(str, range(2), "inner")

    assert parallel.run(outer, [0], "outer") == [["0", "1"]]


def test_a_workers_complaint_arrives_unchanged(eager, tmp_path):
    def complain(job):
        raise InputError("a.csv, line 3: is ragged")

    with pytest.raises(InputError, match=r"^a\.csv, line 3: is ragged$"):
        parallel.run(sharing(tmp_path, complain), range(4), "jobs")
    assert not children()


def test_a_killed_worker_is_an_error_not_a_hang(eager, tmp_path):
    with pytest.raises(InputError, match="worker process was killed"):
        parallel.run(sharing(tmp_path, lambda _: os.kill(os.getpid(), signal.SIGKILL)), range(4), "jobs")


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, pathlib, time\n"
        "from edgewear import parallel\n"
        "print('top')\n"
        "def work(job):\n"
        "    pathlib.Path(f'{os.getpid()}.pid').touch()\n"
        "    while len(list(pathlib.Path().glob('*.pid'))) < 2: time.sleep(0.02)\n"
        "    return job * 2\n"
        "print(parallel.run(work, range(40), 'jobs')[-1])\n"
    )
    env = os.environ | {"EDGEWEAR_WORKERS": "2"}
    done = subprocess.run([sys.executable, script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("top\n78\n", "")


def test_a_mistyped_worker_count_is_refused(monkeypatch):
    monkeypatch.setenv("EDGEWEAR_WORKERS", "many")
    with pytest.raises(InputError, match="EDGEWEAR_WORKERS"):
        parallel.run(partial(pow, 2), range(3), "jobs")
