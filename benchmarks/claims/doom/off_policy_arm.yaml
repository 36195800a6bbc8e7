# As many updates, in shorter rounds. As in the paper, the cache holds two of on-policy ARM's rounds.
extends: arm.yaml
model: {cache_steps: 8192, importance_clip: 1.0}
data: {steps_per_round: 1024, updates_per_round: 32}
