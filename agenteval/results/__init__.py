"""What commands return. These models are also the JSON output, field for field."""
