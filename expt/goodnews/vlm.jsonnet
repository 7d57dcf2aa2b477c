// The recipe of ../corpus/vlm.jsonnet at full size. It is unmeasured: it has never been run, and nothing is tuned.
// GoodNews doesn't say where a photo stands, so the window treats each as the article's lead photo.
local paper = import '9_transformer_objects/config.yaml';

(import '../nytimes/vlm.jsonnet') { dataset_reader: paper.dataset_reader }
