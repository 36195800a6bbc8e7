extends: task.yaml
data: {frame_stack: 4, frame_padding: zeros}
