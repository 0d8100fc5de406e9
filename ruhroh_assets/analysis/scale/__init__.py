"""How token use grows with the number of changes requested in one session."""
