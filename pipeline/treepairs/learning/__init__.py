"""From labels to a model: triplets, neighbourhoods, Gaussian processes and random search."""
