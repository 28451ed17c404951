"""What every detector must compute alike, by version. Nothing here is tuned; docs/specification.md describes it."""
