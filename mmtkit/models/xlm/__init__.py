"""The checkpoints that the authors of VTLM released, which have the layout of XLM."""
