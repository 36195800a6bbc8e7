# As in the paper, the LSTM takes the dense layer's place.
extends: a2c.yaml
model:
  memory: {class_path: pomdp_rl.networks.LSTM, size: 128}
  hidden_sizes: []
