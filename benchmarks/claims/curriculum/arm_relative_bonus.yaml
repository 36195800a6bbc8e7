# Not the paper's: regret that all actions share does not build up.
extends: arm.yaml
model: {relative_bonus: true}
