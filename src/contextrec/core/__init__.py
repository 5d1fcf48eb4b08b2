"""What every layer shares: errors, notes, settings, request options, progress and result rows."""
