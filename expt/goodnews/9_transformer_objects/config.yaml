# The paper's full model on GoodNews.
extends: ../../nytimes/9_transformer_objects/config.yaml
# Reads a MongoDB on this machine. To read the dump with no server, add its file as `path`.
dataset_reader: {type: goodnews, image_dir: data/goodnews/images_processed}
window: {type: lead, form: goodnews, max_words: 500}
store: {max_gb: 100}  # Room for the patches of all 463,000 photos.
