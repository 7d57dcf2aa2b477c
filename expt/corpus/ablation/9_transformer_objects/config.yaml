# The paper's ablation at a small size, on the corpus in $TELL_CORPUS. This row is the full model.
extends: ../../tell.jsonnet
