"""Terminal text, charts and pages, all drawn from result records."""
