"""From results to findings.md. Every number in it comes from here, and the prose around them is the user's."""
