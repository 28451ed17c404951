"""What the mark costs and survives on a user's own model, and reports that others can read."""

from .auditing import audit
from .detection_report import report_detection
from .results import Audit, Estimate, Fidelity, Screened, Survival, Tally

__all__ = ["Audit", "Estimate", "Fidelity", "Screened", "Survival", "Tally", "audit", "report_detection"]
