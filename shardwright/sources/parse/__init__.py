"""What is inside files that several kinds read: JSON, XML, YAML, Parquet and lists of classes."""
