# For OpenUnlearning and Open-MMUnlearning. `lotus unlearn --help` explains each option, and has the same defaults.
defaults:
  - finetune

handler: LOTUS
method_args:
  features: identity
  curvature: 1.0
  geometry: lorentz
  pruning_loss: margin
  margin: 1.0
  sinkhorn_epsilon: 0.1
  pruning_weight: 2.0
  transport_weight: 3.0
  refusal_weight: 12.0
  drift_weight: 3.0
  restraint_weight: 0.1
  restraint_margin: 3.0
  strangers: 3
  identity_threshold: 1.0
  template_mass: 0.05
  teacher_file: null
  teacher_url: null
  teacher_model: null

  views: 6
  phrasings: 3
  text_rows: true
  keep_perception: true
  questions_per_image: 2
  retain_ratio: 1
  min_steps: 120
  frozen_blocks: 0.5
  train_vision: false
