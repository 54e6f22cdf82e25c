"""What every system stands on: settings, clients, the ledger and its passes."""
