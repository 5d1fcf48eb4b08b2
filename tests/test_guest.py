"""The library as a guest: in another program, a forked worker, a container, or on a machine that is short of room."""

import os
import subprocess
import sys
import textwrap
import threading
from dataclasses import dataclass

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import contextrec as cr
from contextrec.kernels import limits
from contextrec.kernels.blas import blas_threads
from contextrec.kernels.threads import limit_blas, on_this_thread, parallel_imap
from contextrec.training.budget import machine_memory

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, ulimit or /dev/full")
HOST_THREADS = 5


def python(*parts, **variables):
    """The output of a program in a new process."""
    program = "\n".join(map(textwrap.dedent, parts))
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def blas_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def host():
    """A program that has set its own count for BLAS, and must get it back."""
    import scipy.linalg  # noqa: F401 (it brings a second BLAS)

    with threadpool_limits(HOST_THREADS, "blas"):
        yield
        assert blas_counts() == {HOST_THREADS}


def test_the_innermost_limit_of_a_thread_decides(host, threads):
    threads(3)
    with blas_threads(1):
        with limit_blas():
            assert blas_counts() == {3}
        assert blas_counts() == {1}
    with on_this_thread(), limit_blas():
        assert blas_counts() == {1}


def test_the_lowest_limit_among_threads_decides(host):
    entered, finish = threading.Event(), threading.Event()

    def request():
        with blas_threads(1):
            entered.set()
            finish.wait(60)

    other = threading.Thread(target=request)
    other.start()
    entered.wait(60)
    with blas_threads(3):
        together = blas_counts()
        finish.set()
        other.join()
        assert (together, blas_counts()) == ({1}, {3})


def test_a_blas_that_is_loaded_under_a_limit_obeys_it():
    program = """
        from threadpoolctl import threadpool_info
        from contextrec.kernels.blas import blas_threads
        import numpy
        with blas_threads(1):
            import scipy.linalg
            with blas_threads(1):
                print({pool["num_threads"] for pool in threadpool_info()})
    """
    assert python(program, OPENBLAS_NUM_THREADS=2) == "{1}"


def test_an_explained_request_solves_on_one_thread(host, demo, monkeypatch):
    recommender, seen, solve = cr.fit(demo, cr.IALS(factors=8, epochs=2), None), [], np.linalg.solve

    def watched(*arguments):
        seen.append(blas_counts())
        return solve(*arguments)

    monkeypatch.setattr(np.linalg, "solve", watched)
    recommender.recommend(1)
    assert seen == [{1}]


@pytest.mark.parametrize("model", [cr.PureSVD(factors=8), cr.AsySVD(factors=8, epochs=1)], ids=str)
def test_reasons_multiply_on_one_thread(model, host, demo, monkeypatch):
    monkeypatch.setattr("contextrec.kernels.products.SMALL_PRODUCT", 0)
    recommender, seen = cr.fit(demo, model, None), []

    class Watched(np.ndarray):
        def __matmul__(self, other):
            seen.append(blas_counts())
            return np.asarray(self) @ np.asarray(other)

    recommender.recommend(1)
    scorer = recommender.fitted.pipeline.scorer
    object.__setattr__(scorer, "items", scorer.items.view(Watched))
    monkeypatch.setattr(type(scorer), "fold_in", lambda _, histories: np.ones((1, 8), np.float32))
    recommender.recommend(1)
    assert seen == [{1}]


@pytest.mark.parametrize("call", [cr.fit, cr.evaluate])
def test_fits_and_evaluations_obey_the_thread_count(call, host, demo, threads):
    seen = set()

    @dataclass(frozen=True)
    class Watched(cr.TopPop):
        def fit(self, data, seed):
            seen.update(blas_counts())
            return super().fit(data, seed)

    threads(2)
    call(demo, Watched(), None)
    assert seen and max(seen) <= 2


def test_blas_is_the_callers_own_between_batches(host, fitted, monkeypatch):
    monkeypatch.setattr("contextrec.pipeline.results.FRAME_ROWS", 100)
    between = [blas_counts() for _ in fitted.batches()]
    assert len(between) > 1 and set.union(*between) == {HOST_THREADS}
    assert set.union(*(blas_counts() for _ in parallel_imap(abs, range(40)))) == {HOST_THREADS}


def test_the_command_line_starts_blas_on_one_thread(files):
    program = f"""
        import contextlib, sys
        from threadpoolctl import threadpool_info
        from contextrec.cli import main
        sys.argv[1:] = ["recommend", {str(files / "demo.crec")!r}, "--user", "1"]
        with contextlib.suppress(SystemExit):
            main()
        print({{pool["num_threads"] for pool in threadpool_info()}})
    """
    assert python(program, OPENBLAS_NUM_THREADS=2).endswith("{1}")


FORKING = """
    import multiprocessing, os, signal, threading
    import contextrec as cr

    def attempt(work):
        signal.alarm(120)
        try:
            print(work(), flush=True)
        except cr.ContextRecError as error:
            print(type(error).__name__, "spawn" in str(error), flush=True)

    def in_child(*works):
        if not os.fork():
            for work in works:
                attempt(work)
            os._exit(0)
        assert os.wait()[1] == 0
"""


@linux
def test_a_forked_child_works_or_says_why_not(files, fitted):
    program = f"""
        import polars
        recommender = cr.load({str(files / "demo.crec")!r})
        works = [
            lambda: len(recommender.recommend(1)),
            lambda: len(recommender.recommend_all()),
            lambda: len(cr.read({str(files / "ratings.csv")!r}).users),
        ]
        works[0]()
        in_child(*works)
        works[2]()  # this starts Polars' pool
        import contextrec.core.forks
        contextrec.core.forks.PROBE_SECONDS = 0.2
        in_child(*works)
    """
    users = len(fitted.fitted.users)
    expected = ["10", str(10 * users), str(users), "10", "ForkError True", "ForkError True"]
    assert python(FORKING, program).splitlines() == expected


@linux
def test_a_fork_leaves_other_threads_locks_and_limits_behind():
    program = """
        import time
        import numpy as np
        from numba.core.compiler_lock import global_compiler_lock
        from threadpoolctl import threadpool_info, threadpool_limits
        from contextrec.kernels import blas
        from contextrec.kernels.codes import renumber
        from contextrec.kernels.threads import parallel_map

        threadpool_limits(3)
        parallel_map(abs, range(9))
        holding = threading.Event()

        def hold():
            with blas.blas_threads(1), blas._limit._lock:
                with global_compiler_lock:
                    holding.set()
                    time.sleep(0.3)
                threading.Event().wait()

        threading.Thread(target=hold, daemon=True).start()
        holding.wait()
        in_child(
            lambda: threadpool_info()[0]["num_threads"],
            lambda: parallel_map(abs, [-1, -2, -3]),
            lambda: renumber(np.array([2, 2, 0], np.int32)),
        )
    """
    assert python(FORKING, program).splitlines() == ["3", "[1, 2, 3]", "[1 0 2]"]


@linux
@pytest.mark.parametrize(
    ("groups", "contents", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "250000 100000", "memory.max": "4096"}, 3, 4096),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, None),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/memory.max": "4096", "a/b/memory.max": "8192"}, 1, 4096),
        (
            "4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f",
            {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000", "memory/memory.limit_in_bytes": "99"},
            4,
            99,
        ),
        (
            "4:memory:/job\n2:cpu:/",
            {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000", "memory/job/memory.limit_in_bytes": "99"},
            64,
            99,
        ),
    ],
)
def test_defaults_honour_control_groups(groups, contents, cores, memory, *, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    unlimited = machine_memory()
    texts = {f"sys/fs/cgroup/{name}": text for name, text in contents.items()} | {"proc/self/cgroup": groups}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (limits.available_cores(), machine_memory()) == (cores, memory or unlimited)


def test_a_local_cluster_leaves_the_environment_as_it_was():
    program = """
        import os
        from contextrec.cluster.client import connected
        os.environ.pop("PYTHONHASHSEED", None)
        before = dict(os.environ)
        with connected("local") as client:
            print(client.submit(os.getenv, "OMP_NUM_THREADS").result())
        print(set(os.environ.items()) ^ set(before.items()))
    """
    assert python(program, CONTEXTREC_THREADS=1, MKL_NUM_THREADS=7).splitlines() == ["1", "set()"]


def test_imports_and_long_cells_change_no_global_setting(tmp_path):
    long_id = "x" * 150_000
    (tmp_path / "events.csv").write_text(f'user,item,rating\n1, "{long_id}",5\n2,b,4\n')
    program = f"""
        import csv, gc, importlib, logging, os, pkgutil, signal, sys
        import numpy, polars  # what these two set for themselves is not ours to undo

        def settings():
            handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
            interpreter = gc.get_threshold(), sys.getrecursionlimit(), sys.excepthook, logging.root.handlers[:]
            return csv.field_size_limit(), dict(os.environ), numpy.geterr(), handlers, interpreter

        before = settings()
        import contextrec
        for module in pkgutil.walk_packages(contextrec.__path__, "contextrec."):
            if module.name != "contextrec.__main__":
                importlib.import_module(module.name)
        data = contextrec.read({str(tmp_path / "events.csv")!r})
        print(max(map(len, data.items.ids)), settings() == before)
    """
    assert python(program) == "150000 True"


KERNEL = """
    import numpy
    from contextrec.kernels.tilt import tilt
    scores = numpy.ones((1, 1))
    tilt(scores, numpy.array([7.0]))
    print(int(scores[0, 0]), "loaded" if tilt.stats.cache_hits else "compiled")
"""
OTHER_NUMBA = """
    import numba
    numba.__version__ = "99.0.0"
"""


def flip_the_middle(content):
    middle = len(content) // 2
    return content[:middle] + bytes(byte ^ 0xFF for byte in content[middle : middle + 64]) + content[middle + 64 :]


def test_a_damaged_kernel_cache_heals(tmp_path):
    assert python(KERNEL, NUMBA_CACHE_DIR=tmp_path) == "7 compiled"
    for pattern, damage in [("*.nbi", lambda _: b""), ("*.nbc", lambda _: b""), ("*.nbc", flip_the_middle)]:
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(damage(file.read_bytes()))
        assert python(KERNEL, NUMBA_CACHE_DIR=tmp_path) == "7 compiled"
    assert python(KERNEL, NUMBA_CACHE_DIR=tmp_path) == "7 loaded"


@linux
def test_kernels_run_when_their_cache_cannot_be_written(tmp_path):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    assert python(no_room, KERNEL, NUMBA_CACHE_DIR=tmp_path, PYTHONDONTWRITEBYTECODE=1) == "7 compiled"
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_kernel_from_the_cache_needs_no_compiler(tmp_path):
    imported = "import sys; print('contextrec.kernels.compiler' in sys.modules)"
    assert python(KERNEL, imported, NUMBA_CACHE_DIR=tmp_path) == "7 compiled\nTrue"
    assert python(KERNEL, imported, NUMBA_CACHE_DIR=tmp_path) == "7 loaded\nFalse"


def test_an_untested_numba_uses_its_own_cache(tmp_path):
    kind = "print(type(tilt._cache).__module__)"
    assert python(OTHER_NUMBA, KERNEL, kind, NUMBA_CACHE_DIR=tmp_path) == "7 compiled\nnumba.core.caching"
    assert python(OTHER_NUMBA, KERNEL, NUMBA_CACHE_DIR=tmp_path) == "7 loaded"
    next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    command = """
        from contextrec.cli.terminal import session
        from contextrec.core.errors import StorageError
        import numpy
        from contextrec.kernels.tilt import tilt
        try:
            with session(None):
                tilt(numpy.ones((1, 1)), numpy.ones(1))
        except StorageError as error:
            print(error)
    """
    assert f".nbc files under {tmp_path}" in python(OTHER_NUMBA, command, NUMBA_CACHE_DIR=tmp_path)


@linux
@pytest.mark.parametrize("options", [["--user", "1"], ["--all", "--format", "csv"]])
def test_a_full_standard_output_is_one_line(options, files):
    command = [sys.executable, "-m", "contextrec", "recommend", files / "demo.crec", *options]
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1] == "Error: Cannot write the output: No space left on device. Free some space."


@linux
@pytest.mark.parametrize("megabytes", [200, 4096])
def test_a_memory_cap_is_one_line(megabytes, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(8 * 2**30)  # a sparse file, which takes no room
    # A shell sets the cap, since Python that runs between a fork and an exec can wait for another thread's lock.
    capped = ["bash", "-c", f'ulimit -v {1024 * megabytes} && exec "$0" "$@"', sys.executable, "-m", "contextrec"]
    done = subprocess.run([*capped, "inspect", tmp_path / "huge.csv", "--threads", "1"], capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    (line,) = done.stderr.splitlines()
    assert line.startswith(f"Error: Failed under a memory cap of {megabytes:,} MB")
