"""One file a model: its settings, its fit, and the scorer that the fit returns."""
