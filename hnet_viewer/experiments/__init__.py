"""The papers' experiments, and the evaluation of a model on a dataset."""
