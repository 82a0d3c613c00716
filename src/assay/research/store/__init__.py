"""Where workspaces are kept, and who sees what."""
