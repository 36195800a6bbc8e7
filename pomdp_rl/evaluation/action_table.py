"""The rows of figures that a video shows beside each decision."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from pomdp_rl.functional import combinations_allowed
from pomdp_rl.policies.policy import Agent
from pomdp_rl.spaces.actions import NO_ACTION

MAX_ROWS = 24


class ActionTable:
    """A row for each action; or for each choice or number within one, with a column ``taken``."""

    def __init__(self, agent: Agent, meanings: Sequence[str] | None) -> None:
        self._actions = actions = agent.spec.actions
        self._is_listed = agent.lists_actions or len(actions.choices) == 1
        if self._is_listed:
            names = [str(x) for x in actions.for_env(np.arange(actions.combinations))]
        elif actions.is_continuous:
            names = [f"part {part}" for part in range(actions.width)]
        else:
            names = [
                f"part {n}: {x}" for n, size in enumerate(actions.choices) for x in range(size)
            ]
        self._names = np.array(meanings if meanings and len(meanings) == len(names) else names)

    def rows(
        self, shown: Mapping[str, Tensor], action: np.ndarray | None, mask: np.ndarray | None = None
    ) -> tuple[list[str], dict[str, list[float]], int | None]:
        """Names, columns and the row to mark. Of too many, the page that holds the action."""
        columns = {heading: values[0].tolist() for heading, values in shown.items()}
        if mask is not None:
            allowed = torch.from_numpy(mask[0]).bool()
            if self._is_listed:
                allowed = combinations_allowed(allowed, self._actions.choices)
            columns["allowed"] = allowed.float().tolist()
        taken = None if action is None else int(action[0]) if self._is_listed else NO_ACTION
        if not self._is_listed:
            columns["taken"] = self._spread(action).tolist()
        first = max(0, min((taken or 0) // MAX_ROWS * MAX_ROWS, len(self._names) - MAX_ROWS))
        page = slice(first, first + MAX_ROWS)
        columns = {heading: values[page] for heading, values in columns.items()}
        return self._names[page].tolist(), columns, None if taken is None else taken - first

    def _spread(self, action: np.ndarray | None) -> np.ndarray:
        actions = self._actions
        if action is None:
            return np.zeros(actions.width)
        if actions.is_continuous:
            return action[0]
        parts = actions.parts(action)[0]
        return np.concatenate([np.eye(n)[x] for n, x in zip(actions.choices, parts, strict=True)])
