"""What the HTD paper's experiments are measured against: boosting, HMIL and graph neural networks."""
