"""The examples in the docs run as they are written."""

import re
from pathlib import Path

import pytest

from pomdp_rl.cli.config import load_config
from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


def test_python_examples(cli):
    cli("fit --config tiny --run_dir runs/x")
    playing, training = examples("python.md", "python")
    names = {}
    exec(playing, names)
    assert "is_success" in names["info"]
    exec(training, names)
    assert Path("runs/mine/checkpoints/best.ckpt").is_file()


def test_config_example():
    Path("slow.yaml").write_text(examples("configs.md", "yaml")[0])
    assert load_config(["slow.yaml"])["evaluation"] == {"every_steps": 93750, "episodes": 50}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.is_file()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
