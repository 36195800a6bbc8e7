"""The trainer for a timed run, which spends nothing on logs, checkpoints or the terminal."""

from lightning import Callback, Trainer


def bare_trainer(*callbacks: Callback) -> Trainer:
    return Trainer(
        accelerator="cpu",
        max_epochs=-1,
        callbacks=list(callbacks),
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
