# The paper's encoders and hyper-parameters, which all its experiments inherit.

# Reads a MongoDB on this machine. To read the dump with no server, add its file as `path`.
dataset_reader: {type: nytimes, image_dir: data/nytimes/images_processed}
window: {type: location, max_tokens: 510}

model:
  encoders:
    article: {type: roberta, name: FacebookAI/roberta-large, max_tokens: 512, layer_mix: true}
    image:
      type: patches
      backbone: {type: torchvision, name: resnet152}
      keep_crops: true  # The release's processed images are already 224-pixel crops. Other photos are cut.
    # The release stores both. The detectors run, and their weights are needed, only for other photos.
    faces: {type: faces, stored: faces, detector: mtcnn, embedder: facenet, max_faces: 4}
    objects:
      type: objects
      stored: objects
      detector: yolov3_spp
      embedder: {type: torchvision, name: resnet152}
      max_objects: 64
  decoder:
    type: dynamic_conv
    width: 1024
    heads: 16
    ffn_width: 4096
    kernel_sizes: [3, 7, 15, 31]
    cutoffs: [5000, 20000]
    dropout: 0.1
search: {type: greedy, max_tokens: 100}

data_loader:
  batch_size: 15  # The original asks for 16, and gets 15 through an off-by-one.
  examples_per_epoch: 65536
  bucket_size: 8192
trainer:
  optimizer: {type: bert_adam, lr: 0.0001, betas: [0.9, 0.98], eps: 1.0e-6, weight_decay: 1.0e-5, max_grad_norm: 0.1}
  learning_rate_scheduler: {type: warmup_linear, warmup: 0.05}  # Over the original's 437,600 steps.
  num_epochs: 100
  patience: 30

# Room for the patches of all 793,000 photos. RoBERTa's layers would take 20 TB, so it runs at each step.
store: {max_gb: 165}
