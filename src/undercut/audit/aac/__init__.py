"""The indices, screens and certificate rule of method aac-0.3.0, computed as published."""
