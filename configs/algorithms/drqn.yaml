# DRQN, which is DQN with a memory, for your own environment: add --data.env ID.
extends: dqn.yaml

model:
  memory:
    class_path: pomdp_rl.networks.LSTM
    size: 64
  hidden_sizes: [64]
  stored_state: true
  burn_in: 4
  steps_per_update: 32

data:
  batch_size: 16                   # sequences
