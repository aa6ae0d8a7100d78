# MLLMU-Bench, with each method's published settings. docs/reproducing.md gives their sources.
# `lotus`, its ablations and `refusal` have none, and keep their defaults.
data: MLLMMU/MLLMU-Bench
text_rows: false
lora_r: 16
lora_alpha: 16
lora_dropout: 0.05

methods:
  finetune: &taught
    learning_rate: 2.0e-5
    num_train_epochs: 5
    per_device_train_batch_size: 4
    warmup_steps: 0
    questions_per_image: 1
    views: 1
    phrasings: 1
  retrain: *taught
  ga: &published
    <<: *taught
    num_train_epochs: 1
    retain_ratio: 1
    keep_perception: false
  grad-diff:
    <<: *published
    retain_weight: 1
  kl-min:
    <<: *published
    beta: 1
    retain_weight: 1
  npo:
    <<: *published
    beta: 0.4
    retain_weight: 0
  rmu:
    <<: *published
    layer: 7
    steering: 2
    retain_weight: 1
  manu: &pruned
    prune_percent: 2
    retain_ratio: 1
    views: 1
    phrasings: 1
    keep_perception: false
  manu-official: *pruned
