"""From context to items: rule mining, the published filter, and the boost."""
