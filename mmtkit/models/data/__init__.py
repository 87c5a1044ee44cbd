"""From corpora and pictures to the tensors that a network reads."""
