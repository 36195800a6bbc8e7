# Double DQN, with ARM's count of updates, and a new target for each of ARM's rounds.
extends: task.yaml
model:
  class_path: pomdp_rl.algorithms.DQN
  double: true
  target_update_steps: 2048
  steps_per_update: 16
  collect_steps: 256
  warmup_steps: 2048
  replay_steps: 32768
  epsilon_end: 0.01
  epsilon_steps: 16384
data: {frame_stack: 4}
