"""What the mark costs and survives on a user's own model, and reports that others can read."""

from .auditing import audit
from .detection_report import report_detection
from .entities import EntityAudit
from .model_report import report_model
from .results import Audit, Distortion, Estimate, Fidelity, PooledRuns, Release, Screened, Survival, Tally

__all__ = [
    "Audit",
    "Distortion",
    "EntityAudit",
    "Estimate",
    "Fidelity",
    "PooledRuns",
    "Release",
    "Screened",
    "Survival",
    "Tally",
    "audit",
    "report_detection",
    "report_model",
]
