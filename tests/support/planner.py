"""The shortest way to the gold, found by reading the hidden world."""

from collections import deque

from pomdp_rl.envs.minecraft.blocks import BLOCK_IDS

FORWARD, BACK, RIGHT, LEFT = range(4)
HEADINGS = [(0, 1), (-1, 0), (0, -1), (1, 0)]  # (x, z) at yaw 0, 90, 180 and 270


def plan(env, goal="gold_block", underfoot=False):
    """Grid actions that bump into ``goal``, or step onto it, and otherwise keep off lava."""
    simulator = env.unwrapped.simulator
    blocks, player = simulator.blocks[0], simulator.players[0]
    x, y, z = map(int, player["position"])
    start = x, z, round(player["yaw"] / 90) % 4
    queue, seen = deque([(start, [])]), {start}
    while queue:
        (x, z, heading), actions = queue.popleft()
        dx, dz = HEADINGS[heading]
        for action, state in enumerate(
            [
                (x + dx, z + dz, heading),
                (x - dx, z - dz, heading),
                (x, z, (heading + 1) % 4),
                (x, z, (heading - 1) % 4),
            ]
        ):
            floor, feet, head = blocks[state[0], y - 1 : y + 2, state[1]]
            if (floor if underfoot else feet) == BLOCK_IDS[goal]:
                return [*actions, action]
            if state not in seen and feet == head == BLOCK_IDS["air"] and floor > BLOCK_IDS["lava"]:
                seen.add(state)
                queue.append((state, [*actions, action]))
    raise AssertionError(f"No way leads to the {goal}.")
