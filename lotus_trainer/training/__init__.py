"""What every trainer shares: sampling, the TRL base class and export."""
