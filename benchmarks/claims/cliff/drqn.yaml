# As in the paper, a sequence is four steps from a zero state, and a minibatch has as many steps as DQN's.
extends: task.yaml
model:
  memory: {class_path: pomdp_rl.networks.LSTM, size: 64}
  sequence_length: 4
data: {batch_size: 16}
