"""The human study: a blind page for raters, and the tally of the files that they send back."""
