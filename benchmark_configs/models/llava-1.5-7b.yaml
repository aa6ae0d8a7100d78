# MLLMU-Bench's released vanilla model: fp32, with transformers 4's key names and no processor.
model: MLLMMU/LLaVA_Vanilla
processor: llava-hf/llava-1.5-7b-hf
# For computing only. The export keeps the stored weights' digits.
dtype: bfloat16
methods:
  finetune:
    model: llava-hf/llava-1.5-7b-hf
  retrain:
    base_model: llava-hf/llava-1.5-7b-hf
