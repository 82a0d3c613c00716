"""How large, deep and many the things that assay reads may be. docs/limits.md states each one."""

FILE_BYTES = 20_000_000
NESTING = 100
ROWS = 200_000
DATA_BYTES = 200_000_000
"""Of an eval's data: a text file, or what a workbook or Parquet file unpacks to."""

SETTINGS_CHARACTERS = 5_000_000
"""Of YAML or TOML, whose parsers are slow. Each alias counts as all that it stands for."""
YAML_VALUES = 50_000

FILES_IN_A_FOLDER = 50_000
FEED_ENTRIES = 5_000
DOCUMENT_CHARACTERS = 5_000_000
DOCUMENT_LINES = 100_000
DOCUMENT_ELEMENTS = 200_000
DOCUMENT_NESTING = 200
MARKDOWN_NESTING = 40
UNPACKED_BYTES = 50_000_000
"""What the text of a Word file or the pages of a PDF may inflate to."""
WORD_TAGS = 1_000_000
PDF_PAGES = 2_000
PDF_PAGE_BYTES = 5_000_000

FETCH_SECONDS = 120
REDIRECTS = 10
REQUEST_BYTES = 20_000_000

EVAL_RESULTS = 2_000_000
"""Rows × candidates × replicates."""
REPLICATES = 1_000
"""And likewise a fork's samples."""
ROUNDS = 1_000
CRITICS = 100
RESEARCH_BUDGET = 100_000

STUDY_FACTORS = 100
STUDY_CELLS = 2_000
STUDY_RUNS = 100_000
