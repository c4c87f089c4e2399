"""From a table of text to rows with a time, a seller and a price."""
