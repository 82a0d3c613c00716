"""From standing verdicts to a report's figures. docs/statistics.md defines each one."""
