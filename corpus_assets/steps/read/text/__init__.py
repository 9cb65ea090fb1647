"""Plain text that keeps its lines: its passages, and the code inside its pages."""
