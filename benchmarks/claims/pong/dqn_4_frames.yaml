extends: dqn_pong_quick.yaml
evaluation: {videos: false}
checkpoint: {replay: false}
