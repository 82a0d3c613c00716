"""Results as people and scripts get them: text for a terminal, pages, and the JSON that all front ends share."""
