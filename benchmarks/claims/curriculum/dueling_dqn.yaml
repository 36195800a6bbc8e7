extends: double_dqn.yaml
model: {dueling: true}
