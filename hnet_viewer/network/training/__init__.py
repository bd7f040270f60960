"""Training: dictionary learning for layer 2, then fitting and calibrating layer 3.

`pipeline` has the entry points. The paper recipe fits layer 3 by ridge regression, and
the robust recipe by linear SVMs with data augmentation and hard-negative mining.
"""
