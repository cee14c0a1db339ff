"""The certificate report: its records, its text and its page."""
