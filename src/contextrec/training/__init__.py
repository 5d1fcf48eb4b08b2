"""All choosing and tuning, on held-out data. The layers below only receive the weights."""
