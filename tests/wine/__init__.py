"""Salt for Windows, as a real NSSM service under Wine, with a Linux master."""
