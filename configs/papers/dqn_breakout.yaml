# Double DQN on Breakout, with the ARM paper's settings.
extends: dqn_pong.yaml             # ours: §6.3.1 gives no settings of its own

data:
  env_kwargs:
    game: breakout                 # ours: §6.3.1 does not name its seven games
