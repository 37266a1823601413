"""Chat models of five small layers with random weights, and transformers' own pass over them."""

LAYERS = 5
WIDTH = 64

_CHAT_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)
_OWN_SETTINGS = {
    "granite": {
        "attention_multiplier": 0.1,
        "embedding_multiplier": 3.0,
        "residual_multiplier": 0.5,
        "logits_scaling": 2.0,
        "tie_word_embeddings": True,
    },
    "llama": {"attention_bias": True, "mlp_bias": True},
    "mistral": {"sliding_window": 900},
    "qwen3": {"head_dim": 32},
    "smollm3": {"no_rope_layer_interval": 2},
}


def save_tiny_model(folder, family="granite"):
    """Its tokenizer has the 256 bytes, `yes` and `no`."""
    import tokenizers
    import torch
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    words = [*sorted(ByteLevel.alphabet()), "no", "ye", "yes"]
    merges = [("n", "o"), ("y", "e"), ("ye", "s")]
    core = tokenizers.Tokenizer(tokenizers.models.BPE({word: n for n, word in enumerate(words)}, merges))
    core.pre_tokenizer = ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|im_start|>", "<|im_end|>"]})
    tokenizer.chat_template = _CHAT_TEMPLATE
    tokenizer.save_pretrained(folder)

    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(tokenizer) + 3,
        hidden_size=WIDTH,
        intermediate_size=128,
        num_hidden_layers=LAYERS,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=3000,
        pad_token_id=None,
        **_OWN_SETTINGS.get(family, {}),
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        # Biases start at 0 and norms at 1, where leaving them out would go unnoticed.
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
        _favour_answers(model, tokenizer)
    model.save_pretrained(folder, max_shard_size="300KB" if family == "granite" else "1GB")
    return folder


def _favour_answers(model, tokenizer):
    """Every state gets one large coordinate, which the head reads as a vote for the answers."""
    answers = tokenizer.convert_tokens_to_ids([*"0123456789ABCD", "yes", "no"])
    for layer in model.model.layers:
        layer.self_attn.o_proj.weight[0] = 0
        layer.mlp.down_proj.weight[0] = 0
    model.get_input_embeddings().weight[:, 0] = 2
    model.get_output_embeddings().weight[:, 0] = 2
    model.get_output_embeddings().weight[answers, 0] = 6


def plain_pass(folder, ask):
    """One chat through transformers as its manual shows: the answers' shares, and each layer's state."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    turns = [{"role": "system", "content": ask.system}, {"role": "user", "content": "".join(ask.parts)}]
    chat = tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
    inputs = tokenizer(chat + ask.opening, add_special_tokens=False, return_tensors="pt")
    states = {}
    for number, layer in enumerate(model.model.layers, 1):
        layer.register_forward_hook(lambda _, __, out, n=number: states.update({n: out[0, -1].numpy()}))
    with torch.inference_mode():
        logits = model(input_ids=inputs["input_ids"]).logits[0, -1]
    return logits[tokenizer.convert_tokens_to_ids(list(ask.answers))].softmax(0).tolist(), states
