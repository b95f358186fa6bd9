"""Body dimensions."""
