"""Keeping watch: prices arrive in any portions, and are scored in fixed weeks of their own time."""
