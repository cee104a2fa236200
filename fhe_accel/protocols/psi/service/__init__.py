"""PSI between two real parties: a database, its server and a client (docs/psi-service.md)."""

from ....tables.source import ReadOptions
from .building import prepare, update
from .client import Client
from .database import Database
from .planning import Plan, plan
from .server import Limits, Server

__all__ = [
    "Client",
    "Database",
    "Limits",
    "Plan",
    "ReadOptions",
    "Server",
    "plan",
    "prepare",
    "update",
]
