"""``metrics.csv`` after a spreadsheet has saved it."""

from pathlib import Path

import pytest

from tests.cli.stored_runs import make_run, no_plots, table  # noqa: F401  (a fixture)

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("env_steps;train/return_mean\n10;0.5\n20;1.125\n", id="semicolons"),
        pytest.param("env_steps;train/return_mean\n10;0,5\n20;1,125\n", id="decimal commas"),
        pytest.param('env_steps,train/return_mean\n10,"5,0E-01"\n20,"1,125"', id="quoted commas"),
        pytest.param(
            "My run\r\n\r\nenv_steps\ttrain/return_mean\r\n10\t.5\r\n20\t1.125", id="title"
        ),
        pytest.param('note,env_steps,train/return_mean\n"a,\nb",10,0.5\n3,20,1.125\n', id="text"),
        pytest.param("env_steps,train/return_mean,x\n20.0,1.125\n,,\n10.0,0.5\n", id="sorted"),
        pytest.param("env_steps,train/return_mean,x\n10,0.5,\n20,1.125,\n30,7.", id="torn"),
    ],
)
def test_the_report_is_the_same(cli, text):
    (make_run("a") / "metrics.csv").write_text(text)
    assert not cli("report runs --out r.html").err
    points = [(x["steps"], x["mean"]) for x in table("task_1_curves")]
    assert points == [("10.0", "0.5"), ("20.0", "1.125")]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"env_steps,train/return_mean\n10,0,5\n", "line 2 has 3 cells, and the header 2"),
        (
            b"env_steps;train/return_mean\n10;1,125\n",
            "'1,125' under train/return_mean, which could",
        ),
        (b"env_steps;train/return_mean\n10;0,5\n1.000;2\n", "line 3 has '1.000' under env_steps"),
        (b"env_steps,train/success_rate\n10,50%\n", "'50%' under train/success_rate, which is not"),
        (b"env_steps,train/return_mean\n10,1\n,1\n", "line 3 needs a whole number"),
        (b"env_steps,loss/v,loss/v\n10,1,2\n", "two columns named loss/v"),
        (b"steps,train/return_mean\n10,1\n", "no line names the column env_steps"),
        ("env_steps\n10\n".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_what_could_be_misread_is_named(cli, contents, cause):
    (make_run("a") / "metrics.csv").write_bytes(contents)
    said = cli("report runs --out r.html", status=2).err
    assert f"Cannot read {Path('runs/a/metrics.csv')}: " in said
    assert cause in said
