"""The fingerprint of the user's own modules."""

import hashlib
import zipfile

from gateclock.support.loading import changed_modules

ENGINE = """
import json, numpy
from mine.constants import RATE

def train():
    import late, zipped
"""
PROBE = """
import json, pathlib, sys
from gateclock.support.loading import load_engine, user_modules

sys.path.append("library.zip")
train = load_engine("engine.py:train", {})
pathlib.Path("mine/constants.py").write_text("RATE = 'edited after it was loaded'")
before = user_modules()
train()
print(json.dumps([before, user_modules()]))
"""


def fingerprints(python, folder, late):
    (folder / "mine").mkdir(parents=True)
    files = {"engine.py": ENGINE, "mine/constants.py": "RATE = 1\n", "late.py": late, "probe.py": PROBE}
    for name, text in files.items():
        (folder / name).write_text(text)
    with zipfile.ZipFile(folder / "library.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo("zipped.py"), "")
    return python("probe.py", cwd=folder).json


def test_the_fingerprint_is_of_the_users_code_as_loaded_wherever_it_lies(python, tmp_path):
    before, after = fingerprints(python, tmp_path / "here", "x = 1\n")
    assert list(before) == ["engine", "mine.constants"]
    assert list(after) == ["engine", "late", "mine.constants", "zipped"]
    assert after["mine.constants"] == hashlib.sha256(b"RATE = 1\n").hexdigest()
    assert changed_modules(before, after) == changed_modules(after, before) == []

    _, elsewhere = fingerprints(python, tmp_path / "there", "x = 2\n")
    assert changed_modules(after, elsewhere) == ["late"]
