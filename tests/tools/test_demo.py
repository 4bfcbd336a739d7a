import os
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.native import run_command

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "tools" / "demo"


def table(output):
    """Each row's label, with the scores from C and from Python."""
    rows = re.findall(r"^ +(-?\d\.\d{4}) +(-?\d\.\d{4})   (.*)$", output, re.MULTILINE)
    assert "C and Python agree." in output
    return {label: (float(in_c), float(in_python)) for in_c, in_python, label in rows}


def assert_names_the_color(output):
    centers = {"orange": (255, 165, 0), "red": (255, 0, 0), "yellow": (255, 255, 0)}
    weights = np.exp(-np.square(np.array(list(centers.values())) - (255, 120, 0)).sum(axis=1) / 80**2)
    rows = table(output)
    assert list(rows) == list(centers)
    np.testing.assert_allclose(list(rows.values()), np.repeat(weights[:, None] / weights.sum(), 2, 1), atol=2e-3)


def test_the_demo_runs_from_any_folder(tmp_path):
    assert_names_the_color(run_command(DEMO, cwd=tmp_path).stdout)


@pytest.mark.parametrize("from_c", [[0.5, 0.251], [0.5, float("nan")], [0.5], []])
def test_a_disagreement_fails(from_c, capsys):
    compare = runpy.run_path(str(DEMO))["compare"]
    with pytest.raises(SystemExit, match="C and Python disagree"):
        compare("?", ["a", "b"], from_c, [0.5, 0.25], top=1)
    assert "agree" not in capsys.readouterr().out


def test_sentences_need_minilm():
    result = subprocess.run([DEMO, "a query"], capture_output=True, text=True)
    assert result.returncode == 2
    assert "need --minilm" in result.stderr


@pytest.fixture(scope="module")
def fresh_demo(tmp_path_factory):
    """The demo of a checkout that has nothing built or installed."""
    folder = tmp_path_factory.mktemp("clone") / "my projects"
    listing = run_command("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder / "tools" / "demo"


@pytest.mark.real
def test_a_fresh_clone_sets_itself_up(fresh_demo, portable_kernels_only):
    assert_names_the_color(run_command(fresh_demo).stdout)


@pytest.mark.real
def test_minilm_ranks_by_meaning(fresh_demo):
    ranked = list(table(run_command(fresh_demo, "--minilm").stdout))
    assert len(ranked) == 5
    assert {sentence.split()[0] for sentence in ranked[:2]} == {"Profile", "Compiler"}


@pytest.mark.real
def test_minilm_takes_the_users_sentences(fresh_demo):
    odd = ["", "$(id) 'quoted' \x1b[31m\nsecond line", "word " * 2000, os.fsdecode(b"caf\xe9"), "東京の天気"]
    output = run_command(fresh_demo, "--minilm", "A dog barks.", *odd, "The puppy is noisy.", "a DOG barks.").stdout
    rows = table(output)
    assert len(rows) == 7
    assert list(rows)[:2] == ["a DOG barks.", "The puppy is noisy."]
    assert rows["a DOG barks."] == (1, 1)
    assert "\x1b" not in output
