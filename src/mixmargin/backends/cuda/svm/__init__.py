"""The SVM passes on the card."""
