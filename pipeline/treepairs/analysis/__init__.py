"""From distances to answers: scores, outliers, explanations and reports."""
