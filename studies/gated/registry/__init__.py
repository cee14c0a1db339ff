"""The paper's prospective protocol (section 8): seal predictions, observe without them, then judge."""
