"""Tiny vision-language models of several families, with random weights and SmolVLM's real tokeniser."""

from functools import cache

import torch
import transformers

from tell.common.files import cache_dir
from tell.common.hub import from_pretrained

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
FAMILIES = ("smolvlm", "qwen2_vl", "qwen3_vl", "gemma3", "llava")
IMAGE_SIZE = 64

_TEXT = {"hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 2, "head_dim": 32}
_TEXT |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.3}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_VISION |= {"image_size": IMAGE_SIZE, "patch_size": 16}
_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else 'IMAGE' }}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@cache
def tiny_vlm(family):
    """Its folder."""
    folder = cache_dir() / "tiny" / family
    config, processor = globals()[f"_{family}"]()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.AutoModelForImageTextToText.from_config(config, dtype="float32").save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def vlm_section(family, **keys):
    tuning = {"lora": {"rank": 4}}
    return {"type": "vlm", "name": tiny_vlm(family), "image_size": IMAGE_SIZE, "tuning": tuning} | keys


def _tokenizer(**tokens):
    tokenizer = from_pretrained("AutoTokenizer", SMOLVLM, extra_special_tokens=tokens)
    ids = {key: tokenizer.convert_tokens_to_ids(token) for key, token in tokens.items()}
    return tokenizer, ids, _TEXT | {"vocab_size": len(tokenizer)}


def _smolvlm():
    config, processor = (from_pretrained(each, SMOLVLM) for each in ("AutoConfig", "AutoProcessor"))
    config.text_config.update(_TEXT)
    config.vision_config.update(_VISION)
    config.scale_factor, processor.image_seq_len = 2, 4
    processor.image_processor.size = processor.image_processor.max_image_size = {"longest_edge": IMAGE_SIZE}
    return config, processor


def _qwen(name, vision, rope):
    tokens = {"image_token": "<|image_pad|>", "video_token": "<|video_pad|>"}
    tokens |= {"vision_start_token": "<|vision_start|>", "vision_end_token": "<|vision_end|>"}
    tokenizer, ids, text = _tokenizer(**tokens)
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [6, 5, 5]} | rope
    config = getattr(transformers, f"{name}Config")(
        text_config=text | {"rope_parameters": rope, "bos_token_id": 1, "eos_token_id": 2},
        vision_config={"depth": 2, "num_heads": 2, "patch_size": 8} | vision,
        **{f"{key}_id": each for key, each in ids.items()},
    )
    processor = getattr(transformers, f"{name}Processor")(
        transformers.Qwen2VLImageProcessor(patch_size=8),
        tokenizer,
        getattr(transformers, f"{name}VideoProcessor")(),
        chat_template=_TEMPLATE.replace("IMAGE", "<|vision_start|><|image_pad|><|vision_end|>"),
    )
    return config, processor


def _qwen2_vl():
    return _qwen("Qwen2VL", {"embed_dim": 16, "hidden_size": 64}, {})


def _qwen3_vl():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "out_hidden_size": 64, "num_position_embeddings": 16}
    return _qwen("Qwen3VL", sizes | {"deepstack_visual_indexes": [0]}, {"mrope_interleaved": True})


def _gemma3():
    tokens = {
        "image_token": "<image_soft_token>",
        "boi_token": "<start_of_image>",
        "eoi_token": "<end_of_image>",
    }
    tokenizer, ids, text = _tokenizer(**tokens)
    config = transformers.Gemma3Config(
        text_config=text | {"sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]},
        vision_config=_VISION,
        mm_tokens_per_image=4,
        **{f"{key}_index": each for key, each in ids.items()},
    )
    processor = transformers.Gemma3Processor(
        transformers.Gemma3ImageProcessor(size={"height": IMAGE_SIZE, "width": IMAGE_SIZE}),
        tokenizer,
        chat_template=_TEMPLATE.replace("IMAGE", "<start_of_image>"),
        image_seq_length=4,
    )
    return config, processor


def _llava():
    tokenizer, ids, text = _tokenizer(image_token="<image>")
    config = transformers.LlavaConfig(
        text_config=text | {"model_type": "llama"},
        vision_config=_VISION | {"model_type": "clip_vision_model"},
        image_token_index=ids["image_token"],
    )
    processor = transformers.LlavaProcessor(
        transformers.CLIPImageProcessor(size={"shortest_edge": IMAGE_SIZE}, crop_size=IMAGE_SIZE),
        tokenizer,
        patch_size=16,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=_TEMPLATE.replace("IMAGE", "<image>"),
    )
    return config, processor
