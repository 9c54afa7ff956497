"""The one source of dashboards/*.json."""
