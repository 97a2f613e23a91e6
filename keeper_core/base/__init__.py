"""What every layer uses: errors, durable files, text, masking, the log and supervised tasks."""
