# What both models get: the one-frame quick preset.
extends: simple_dqn_cliff_quick.yaml
evaluation: {every_steps: null, episodes: 1, videos: false}  # a greedy policy has one way
checkpoint: {replay: false}
