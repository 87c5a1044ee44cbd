"""How a model is named: by its folder, or as `hf:NAME_OR_FOLDER`."""

HUB_PREFIX = "hf:"


def is_hub_name(name: object) -> bool:
    """Whether it names a Hugging Face model, which must be told its languages."""
    return str(name).startswith(HUB_PREFIX)
