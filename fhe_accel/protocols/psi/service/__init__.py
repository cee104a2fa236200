"""PSI between two real parties: a database, its server and a client (docs/psi-service.md)."""

from .building import prepare, update
from .client import Answer, Client
from .database import Database
from .planning import Plan, plan
from .server import Limits, Server

__all__ = ["Answer", "Client", "Database", "Limits", "Plan", "Server", "plan", "prepare", "update"]
