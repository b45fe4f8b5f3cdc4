"""Typing a table's columns, choosing among them, and scaling and encoding them for a model."""

from mixmargin.prepare.model import TableModel
from mixmargin.prepare.preparation import Preparation
from mixmargin.prepare.roles import Choice, Role, assign_roles
from mixmargin.prepare.table import Table

__all__ = ["Choice", "Preparation", "Role", "Table", "TableModel", "assign_roles"]
