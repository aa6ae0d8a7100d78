extends: [mllmu-bench, qwen2-vl-7b]
forget_ratio: 10
