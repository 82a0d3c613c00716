"""The providers' batch APIs: half the price, for a reply within a day."""
