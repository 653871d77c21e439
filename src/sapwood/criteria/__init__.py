"""Split criteria, boosting losses, and the registry that describes each criterion."""
