instruction: >-
  Three instalments of $10.00 add up to $9.99. Lose no cent: give those that are left over to the earliest
  instalments, one each.
repository: ../../invoicing
commit: HEAD
test: python3 -m unittest discover tests
