"""W&B that is unreachable or dies, and runs that are killed and resumed."""

import os
from concurrent.futures import wait
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
import wandb
from PIL import Image

from pomdp_rl.experiments.tracking import wandb_logger
from pomdp_rl.experiments.tracking.metrics_csv import MetricsCsv
from pomdp_rl.experiments.tracking.settings import WandbSettings, track
from tests.support.wandb_files import history, records
from tests.support.wandb_server import WandbServer

RUN = Path("run")
ROWS = [{"env_steps": env_steps, "x": x} for x, env_steps in enumerate([1, 2, 2, 3, 3, 4])]
ALL = [0, 1, 2, 3, 4, 5]


@pytest.fixture
def time_out_when(monkeypatch):
    """Our time limits run out only by a condition given to this, however slow the machine is."""
    conditions = []

    def wait_for_condition(futures, seconds):
        if seconds == wandb_logger.TEARDOWN_SECONDS:
            return wait(futures, 0.2)
        for _ in range(6000):
            if (outcome := wait(futures, 0.01)).done:
                return outcome
            if conditions and conditions[0]():
                conditions.pop(0)
                return outcome
        return pytest.fail("W&B hangs.")

    monkeypatch.setattr(wandb_logger, "wait", wait_for_condition)
    return conditions.append


@pytest.fixture(autouse=True)
def server(monkeypatch, time_out_when):
    RUN.mkdir()
    with WandbServer() as server:
        server.closed_url = os.environ["WANDB_BASE_URL"]
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        monkeypatch.setenv("WANDB_SILENT", "true")
        monkeypatch.setenv("WANDB_X_SAVE_REQUIREMENTS", "false")
        wandb.teardown()
        yield server
    # Ending what W&B abandoned is the test's job here, since this process lives on.
    for service in services():
        service.kill()


@contextmanager
def training(mode=None, checkpoint=0, name=None):
    """Yields a function that logs rows as ``fit`` does."""
    table = MetricsCsv(RUN / "metrics.csv", checkpoint)
    with track(WandbSettings(mode=mode, name=name), RUN, "id", {}) as logger:

        def log(rows):
            for row in rows:
                logger.log_metrics(row, row["env_steps"])
                if "x" in row:
                    table.log_metrics(row)

        yield log


def services():
    children = psutil.Process().children()
    return [x for x in children if x.name() == "wandb-core" and x.status() != "zombie"]


def xs(rows):
    return [row["x"] for row in rows if "x" in row]


@pytest.mark.parametrize(
    "trouble", ["refuses", None, 503, 401], ids=["refuses", "hangs", "503", "rejects the key"]
)
def test_an_unreachable_server_means_offline(server, trouble, monkeypatch, capfd):
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "0.1")
    server.status = trouble
    if trouble == "refuses":
        monkeypatch.setenv("WANDB_BASE_URL", server.closed_url)
    with training() as log:
        log(ROWS)
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith("W&B: could not start (")
    assert "so this run is logged offline" in line
    assert xs(history(RUN)) == ALL


def test_a_server_that_goes_away_is_not_waited_for(server, monkeypatch, capfd):
    monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "0.1")
    with training() as log:
        server.status = None
        log(ROWS)
    (line,) = capfd.readouterr().err.splitlines()
    assert "could not finish" in line
    assert "`wandb sync --include-online run/wandb`" in line

    monkeypatch.delenv("WANDB_FINISH_TIMEOUT")
    server.status = 200
    with training(checkpoint=3) as log:
        log(ROWS[5:])
    assert xs(server.history()) == ALL


def test_a_stopped_run_waits_only_briefly(server, time_out_when, capfd):
    def stop():
        with training() as log:
            server.status = None
            log(ROWS)
            time_out_when(lambda: server.has_failed)
            raise SystemExit(143)

    with pytest.raises(SystemExit, match="143"):
        stop()
    assert "could not finish (no answer in 4 s)" in capfd.readouterr().err
    assert "WANDB_SERVICE" not in os.environ  # or W&B would wait for it again at exit


def test_a_service_that_dies_loses_no_row(capfd):
    with training() as log:
        log(ROWS[:2])
        (service,) = services()
        service.kill()
        while services():
            pass
        log(ROWS[2:])
    (line,) = capfd.readouterr().err.splitlines()
    assert "wandb-core failed" in line
    assert xs(history(RUN)) == ALL


def test_a_frozen_service_is_replaced(time_out_when, capfd):
    with training("offline") as log:
        services()[0].suspend()
        time_out_when(lambda: True)
        log([{"env_steps": 0, "text": "more than a socket holds" * 100_000}, *ROWS])
    (line,) = capfd.readouterr().err.splitlines()
    assert "wandb-core failed (no answer in 5 s)" in line
    assert [x.status() for x in services()].count(psutil.STATUS_STOPPED) == 1  # it is left alone
    assert xs(history(RUN)) == ALL


def test_a_service_that_cannot_start_does_not_stop_the_run(monkeypatch, capfd):
    monkeypatch.setattr("wandb.sdk.lib.service.service_process.get_core_path", lambda: "missing")
    with training() as log:
        log(ROWS)
    (line,) = capfd.readouterr().err.splitlines()
    assert "cannot log, even offline" in line


@pytest.mark.parametrize(
    ("error", "exit_code"),
    [(SystemExit(130), 255), (SystemExit(143), 255), (OSError(), 1)],
    ids=["Ctrl-C", "SIGTERM", "failure"],
)
def test_a_stop_is_told_from_a_failure(error, exit_code):
    def stop():
        with training("offline"):
            assert os.getpgid(services()[0].pid) != os.getpgrp()  # out of Ctrl-C's reach
            raise error

    with pytest.raises(type(error)):
        stop()
    assert [x.exit.exit_code for x in records(RUN) if x.HasField("exit")] == [exit_code]


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_replayed_rows_are_sent_once(server, mode):
    picture = {"env_steps": 3, "picture": wandb.Histogram([1, 2])}
    with training(mode) as log:
        log([*ROWS[:3], picture, ROWS[3]])  # ends between two rows of one step
    with training(mode, checkpoint=1) as log:
        log([*ROWS[1:3], picture, *ROWS[3:]])
    rows = server.history() if mode == "online" else history(RUN)
    assert [row.get("x") for row in rows] == [0, 1, 2, None, 3, 4, 5]


def test_rows_since_the_last_clean_end_are_logged_again_offline():
    with training("offline") as log:
        log(ROWS[:1])
    killed = MetricsCsv(RUN / "metrics.csv", 1)  # W&B was still buffering these
    for row in ROWS[1:3]:
        killed.log_metrics(row)
    with training("offline", checkpoint=2) as log:
        log(ROWS[3:])
    assert xs(history(RUN)) == ALL


def test_long_names_are_cut_to_what_the_service_takes_and_stay_apart(monkeypatch):
    monkeypatch.setenv("WANDB_RUN_GROUP", "é" * 129)
    for middle in "01":
        with training("offline", name=f"{'a' * 100}{middle}{'z' * 100}/seed_0"):
            pass
    one, other = [record.run for record in records(RUN) if record.HasField("run")]
    assert (len(one.run_group), len(one.display_name)) == (128, 128)
    assert one.display_name.endswith("z/seed_0")
    assert one.display_name != other.display_name


def test_rows_that_a_spreadsheet_saved_are_sent_and_its_notes_kept(server):
    (RUN / "metrics.csv").write_text("My run\nenv_steps;x;note\n1;0,5;good\n2;1,125;\n")
    with training("online", checkpoint=2) as log:
        log([ROWS[3]])
    assert xs(server.history()) == [0.5, 1.125, 3]
    assert (RUN / "metrics.csv").read_text() == "env_steps,x,note\n1,0.5,good\n2,1.125,\n3,3,\n"


def test_media_are_logged_and_a_bad_row_is_left_out(capfd):
    Image.fromarray(np.zeros((4, 4, 3), np.uint8)).save("film.gif")
    media = {"video": wandb.Video("film.gif", format="gif"), "q": wandb.Histogram([1, 2])}
    with training("offline") as log:
        log([{"env_steps": 1, **media}, *[{"env_steps": 1, "bad": object()}] * 2, *ROWS])
    assert history(RUN)[0].keys() >= {"video.path", "q.bins"}
    assert xs(history(RUN)) == ALL
    assert capfd.readouterr().err.count("left out") == 1


def test_a_disabled_run_does_not_take_the_next_one_offline(server, monkeypatch, capfd):
    with monkeypatch.context() as patch:
        patch.setenv("WANDB_MODE", "disabled")
        with training() as log:
            log(ROWS[:1])
    with training(checkpoint=1) as log:
        log(ROWS[1:])
    assert not capfd.readouterr().err
    assert xs(server.history()) == ALL


class TestBesideTheUsersRun:
    @pytest.fixture(autouse=True)
    def _their_core_ends(self, server):
        yield
        wandb.teardown()

    def test_it_is_logged_to_and_keeps_its_config_and_axis(self, server, capfd):
        with wandb.init(name="mine", config={"model": "gru"}) as theirs:
            with track(WandbSettings(), RUN, "id", {"model": "ARM"}) as logger:
                for row in ROWS:
                    logger.log_metrics(row, row["env_steps"])
            assert dict(theirs.config) == {"model": "gru", "pomdp_rl": {"model": "ARM"}}
            wandb.log({"own": 1})
        *ours, own = server.history()
        assert xs(ours) == ALL
        assert (own["own"], own.get("env_steps")) == (1, None)
        assert capfd.readouterr().err == "W&B: logging to the run that is already open, mine.\n"

    def test_offline_sends_nothing_through_it(self, server):
        with wandb.init():
            with training("offline") as log:
                log(ROWS)
            wandb.log({"x": 9})
        assert (xs(server.history()), xs(history(RUN))) == ([9], ALL)

    @pytest.mark.parametrize("has_account", [True, False])
    def test_one_that_is_not_global_stays_open(self, has_account, monkeypatch):
        if not has_account:
            monkeypatch.delenv("WANDB_API_KEY")
        Path("theirs").mkdir()
        with wandb.init(mode="offline", reinit="create_new", dir="theirs") as theirs:
            with training() as log:
                log(ROWS)
            theirs.log({"x": 9})
        assert xs(history(Path("theirs"))) == [9]

    def test_a_stall_does_not_end_it(self, server, time_out_when, capfd):
        with wandb.init():
            with training() as log:
                services()[0].suspend()
                time_out_when(lambda: True)
                log([{"env_steps": 0, "text": "more than a socket holds" * 100_000}, *ROWS])
                services()[0].resume()
            wandb.log({"x": 9})
        assert "so no more is logged" in capfd.readouterr().err
        assert xs(server.history()) == [9]
