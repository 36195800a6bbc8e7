"""``export``: write a checkpoint's policy as ONNX."""

import json
import logging
import warnings
from typing import Any

import torch
from jsonargparse import ArgumentParser

from pomdp_rl.algorithms.loading import restore_algorithm
from pomdp_rl.checkpoints.format import KEY, read_checkpoint
from pomdp_rl.core.errors import import_extra
from pomdp_rl.core.files import output_path, write_whole
from pomdp_rl.policies.export import Standalone
from pomdp_rl.spaces.minigrid import MISSION_WORDS

OPSET = 18
_DESCRIBED = "algorithm", "env", "env_kwargs", "wrappers", "env_steps"


def run(arguments: list[str]) -> None:
    parser = ArgumentParser(prog="export", description=__doc__)
    parser.add_argument("--ckpt_path", type=str, required=True, help="The checkpoint.")
    parser.add_argument("--out", type=str, required=True, help="A .onnx.")
    settings = parser.parse_args(arguments)
    out = output_path(settings.out, ".onnx")
    import_extra("onnxscript", "export")
    contents = read_checkpoint(settings.ckpt_path)

    model = to_onnx(Standalone(restore_algorithm(contents)))
    about = {key: contents[KEY][key] for key in _DESCRIBED} | {"mission_words": MISSION_WORDS}
    model.metadata_props.add(key=KEY, value=json.dumps(about, default=str))
    write_whole(out, model.SerializeToString())
    for heading, values in ("Inputs", model.graph.input), ("Outputs", model.graph.output):
        print(f"{heading}: {', '.join(map(_described, values))}")
    print(f"Written to {out}")


@torch.no_grad()
def to_onnx(policy: Standalone) -> Any:
    inputs = policy.example_inputs(2)  # a batch of 1 would be taken for a constant
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it misses torchvision
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            policy.eval(),
            tuple(inputs.values()),
            input_names=[*inputs],
            output_names=[*policy(*inputs.values())],
            dynamic_shapes=(tuple({0: batch} for _ in inputs),),
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return model


def _described(value: Any) -> str:
    sizes = (x.dim_param or str(x.dim_value) for x in value.type.tensor_type.shape.dim)
    return f"{value.name} ({' × '.join(sizes)})"
