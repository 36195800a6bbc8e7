# What both models get: the one-frame quick preset, with half its steps.
extends: simple_dqn_basic_quick.yaml
total_steps: 64000
model: {n_step: 4, epsilon_steps: 30000}
evaluation: {every_steps: null, videos: false}
checkpoint: {replay: false}
