"""Export of figures, videos, handouts and annotated images."""
