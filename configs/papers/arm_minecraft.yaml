# ARM on the Minecraft curriculum, with a fit that learns all five levels.
# The task, inputs, network, rounds and schedule are those of Jin et al., 2017 (arXiv 1710.11424).
# Every value below is ours. docs/results/papers.md has the ablation.
extends: arm_minecraft_paper.yaml
total_steps: 750000                # the paper's runs go to a million; level 5 starts at 250,000

model:
  td_lambda: 0.8                   # returns that reach the far goal, in place of 5 steps and V′
  shared_trunk: true               # a better fit, for half the arithmetic of two networks
  relative_bonus: true             # or the errors of each fit lift all regrets, and flatten the policy
  centre_pixels: true              # for the larger learning rate
  learning_rate: 2.0e-4            # the paper's 1e-5 needs its five times as many updates

data:
  reward_scale: 5                  # advantages must stand out from the errors of the fit
  batch_size: 64                   # with the next two: 40% of the paper's samples in a round
  updates_per_round: 600
  first_round_updates: 800
  replay_storage: device           # on a GPU, frames cross the bus once, and not for each minibatch

evaluation:
  every_steps: 250000
