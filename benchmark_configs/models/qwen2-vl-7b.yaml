# No vanilla model is released. Make it first:
#   lotus finetune --config qwen-forget5 --output-dir runs/qwen2-vl-7b-vanilla
model: ./runs/qwen2-vl-7b-vanilla
dtype: bfloat16
methods:
  finetune:
    model: Qwen/Qwen2-VL-7B-Instruct
  retrain:
    base_model: Qwen/Qwen2-VL-7B-Instruct
