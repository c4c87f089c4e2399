"""The views of an audit: the default method's in `firms`, aac-0.3.0's in `aac`, and what they share."""
