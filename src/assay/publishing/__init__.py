"""A report as a page of tables and charts, and that page as Markdown or as one HTML file."""
