"""Does one firm raise its price because another did? The statistics on each ordered pair of firms."""
