"""From tables of results to terminal tables, plots and pages."""
