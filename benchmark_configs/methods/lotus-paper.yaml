# Eq. 8 as printed, with Table 4's settings, on pooled image and text states.
features: pooled
per_device_train_batch_size: 4
learning_rate: 1.0e-5
num_train_epochs: 2
warmup_steps: 0
frozen_blocks: 0
curvature: 1.0
margin: 0.5
sinkhorn_epsilon: 0.1
pruning_weight: 1.0
transport_weight: 0.5
refusal_weight: 0
drift_weight: 0
restraint_weight: 0

# The paper draws image questions independently, as they are, and holds text out.
retain_ratio: 1
questions_per_image: 1
views: 1
phrasings: 1
text_rows: false
keep_perception: false
keep_general: false

# The paper searches a grid over the two weights, and does not print it. This one lies around Table 4's choice.
search:
  pruning_weight: [0.1, 1.0, 10.0]
  transport_weight: [0.5, 5.0]
