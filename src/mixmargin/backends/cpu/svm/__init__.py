"""The passes of the support vector machines."""
