instruction: >-
  An invoice of 31 January that is due in one month raises an error. Where the later month is too short,
  the invoice should fall due on its last day.
repository: ../../invoicing
commit: HEAD
test: python3 -m unittest discover tests
