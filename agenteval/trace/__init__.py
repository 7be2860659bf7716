"""What a trial did, step by step: records, JSONL and redaction."""
