"""Cross-domain collaborative filtering: messages, the answering node, transports, and the methods."""
