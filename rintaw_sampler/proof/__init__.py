"""Proving a finding to someone else: the commitment, the bundle, and the auditor's check."""
