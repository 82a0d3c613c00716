"""What is read from the stored texts and judgments: the report, status, exports and calibration."""
