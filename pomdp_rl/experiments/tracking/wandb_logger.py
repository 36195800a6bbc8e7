"""A W&B logger that never stops training, and sends each row once however the run is resumed."""

import os
import shlex
import sys
import textwrap
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import wandb
from lightning.pytorch.loggers import WandbLogger

from pomdp_rl.experiments.tracking.wandb_files import exclude_from_sync, last_row, mend, run_files
from pomdp_rl.experiments.tracking.wandb_progress import (
    POSITION_KEY,
    Position,
    position_of,
    saved_rows,
)
from pomdp_rl.experiments.tracking.wandb_service import kill_service, within

START_SECONDS, OFFLINE_START_SECONDS = 15, 15
ROW_SECONDS = 5  # only a frozen wandb-core takes any time: it queues what the server does not take
FINISH_SECONDS, HURRIED_FINISH_SECONDS = 15, 4


class SafeWandbLogger(WandbLogger):
    """Falls back from online to offline, and from offline to logging nothing.

    Args:
        run_dir: Holds ``wandb/``, and the ``metrics.csv`` from which rows that W&B lost are sent.
        options: For ``wandb.init``.
    """

    def __init__(self, run_dir: Path, **options: Any) -> None:
        # The mode is that of the run which Lightning opens if we could open none.
        super().__init__(save_dir=run_dir, mode="disabled", **options)
        self._run_dir, self._options = run_dir, options
        self._position = max((x for x, _ in saved_rows(run_dir)), default=Position())
        self._sent = self._held_at_start = Position()
        self._has_dropped_a_row = False
        self._sync = f"`wandb sync --include-online {shlex.quote(str(run_dir / 'wandb'))}`"

    def start(self, mode: str | None) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # it waits for the server at exit
        # With its files gone, as after `wandb clean`, an offline run would think all rows lost.
        self._held_at_start = Position() if run_files(self._run_dir) else self._position
        try:
            environment = wandb.setup().settings  # also applies WANDB_SILENT, which must come first
            mode = mode or environment.mode
            if mode != "online" or wandb.login(prompt=False, verify=False):
                self._open(mode, float(os.environ.get("WANDB_INIT_TIMEOUT", START_SECONDS)))
                return
            reason = "not logged in"
        except Exception as error:
            kill_service()
            reason = f"could not start {mode or 'online'} ({_brief(error)})"
        self._go_offline(reason)

    def log_hyperparams(self, params: Any) -> None:
        self._guard(partial(within, ROW_SECONDS, partial(super().log_hyperparams, params)))

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """Takes W&B's media, such as ``wandb.Video``, as well as numbers."""
        self._position = self._position.after(metrics)
        self._guard(partial(self._send, self._position, metrics, step))

    def finish(self, exit_code: int) -> None:
        """Only a run that completed waits long: any other may be about to be killed."""
        try:
            if run := self._experiment:
                patience = float(os.environ.get("WANDB_FINISH_TIMEOUT", 0)) or FINISH_SECONDS
                seconds = HURRIED_FINISH_SECONDS if exit_code else patience
                within(seconds, partial(_end, run, exit_code))
        except BaseException as error:
            _say(f"could not finish ({_brief(error)}); {self._sync} uploads what is missing.")
            if not isinstance(error, Exception):
                raise
        finally:
            kill_service()

    def _open(self, mode: str, seconds: float) -> None:
        earlier_files = run_files(self._run_dir)
        # `wandb sync` appends the file of a resumed run, but writes any other over what was sent.
        resume = "allow" if earlier_files or self._position > Position() else None
        init = partial(_init, dir=self._run_dir, mode=mode, resume=resume, **self._options)
        run, on_server = within(seconds, init)
        self._experiment = run
        if run.disabled:
            return
        if run.offline:
            on_disk = [position_of(last_row(path)) for path in earlier_files]
            self._sent = max([self._held_at_start, *on_disk])
        else:
            self._sent = self._held_at_start = on_server
        for position, row in saved_rows(self._run_dir):
            self._send(position, row, position.env_steps)
        for path in earlier_files:
            if run.offline:
                mend(path)
            else:
                exclude_from_sync(path)  # or it would repeat the rows just sent

    def _go_offline(self, reason: str) -> None:
        try:
            self._open("offline", OFFLINE_START_SECONDS)
            _say(f"{reason}, so this run is logged offline; {self._sync} uploads it.")
        except Exception as error:
            kill_service()
            self._experiment = None
            _say(f"cannot log, even offline ({_brief(error)}). The numbers are in metrics.csv.")

    def _send(self, position: Position, row: Mapping[str, Any], step: int | None) -> None:
        if position > self._sent:
            stamped: dict[str, Any] = {**row, POSITION_KEY: list(position)}
            within(ROW_SECONDS, partial(super().log_metrics, stamped, step))
            self._sent = position

    def _guard(self, log: Callable[[], None]) -> None:
        if self._experiment is None:
            return
        try:
            log()
        except (ConnectionError, TimeoutError) as error:
            kill_service()
            self._go_offline(f"wandb-core failed ({_brief(error)})")
            with suppress(Exception):  # a video is tied to the run that failed
                log()
        except Exception as error:
            if not self._has_dropped_a_row:
                _say(f"rows that it cannot take are left out ({_brief(error)}).")
            self._has_dropped_a_row = True


def _init(**options: Any) -> tuple[wandb.Run, Position]:
    settings = wandb.Settings(
        console="off",
        finish_timeout=0,  # ours depends on how the run ends
        x_transaction_log_flush_interval=1,  # so that the file is whole when we give up
    )
    run = wandb.init(settings=settings, **options)
    run.define_metric("env_steps")
    run.define_metric("*", step_metric="env_steps")
    return run, position_of(dict(run.summary))


def _end(run: Any, exit_code: int) -> None:
    run.finish(exit_code)
    wandb.teardown(exit_code)


def _brief(error: BaseException) -> str:
    return textwrap.shorten(str(error) or type(error).__name__, 100)


def _say(message: str) -> None:
    print(f"W&B: {message}", file=sys.stderr)
