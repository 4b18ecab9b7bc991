"""From labels to a text field's tree."""
