// The recipe of ../corpus/best.jsonnet at full size. It has never been run at this size: nothing is tuned.
// GoodNews doesn't say where a photo stands, so the window treats each as the article's lead photo.
local paper = import '9_transformer_objects/config.yaml';

(import '../nytimes/best.jsonnet') { dataset_reader: paper.dataset_reader, store: paper.store }
