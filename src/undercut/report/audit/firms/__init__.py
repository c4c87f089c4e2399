"""The report of a method that judges firms: who follows whom first, and the markets beneath."""
