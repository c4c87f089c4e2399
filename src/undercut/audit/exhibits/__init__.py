"""The exhibits of an inquiry: rounds and their leaders, before and after a date, and harm in money."""
