"""Classification and detection metrics, computed at any θ₃ from stored predictions."""
