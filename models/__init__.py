"""What is trained and measured. No training arithmetic lives here."""
