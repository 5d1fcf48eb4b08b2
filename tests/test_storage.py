import pickle
import subprocess
import sys
import time

import pytest

import contextrec as cr


def test_damaged_files_are_refused(files, tmp_path):
    whole, path = (files / "demo.crec").read_bytes(), tmp_path / "bad.crec"
    flipped = whole[:-5000] + bytes([whole[-5000] ^ 1]) + whole[-4999:]
    cases = {
        b"": "not a",
        whole[:40]: "not a",
        whole[:-9]: "cut short",
        flipped: "damaged",
        pickle.dumps(print): "not a",
        b"user,item\n1,2\n": "not a",
    }
    for content, cause in (cases | {whole.replace(b'"contextrec":"1 ', b'"contextrec":"9 '): "Upgrade"}).items():
        path.write_bytes(content)
        for mapped in (False, True):
            with pytest.raises(cr.ContextRecError, match=cause):
                cr.load(path, mapped=mapped)


def test_a_kill_during_saving_leaves_a_whole_file(files, tmp_path):
    script = (
        "import sys, contextrec as cr\nmodel = cr.load(sys.argv[1])\nwhile True: model.save(sys.argv[2]); "
        "print(flush=True)"
    )
    for delay in (0, 0.003, 0.011):
        with subprocess.Popen(
            [sys.executable, "-c", script, files / "demo.crec", tmp_path / "m.crec"], stdout=subprocess.PIPE
        ) as saver:
            saver.stdout.readline()
            time.sleep(delay)
            saver.kill()
        assert len(cr.load(tmp_path / "m.crec").recommend("1")) == 10


def test_saving_keeps_a_private_file_private(fitted, tmp_path):
    (path := tmp_path / "m.crec").touch(0o600)
    fitted.save(path)
    assert path.stat().st_mode & 0o777 == 0o600 and list(tmp_path.iterdir()) == [path]
