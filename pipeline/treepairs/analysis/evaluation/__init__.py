"""How well a distance classifies, finds anomalies and clusters, on records that chose nothing."""
