"""Read what W&B stored on disk for a run."""

import json

from pomdp_rl.experiments.tracking.wandb_files import records_from_last, run_files


def records(run_dir):
    paths = sorted(run_files(run_dir), key=lambda path: path.stat().st_mtime_ns)
    return [record for path in paths for record in [*records_from_last(path)][::-1]]


def values(items):
    return {x.key or ".".join(x.nested_key): json.loads(x.value_json) for x in items}


def history(run_dir):
    return [values(x.history.item) for x in records(run_dir) if x.HasField("history")]
