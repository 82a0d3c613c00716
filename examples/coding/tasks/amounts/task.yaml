instruction: >-
  A refund of 150 cents is printed as $-2.50. It should be -$1.50.
repository: ../../invoicing
commit: HEAD
test: python3 -m unittest discover tests
