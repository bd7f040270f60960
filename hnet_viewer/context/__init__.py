"""Iterative context compilation (Teichert and Malaka): propagation of edges across a grid."""
