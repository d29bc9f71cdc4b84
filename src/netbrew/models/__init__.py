"""A trained or imported model: its graph, weights, labels and preprocessing, kept together."""
