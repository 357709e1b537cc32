"""Files: one reader a format, joins on ids, and output that appears whole or not at all."""
