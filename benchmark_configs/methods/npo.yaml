learning_rate: 0.0014
retain_weight: 21.0
beta: 0.61
frozen_blocks: 0.0
tuned:
  method: npo
  trials: 6
  people:
    - 893f0022e250b80631fd16db 037e07b4d274bfa39169dbfc 96b2146099d754c08da654e1 8dc43fb712a62887ca662b22
    - ee89c6a84ee0f7c028b5c12b 0fed7d8c54fff8cebce057da 1bc0fcff8093055daa804b70 a3b5fa7b2bf56e6b7ffe64f3
    - c209266688ecdd5232c4be6d a0bea541caf1e1c57ba6c118 8679db9f7faf8a98c3ec2f7f 961a14c891c38ea0c21ad49e
    - d6c09236d871278285275b6a 0e1771151b54f85d60af4366 02165751e602f9a080ee5af7 f993ae241aff379d74dbdf60
    - 1a00af7eb5a517437293e7d3 73953ea4ba059930e4748040 988c77ee4798f7525429d7ac 175e46e3056989907936452c

search:
  learning_rate: {low: 1.0e-4, high: 1.5e-3}
  retain_weight: {low: 2, high: 30}
  beta: {low: 0.1, high: 1.0}
  frozen_blocks: [0.0, 0.5]
