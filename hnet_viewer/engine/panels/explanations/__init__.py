"""Inspector content that explains a cell, a detection or a false negative."""
