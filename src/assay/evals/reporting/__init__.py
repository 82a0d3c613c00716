"""From an eval's scores to its report, its correction by labels and its regression gate."""
