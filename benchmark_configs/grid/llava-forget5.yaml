extends: [mllmu-bench, llava-1.5-7b]
forget_ratio: 5
