"""The server and browser code that the labelling window and the audit page share."""
