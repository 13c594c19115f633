"""Looking inside a finished dataset: info, show, verify, report and diff."""
